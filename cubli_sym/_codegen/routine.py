"""A program as machine code: constants prepared once, then any number of samples."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from ctypes import c_double, c_int32, c_int64, c_void_p

import numpy as np
import sympy as sp
from numpy.typing import ArrayLike, NDArray

from cubli_sym._codegen import llvm_entries, machine, threads
from cubli_sym._codegen.plan import Plan, plan
from cubli_sym._errors import InputError
from cubli_sym._program.program import Program
from cubli_sym._program.steps import Failure

Array = NDArray[np.float64]

PREPARE = ctypes.CFUNCTYPE(c_int32, c_void_p, c_void_p)
POINT = ctypes.CFUNCTYPE(c_int32, c_double, c_void_p, c_void_p, c_void_p)
BATCH = ctypes.CFUNCTYPE(c_int64, c_int64, *[c_void_p] * 5)


def compile_routine(
    program: Program,
    *,
    inputs: Sequence[sp.Symbol],
    parameters: Sequence[sp.Symbol],
    outputs: Sequence[sp.Expr],
    duration: sp.Expr | None = None,
) -> Routine:
    """Return the routine of the outputs. Inputs and parameters override steps that define them.

    With a `duration`, a time outside it is held at the nearer end and fails with `OUTSIDE`.
    """
    return _routine(program, tuple(inputs), tuple(parameters), tuple(outputs), duration)


@functools.lru_cache(maxsize=256)
def _routine(
    program: Program,
    inputs: tuple[sp.Symbol, ...],
    parameters: tuple[sp.Symbol, ...],
    outputs: tuple[sp.Expr, ...],
    duration: sp.Expr | None,
) -> Routine:
    return Routine(plan(program, inputs, parameters, outputs, duration), len(parameters))


def address(array: NDArray[np.generic]) -> int:
    try:
        # Several times quicker than NumPy's own way, but only for arrays that can be written.
        return ctypes.addressof(ctypes.c_char.from_buffer(array))  # type: ignore[arg-type]
    except (TypeError, ValueError):
        return array.ctypes.data


class Routine:
    """Each entry is compiled when first used; `llvm_entries` gives their signatures.

    ``work`` holds the prepared constants, the place of each table, and the tables.
    """

    def __init__(self, plan: Plan, parameters: int) -> None:
        self._plan, self._parameters = plan, parameters
        self._outputs = len(plan.sample.results)
        schedule = plan.sample.schedule
        self.operations = schedule.operations
        self._piece = threads.piece_length(schedule.effort(schedule.main))
        header = len(plan.prepare.results) + len(plan.tables)
        places = header + np.cumsum([0, *map(len, plan.tables)])
        self.blank_work = np.concatenate(
            [np.zeros(len(plan.prepare.results)), places[:-1], *plan.tables, [0]]
        )

    @functools.cached_property
    def prepare_address(self) -> int:
        return machine.address_of(llvm_entries.prepare_module(self._plan))

    @functools.cached_property
    def point_address(self) -> int:
        return machine.address_of(llvm_entries.point_module(self._plan))

    @functools.cached_property
    def batch_address(self) -> int:
        return machine.address_of(llvm_entries.rows_module(self._plan, self._lanes))

    @property
    def _lanes(self) -> int:
        # A short formula is one chain of dependent operations: several registers hide its latency.
        registers = 4 if self.operations < 200 else 2 if self.operations < 800 else 1
        return registers * machine.register_lanes()

    @functools.cached_property
    def _batch(self) -> Callable[..., int]:
        return BATCH(self.batch_address)

    def failure(self, code: int) -> Failure:
        return self._plan.failures[int(code)]

    def prepare(self, parameter_values: ArrayLike) -> Array:
        """Return ``work`` for these values of the parameters."""
        values = _shaped(parameter_values, (self._parameters,), "the parameters")
        work = self.blank_work.copy()
        if self._plan.prepare.results or self._plan.prepare.checks:
            code = PREPARE(self.prepare_address)(address(values), address(work))
            if code:
                raise self.failure(code).error()
        return work

    def evaluate(
        self, work: Array, t: ArrayLike, inputs: ArrayLike | None = None, out: Array | None = None
    ) -> Array:
        """Return the outputs (n, m) at the times (n,) and inputs (n, k)."""
        n, k, m = np.size(t), self._plan.inputs, self._outputs
        times = _shaped(t, (n,), "the times")
        rows = _shaped(np.empty((n, 0)) if inputs is None else inputs, (n, k), "the inputs")
        work = _shaped(work, self.blank_work.shape, "work")
        if out is None:
            out = np.empty((n, m))
        elif _shaped(out, (n, m), "out") is not out or not out.flags.writeable:
            raise InputError("out must be a writable, contiguous array of float64.")
        batch, (at_t, at_in, at_work, at_out) = self._batch, map(address, (times, rows, work, out))

        def run(start: int, stop: int, status: int | None = None) -> int:
            first_in, first_out = at_in + 8 * k * start, at_out + 8 * m * start
            return batch(stop - start, at_t + 8 * start, first_in, at_work, first_out, status)

        start = threads.first_failing(n, self._piece, run)
        if start is not None:
            codes = np.empty(min(self._piece, n - start), np.int32)
            run(start, start + len(codes), address(codes))
            row = np.flatnonzero(codes)[0]
            raise self.failure(codes[row]).error(times[start + row])
        return out


def _shaped(values: ArrayLike, shape: tuple[int, ...], what: str) -> Array:
    array = np.ascontiguousarray(values, dtype=np.float64)
    if array.shape != shape:
        raise InputError(f"{what} must have the shape {shape}, not {array.shape}.")
    return array
