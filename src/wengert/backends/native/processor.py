"""The processor that code is made for."""

import os
from functools import cache
from typing import NamedTuple

import llvmlite.binding as llvm


class Processor(NamedTuple):
    name: str
    features: str
    is_x86: bool
    has_avx512: bool
    has_fma: bool  # Known only of x86-64.

    @property
    def register_bytes(self) -> int:
        return 64 if self.has_avx512 else 32


@cache
def processor() -> Processor:
    """This machine's, or the older level of x86-64 that `WENGERT_CPU` names."""
    is_x86 = llvm.get_process_triple().startswith("x86_64")
    if level := os.environ.get("WENGERT_CPU"):
        if not is_x86 or level not in _LEVELS:
            raise ValueError(f"WENGERT_CPU must be one of {_LEVELS}, on x86-64, not {level!r}")
        return Processor(level, "", True, False, level == "x86-64-v3")
    try:
        features = llvm.get_host_cpu_features()
    except RuntimeError:  # LLVM cannot tell on every platform.
        return Processor("generic", "", is_x86, False, False)
    has_avx512, has_fma = (bool(features.get(name)) for name in ("avx512f", "fma"))
    return Processor(llvm.get_host_cpu_name(), features.flatten(), is_x86, has_avx512, has_fma)


_LEVELS = ("x86-64", "x86-64-v2", "x86-64-v3")
