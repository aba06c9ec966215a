"""Importing bitsandbytes without letting it download and run native code.

On a CPU with AVX512-BF16, its import asks the `kernels` package for a library from the hub. Only its own layer's
repacked weights use that library, and we never make those. It has no setting for this, so while it is imported,
`kernels` is a stand-in that has no library to give. bitsandbytes then uses the code that it was installed with.
"""

import importlib
import sys
from types import ModuleType, SimpleNamespace


def import_bitsandbytes() -> ModuleType:
    """Call this before using PEFT too, which imports bitsandbytes by itself."""
    stand_in = ModuleType("kernels")
    vars(stand_in)["get_kernel"] = lambda *_, **__: SimpleNamespace(gemm_4bit_forward=None)
    real = sys.modules.get("kernels")
    sys.modules["kernels"] = stand_in
    try:
        return importlib.import_module("bitsandbytes")
    finally:
        if real is None:
            del sys.modules["kernels"]
        else:
            sys.modules["kernels"] = real
