from typing import Annotated

from typer import Option

from unite_sdk.cli import options
from unite_sdk.serve.limits import Limits


def serve(
    model: options.Model,
    host: options.Host = "127.0.0.1",
    port: Annotated[int, Option(min=0, max=65535)] = 8000,
    api_key: options.ApiKey = None,
    fast: options.Fast = False,
    backend: options.Backend = "auto",
    device: options.Device = "auto",
    precision: options.Precision = "auto",
    max_upload_mb: Annotated[float, Option(min=0)] = Limits.upload_mb,
    max_megapixels: Annotated[float, Option(min=0)] = Limits.megapixels,
    max_seconds: Annotated[float, Option(min=0, help="The longest video.")] = Limits.video_seconds,
    max_decode_seconds: Annotated[float, Option(min=0.01)] = Limits.decode_seconds,
    max_queue: Annotated[int, Option(min=1, help="Further requests get a 503.")] = Limits.queue,
) -> None:
    """Serve the model over HTTP. It takes video uploads and the Open Inference Protocol, and has a page to try it."""
    from unite_sdk import Predictor
    from unite_sdk.serve import app

    limits = Limits(max_upload_mb, max_megapixels, max_seconds, max_decode_seconds, queue=max_queue)
    app.serve(lambda: Predictor(model, backend, device, precision=precision, fast=fast), host, port, api_key, limits)
