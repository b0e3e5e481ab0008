"""The Open Inference Protocol (KServe v2) over HTTP, with Triton's binary tensors."""

import json
from typing import Any, Literal

import numpy as np
from fastapi import APIRouter, Depends, HTTPException, Request, Response
from pydantic import BaseModel, Field, PositiveInt, ValidationError

from unite_sdk import __version__
from unite_sdk.runtime.manifest import SERVED_NAME
from unite_sdk.serve.gate import busy
from unite_sdk.serve.service import Service
from unite_sdk.video.pixels import Pixels

_HEADER_LENGTH = "Inference-Header-Content-Length"
_MAX_JSON_BYTES = 64 << 20  # parsed, each number takes several times its text


class _Input(BaseModel):
    name: Literal["views"]
    datatype: Literal["UINT8"]
    shape: list[PositiveInt]
    data: list[Any] | None = None


class _Output(BaseModel):
    name: Literal["probabilities", "view_probabilities", "view_measures"]
    parameters: dict[str, Any] = Field(default_factory=dict)


class _Inference(BaseModel):
    id: str | None = None
    inputs: tuple[_Input]
    outputs: list[_Output] = Field(default_factory=list)
    parameters: dict[str, Any] = Field(default_factory=dict)


def v2_routes(service: Service) -> APIRouter:
    predictor, classes = service.predictor, len(service.predictor.classes)
    view_shape = list(predictor.manifest.view_shape)
    shapes = {"probabilities": [-1, classes], "view_probabilities": [-1, -1, classes]}
    if measures := predictor.manifest.measures:
        shapes["view_measures"] = [-1, -1, sum(measures.values())]

    async def require_model(request: Request) -> None:
        if (request.path_params["name"], request.path_params.get("version", "1")) != (SERVED_NAME, "1"):
            raise HTTPException(404, f"The only model here is {SERVED_NAME}, version 1.")

    server, model = APIRouter(prefix="/v2"), APIRouter(dependencies=[Depends(require_model)])

    @server.get("")
    async def server_metadata() -> dict[str, Any]:
        return {"name": "unite-sdk", "version": __version__, "extensions": ["binary_tensor_data"]}

    @server.get("/health/live")
    async def live() -> dict[str, bool]:
        return {"live": True}

    @server.get("/health/ready")
    async def ready() -> dict[str, bool]:
        if not service.is_ready:
            raise busy("The model is warming up.")
        return {"ready": True}

    @model.get("/ready")
    async def model_ready() -> dict[str, Any]:
        return {"name": SERVED_NAME} | await ready()

    @model.get("")
    async def model_metadata() -> dict[str, Any]:
        return {
            "name": SERVED_NAME,
            "versions": ["1"],
            "platform": predictor.backend,
            "inputs": [{"name": "views", "datatype": "UINT8", "shape": [-1, -1, *view_shape]}],
            "outputs": [{"name": name, "datatype": "FP32", "shape": shape} for name, shape in shapes.items()],
            "parameters": {"backend": predictor.backend, "device": predictor.device, "precision": predictor.precision},
            "classes": predictor.classes,
            "limits": vars(service.limits),
        }

    @model.post("/infer")
    async def infer(request: Request) -> Response:
        service.require_room()
        body = await request.body()

        def work() -> Response:
            inference, views = _parse(body, request.headers.get(_HEADER_LENGTH, str(len(body))), view_shape)
            if any(output.name not in shapes for output in inference.outputs):
                raise HTTPException(400, f"Bad request: this model's outputs are {', '.join(shapes)}.")
            scores = predictor.classifier.run(views.reshape(-1, *view_shape)).reshape(*views.shape[:2], -1)
            each, measured = np.split(scores, [classes], axis=-1)
            return _respond(inference, dict(zip(shapes, [each.mean(axis=1), each, measured], strict=False)))

        return await service.run(work)

    server.include_router(model, prefix="/models/{name}")
    server.include_router(model, prefix="/models/{name}/versions/{version}", include_in_schema=False)
    return server


def _parse(body: bytes, header_length: str, view_shape: list[int]) -> tuple[_Inference, Pixels]:
    try:
        if not 0 < (length := int(header_length)) <= min(len(body), _MAX_JSON_BYTES):
            raise ValueError(
                f"its JSON must be inside the body and under {_MAX_JSON_BYTES >> 20} MiB; use binary tensors"
            )
        inference = _Inference.model_validate_json(body[:length])
        (given,) = inference.inputs
        if given.shape[2:] != view_shape:
            raise ValueError(f"the shape must be [batch, views, {', '.join(map(str, view_shape))}]")
        views = np.frombuffer(body, np.uint8, offset=length) if given.data is None else np.array(given.data)
        if views.dtype.kind not in "iu" or (views.dtype != np.uint8 and not 0 <= views.min() <= views.max() <= 255):
            raise ValueError("the data must be whole numbers from 0 to 255")
        return inference, views.astype(np.uint8).reshape(given.shape)
    except ValidationError as error:
        first = error.errors()[0]
        raise HTTPException(400, f"Bad request: {'.'.join(map(str, first['loc']))}: {first['msg']}.") from None
    except ValueError as error:
        raise HTTPException(400, f"Bad request: {error}.") from None


def _respond(inference: _Inference, results: dict[str, np.ndarray]) -> Response:
    outputs, tensors = [], b""
    for wanted in inference.outputs or [_Output.model_validate({"name": name}) for name in results]:
        result = results[wanted.name].astype("<f4")
        output = {"name": wanted.name, "datatype": "FP32", "shape": result.shape}
        if wanted.parameters.get("binary_data", inference.parameters.get("binary_data_output")):
            outputs.append(output | {"parameters": {"binary_data_size": result.nbytes}})
            tensors += result.tobytes()
        else:
            outputs.append(output | {"data": result.ravel().tolist()})
    echo = {"id": inference.id} if inference.id is not None else {}
    header = json.dumps({"model_name": SERVED_NAME, "model_version": "1", **echo, "outputs": outputs}).encode()
    if not tensors:
        return Response(header, media_type="application/json")
    return Response(header + tensors, headers={_HEADER_LENGTH: str(len(header))}, media_type="application/octet-stream")
