"""Generic loops, compiled once for all systems, and how they call a system's own routine."""

from __future__ import annotations

import contextlib
import ctypes
import functools
import hashlib
import shutil
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any, TypeVar

import numba
import numpy as np
from llvmlite import ir
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic, overload, register_jitable
from numpy.typing import NDArray

from cubli_sym._codegen import cache

Array = NDArray[np.float64]
Numbers = TypeVar("Numbers", float, Array)
EPSILON = float(np.finfo(np.float64).eps)

# The loops allocate nothing, so they can do without reference counts.
OPTIONS = {"error_model": "numpy", "_nrt": False}
#: Marks a function that a loop calls, whether the loop is interpreted or compiled.
part = register_jitable(no_cpython_wrapper=True, no_cfunc_wrapper=True, **OPTIONS)

_PATIENCE_SECONDS = 0.25
_INTERPRETED_SLICE = 8
_NUMBERS_IN_A_SLICE = 1 << 16


class Compiled:
    """A function that is compiled at its first call. A fault of the disk cache costs only time."""

    def __init__(self, function: Callable[..., Any]) -> None:
        self._function = function

    def __call__(self, *arguments: object) -> Any:
        dispatcher = self._dispatcher
        if not dispatcher.signatures:
            try:
                dispatcher.compile(tuple(map(numba.typeof, arguments)))
            except Exception:  # A damaged file raises whatever unpickling it does.
                with contextlib.suppress(OSError):
                    shutil.rmtree(_cache_folder())
                dispatcher = self._dispatcher = numba.njit(self._function, nogil=True, **OPTIONS)
        return dispatcher(*arguments)

    @functools.cached_property
    def _dispatcher(self) -> Any:
        dispatcher = numba.njit(self._function, nogil=True, **OPTIONS)
        # numba reads this setting once, here. It raises if no folder at all can be written.
        with global_compiler_lock, contextlib.suppress(RuntimeError):
            usual, numba.config.CACHE_DIR = numba.config.CACHE_DIR, str(_cache_folder())
            try:
                dispatcher.enable_caching()
            finally:
                numba.config.CACHE_DIR = usual
        return dispatcher


def _cache_folder() -> Path:
    """Name the folder after all the sources, since numba notices changes in one file only."""
    sources = b"".join(file.read_bytes() for file in sorted(Path(__file__).parent.glob("*.py")))
    return cache.folder() / f"stepping-{hashlib.sha256(sources).hexdigest()[:16]}"


class Loop:
    """A resumable loop, whose last argument says how many rounds it may make.

    Compiling takes seconds and most jobs take a few dozen steps, so the loop is interpreted until
    that has cost a noticeable time. Both ways give the same bits. Short slices let Ctrl-C through.
    """

    def __init__(self, function: Callable[..., int]) -> None:
        self._interpreted = function
        self._compiled = Compiled(function)
        self._seconds = 0.0

    def __call__(self, *arguments: object, size: int) -> int:
        """Run a slice of the loop, for a state of `size` numbers."""
        if size > 32 or self._seconds > _PATIENCE_SECONDS:
            self._seconds = np.inf
            return self._compiled(*arguments, max(_NUMBERS_IN_A_SLICE // size, 16))
        start = time.thread_time()
        with np.errstate(all="ignore"):
            outcome = self._interpreted(*arguments, _INTERPRETED_SLICE)
        self._seconds += time.thread_time() - start
        return outcome


def call_batch(address: int, times: Array, inputs: Array, work: Array, out: Array) -> int:
    """Run the routine at a `batch_address` on each time; return how many rows failed."""
    pointers = (x.ctypes.data for x in (times, inputs, work, out))
    return _BATCH(int(address))(len(times), *pointers, None)


_BATCH = ctypes.CFUNCTYPE(ctypes.c_int64, ctypes.c_int64, *[ctypes.c_void_p] * 5)


@overload(call_batch, jit_options=OPTIONS)
def _compiled_call_batch(address, times, inputs, work, out):  # type: ignore[no-untyped-def]
    return lambda address, times, inputs, work, out: _jump(address, times, inputs, work, out)


@intrinsic
def _jump(_: Any, address: Any, times: Any, inputs: Any, work: Any, out: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        typed = zip(signature.args[1:], values[1:], strict=True)
        arrays = [context.make_array(kind)(context, builder, value) for kind, value in typed]
        no_status = ir.Constant(ir.IntType(32).as_pointer(), None)
        arguments = [arrays[0].nitems, *(array.data for array in arrays), no_status]
        kind = ir.FunctionType(ir.IntType(64), [argument.type for argument in arguments])
        return builder.call(builder.inttoptr(values[0], kind.as_pointer()), arguments)

    return numba.int64(address, times, inputs, work, out), emit
