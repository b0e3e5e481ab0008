"""Which fast arithmetic this CPU has. Where it must be emulated, a low precision is slower than FP32."""

import os
from functools import cache
from pathlib import Path

_FLAGS = {
    "bf16": {"avx512_bf16", "amx_bf16", "bf16"},
    "int8": {"avx512_vnni", "avx_vnni", "amx_int8", "asimddp"},
}
# PyTorch and OpenVINO both multiply with oneDNN. These are its instruction sets that lack one or both.
_LIMITS = {
    "SSE41": set[str](),
    "AVX": set[str](),
    "AVX2": set[str](),
    "AVX512_CORE": set[str](),
    "AVX2_VNNI": {"int8"},
    "AVX2_VNNI_2": {"int8"},
    "AVX512_CORE_VNNI": {"int8"},
}
_CPU_INFO = Path("/proc/cpuinfo")


def native_precisions() -> set[str]:
    """Always `fp32`. Only Linux is asked about the others."""
    flags = _flags()
    allowed = _LIMITS.get(os.environ.get("ONEDNN_MAX_CPU_ISA", "").upper(), set(_FLAGS))
    return {"fp32"} | {precision for precision in allowed if _FLAGS[precision] & flags}


@cache
def _flags() -> set[str]:
    if not _CPU_INFO.exists():
        return set()
    with _CPU_INFO.open() as lines:
        return set(next((line for line in lines if line.startswith(("flags", "Features"))), "").split())
