"""Each back end's declaration. A new back end is a module with an `open_model`, and an entry here."""

from unite_sdk.runtime.backends.base import Provider, Support

_CPU_TOKENS, _GPU_TOKENS = 2_500, 40_000

TENSORRT = Provider(
    name="tensorrt",
    module="unite_sdk.runtime.tensorrt.backend",
    libraries=("tensorrt", "tensorrt_rtx"),
    install_hint="Use `pip install tensorrt cuda-bindings`, or on a Jetson `--system-site-packages`.",
    devices={"cuda": Support(("fp32", "fp16", "int8", "fp8"), _GPU_TOKENS)},
)
ONNX = Provider(
    name="onnx",
    module="unite_sdk.runtime.backends.onnx",
    libraries=("onnxruntime",),
    install_hint="Use `pip install onnxruntime`.",
    devices={
        "cpu": Support(("fp32", "fp16", "int8", "fp8"), _CPU_TOKENS, slow=("int8",)),
        "cuda": Support(("fp32", "fp16"), _GPU_TOKENS),
    },
)
OPENVINO = Provider(
    name="openvino",
    module="unite_sdk.runtime.backends.openvino",
    libraries=("openvino",),
    install_hint="Use `pip install openvino`.",
    devices={
        "cpu": Support(
            ("fp32", "bf16", "int8"), _CPU_TOKENS // 2, needs_units=True
        ),  # without VNNI its INT8 sums overflow
        "igpu": Support(("fp32", "fp16", "int8"), _CPU_TOKENS),
    },
)
TORCH = Provider(
    name="torch",
    module="unite_sdk.runtime.backends.torch",
    libraries=("torch",),
    install_hint="It comes with the full unite-sdk. Here, use `--backend onnx`.",
    devices={
        "cpu": Support(("fp32", "bf16"), _CPU_TOKENS, needs_units=True),
        "cuda": Support(("fp32", "fp16"), _GPU_TOKENS),
    },
    runs_graphs=False,
)

PROVIDERS = {provider.name: provider for provider in (TENSORRT, ONNX, OPENVINO, TORCH)}
"""Fastest first."""
