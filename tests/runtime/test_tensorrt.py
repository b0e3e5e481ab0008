"""Engines are really built, by TensorRT-RTX. With no GPU they cannot run, so the store's tests load a stand-in."""

from types import SimpleNamespace

import pytest

from unite_sdk import Predictor, Run, UniteError
from unite_sdk.runtime.backends import open_backend
from unite_sdk.runtime.backends.providers import TENSORRT
from unite_sdk.runtime.manifest import ModelFolder, graph_name
from unite_sdk.runtime.tensorrt import build, store

pytest.importorskip("tensorrt_rtx")


@pytest.mark.parametrize("precision", TENSORRT.precisions("cuda"))
def test_every_precision_builds_with_its_attention_fused(quantised, tmp_path, monkeypatch, capsys, precision):
    tensorrt, configs = build.library(), []
    create = tensorrt.Builder.create_builder_config
    monkeypatch.setattr(tensorrt.Builder, "create_builder_config", lambda it: configs.append(create(it)) or configs[0])
    model = ModelFolder.open(quantised)
    profile = build.Profile.fitting(model.manifest, precision, 12 if precision == "fp16" else 1, 1 << 30)
    plan = build.build_engine(
        model.path / graph_name(precision), model.manifest, precision, profile, tmp_path / "timings"
    )
    assert not configs[0].get_flag(tensorrt.BuilderFlag.TF32)
    assert configs[0].get_memory_pool_limit(tensorrt.MemoryPoolType.WORKSPACE) == 1 << 29
    assert "did not fuse" not in capsys.readouterr().err
    assert len(plan) > 10_000
    assert (tmp_path / "timings").exists()
    assert (b"_gemm_mha" in plan) == (precision != "fp32")  # TensorRT fuses attention only in half precision


def test_a_precision_that_the_gpu_lacks_is_refused():
    build.require_support("fp8", "L4", (8, 9))
    with pytest.raises(UniteError, match="Orin has no fp8"):
        build.require_support("fp8", "Orin", (8, 7))


def test_with_no_gpu_tensorrt_is_an_error(finished_run, unite):
    status, _, messages = unite("export", finished_run, "--format", "tensorrt", "--device", "cpu")
    assert status == 1
    assert "needs a CUDA GPU" in messages


@pytest.fixture
def opened(model_copy, monkeypatch):
    model, builds = ModelFolder.open(model_copy), []
    monkeypatch.setattr(store, "build_engine", lambda *_: builds.append(1) or b"a whole engine")
    stand_in = open_backend(model, "onnx", "cpu", "fp16")

    def open_engine(name="Orin"):
        gpu = SimpleNamespace(name=name, kind=name, memory=lambda: (1 << 30, 1 << 30))
        return store.open_engine(model, "fp16", 1, gpu, lambda _: stand_in)[1]

    return model, builds, open_engine


def test_an_engine_is_kept_until_it_is_cut_foreign_or_stale(opened):
    model, builds, open_engine = opened
    path = open_engine()
    assert open_engine() == path
    assert len(builds) == 1
    path.write_bytes(b"a whole")
    assert open_engine().read_bytes() == b"a whole engine"
    assert open_engine("H100") != path
    model.manifest.files["model.fp16.onnx"] = "0" * 64
    with pytest.raises(UniteError, match="damaged"):
        open_engine()
    assert len(builds) == 3


def test_an_engine_with_wrong_answers_is_not_kept(opened):
    model, _, open_engine = opened
    model.manifest.references["fp16"] = [row[::-1] for row in model.manifest.references["fp16"]]
    with pytest.raises(UniteError, match="does not reproduce"):
        open_engine()
    assert not list(model.path.rglob("*.plan"))


def test_a_read_only_model_keeps_its_engine_in_the_cache(opened, monkeypatch):
    monkeypatch.setattr(store.os, "access", lambda *_: False)
    assert opened[2]().parent == store.cache_folder() / "engines"


@pytest.mark.cuda
@pytest.mark.parametrize("precision", ["fp32", "fp16", "int8"])
def test_an_engine_gives_the_references_answers(quantised, domains, precision):
    assert Run(quantised).export("tensorrt", videos=domains / "target", precision=precision).suffix == ".plan"
    assert Predictor(quantised, "tensorrt", precision=precision).evaluate(domains / "test").top1 == 100
