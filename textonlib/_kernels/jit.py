"""Decorators that compile and cache Numba kernels."""

from collections.abc import Callable
from functools import cache
from typing import Any

import numba
import numpy as np
from numba.core.base import BaseContext
from numba.core.caching import NullCache
from numba.core.compiler import CompileResult
from numba.core.serialize import dumps

from textonlib._utils.cache import Cache, compute_code_hash, get_cache_limit
from textonlib._utils.paths import get_cache_directory

if numba.config.DISABLE_JIT:
    raise ImportError(
        "textonlib's kernels use SIMD intrinsics and must be compiled: unset NUMBA_DISABLE_JIT, "
        "or use the implementations in textonlib.reference"
    )

# Kernels never allocate, so reference counting is disabled.
_OPTIONS = {"nogil": True, "error_model": "numpy", "_nrt": False, "no_cfunc_wrapper": True}
#: Just below the maximum of glibc's dynamic mmap threshold, which is 32 MiB.
_MMAP_THRESHOLD_BYTES = 30 << 20


@cache
def _raise_mmap_threshold() -> None:
    """Free one large block, so that glibc stops returning freed arrays to the operating system.

    Faulting the pages in again for each image can double a descriptor's time. See mallopt(3).
    """
    np.empty(_MMAP_THRESHOLD_BYTES, np.uint8)


class _KernelCache(NullCache):
    """Replaces Numba's cache, which ignores edits to imported modules and fails on corrupt files.

    It also loads a kernel without initialising the compiler, which dominates Numba's start-up.
    """

    def __init__(self, function: Callable[..., Any]) -> None:
        module = function.__module__  # Hash it now: the file may change before the first call.
        self.name = f"{module} {function.__qualname__} {compute_code_hash(module)}"

    def _make_key(self, signature: object, context: BaseContext) -> str:
        target = context.codegen().magic_tuple(), numba.config.BOUNDSCHECK
        return f"{self.name} {signature} {target}"

    def load_overload(self, sig: object, target_context: BaseContext) -> CompileResult | None:
        _raise_mmap_threshold()
        key = self._make_key(sig, target_context)
        state: Any = Cache(get_cache_directory()).get("kernels", key)
        return None if state is None else CompileResult._rebuild(target_context, *state)

    def save_overload(self, sig: object, cres: CompileResult) -> None:
        *state, environments = cres._reduce()
        # Drop the empty environments of Numba's inlined functions: loading one imports its module.
        environments = [environment for environment in environments if environment.consts]
        pickled = dumps((*state, environments))
        store = Cache(get_cache_directory())
        # Code that refers to absolute addresses or to Numba's runtime cannot be loaded elsewhere.
        if not cres.library.has_dynamic_globals and b"\0NRT_" not in pickled:
            store.put("kernels", self._make_key(sig, cres.target_context), pickled)
            store.trim(get_cache_limit())


def compile_kernel(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile a top-level `function` on its first call, cache it and run it without the GIL."""
    compiled = numba.njit(function, **_OPTIONS)
    compiled._cache = _KernelCache(function)
    return compiled


def compile_inline(function: Callable[..., Any]) -> Callable[..., Any]:
    """Compile `function` for inlining into kernels. It cannot be called from Python."""
    return numba.njit(function, forceinline=True, no_cpython_wrapper=True, **_OPTIONS)
