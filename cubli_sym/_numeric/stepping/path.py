"""The solved states, as polynomial pieces that can be sampled anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils
from numba.extending import intrinsic
from numpy.typing import ArrayLike

from cubli_sym._numeric.stepping.chebyshev import NODES, TO_POWERS, series_of
from cubli_sym._numeric.stepping.loops import Array, Compiled

_LANES = 8


@dataclass(frozen=True, eq=False)
class Path:
    """On ``[mesh[i], mesh[i + 1])``, ``sum(coefficients[i, k] * ((t - mesh[i]) / spans[i])**k)``.

    `coefficients` has the shape (pieces, terms, states). A span may reach past the next piece.
    """

    mesh: Array
    spans: Array
    coefficients: Array

    def __call__(self, times: ArrayLike) -> Array:
        """Return the states, of shape (times, states)."""
        flat = np.ascontiguousarray(times, dtype=np.float64).view()
        flat.flags.writeable = False  # Otherwise numba compiles once for each kind.
        out = np.empty((len(flat), self.coefficients.shape[2]))
        _sample(self.mesh, self.spans, self.coefficients, flat, out)
        return out


def fitted_path(mesh: Array, function: Callable[[Array], Array]) -> Path:
    """Return the path of a function that is a polynomial on each piece of the mesh."""
    spans = np.diff(mesh)
    times = mesh[:-1, np.newaxis] + np.outer(spans, NODES)
    times = np.minimum(times, np.nextafter(mesh[1:, np.newaxis], -np.inf))
    values = function(times.ravel()).reshape(*times.shape, -1)
    return Path(mesh, spans, TO_POWERS @ series_of(values))


class Pieces:
    """A path under construction. The solvers fill `room`, and then `keep` what they wrote."""

    def __init__(self, width: int) -> None:
        self.width = width
        self.count = 0
        self.numbers = 0
        self._parts: list[tuple[Array, Array, Array]] = []

    def room(self, terms: int) -> tuple[Array, Array, Array]:
        """Return empty starts, spans and coefficients, for more pieces as the path grows."""
        count = max(4, min(64 + self.count, (1 << 20) // (terms * self.width)))
        return np.empty(count), np.empty(count), np.empty((count, terms, self.width))

    def keep(self, starts: Array, spans: Array, coefficients: Array) -> None:
        self._parts.append((starts, spans, coefficients))
        self.count += len(starts)
        self.numbers += coefficients.size

    def path(self, end: float) -> Path:
        starts, spans, blocks = zip(*self._parts, strict=True)
        coefficients = np.zeros((self.count, max(x.shape[1] for x in blocks), self.width))
        first = 0
        for block in blocks:
            coefficients[first : first + len(block), : block.shape[1]] = block
            first += len(block)
        return Path(np.concatenate([*starts, [end]]), np.concatenate(spans), coefficients)


@intrinsic
def _horner(_: Any, coefficients: Any, piece: Any, place: Any, out: Any, row: Any) -> Any:
    """``out[row] = polyval(place, coefficients[piece])``, with the states in vector lanes."""

    def emit(context: Any, builder: Any, signature: Any, values: Any) -> None:
        source, target = (
            context.make_array(signature.args[i])(context, builder, values[i]) for i in (0, 3)
        )
        _, terms, width = cgutils.unpack_tuple(builder, source.shape)
        index, vector = width.type, ir.VectorType(ir.DoubleType(), _LANES)
        alignment, zero = ir.IntType(32)(8), vector(None)

        def call(name: str, result: Any, *arguments: Any) -> Any:
            kind = ir.FunctionType(result, [argument.type for argument in arguments])
            function = cgutils.get_or_insert_function(builder.module, kind, f"llvm.{name}")
            return builder.call(function, arguments)

        def spread(value: Any) -> Any:
            first = builder.insert_element(ir.VectorType(value.type, _LANES)(None), value, index(0))
            return builder.shuffle_vector(first, first, ir.VectorType(alignment.type, _LANES)(None))

        def address(array: Any, line: Any, column: Any) -> Any:
            offset = builder.add(builder.mul(line, width), column)
            return builder.bitcast(builder.gep(array.data, [offset]), vector.as_pointer())

        last = builder.sub(builder.mul(builder.add(values[1], index(1)), terms), index(1))
        total = cgutils.alloca_once(builder, vector)
        with cgutils.for_range_slice(builder, index(0), width, index(_LANES)) as (column, _):
            lanes = ir.VectorType(index, _LANES)(list(range(_LANES)))
            inside = builder.icmp_signed("<", lanes, spread(builder.sub(width, column)))
            builder.store(zero, total)
            with cgutils.for_range(builder, terms) as loop:
                at = address(source, builder.sub(last, loop.index), column)
                term = call(f"masked.load.v{_LANES}f64.p0", vector, at, alignment, inside, zero)
                factors = builder.load(total), spread(values[2])
                builder.store(call(f"fmuladd.v{_LANES}f64", vector, *factors, term), total)
            stored = builder.load(total), address(target, values[4], column), alignment, inside
            call(f"masked.store.v{_LANES}f64.p0", ir.VoidType(), *stored)

    return numba.void(coefficients, numba.intp, place, out, numba.intp), emit


@Compiled
def _sample(mesh: Array, spans: Array, coefficients: Array, times: Array, out: Array) -> None:
    piece = 0
    for row in range(len(times)):
        time = times[row]
        if not mesh[piece] <= time < mesh[piece + 1]:
            piece, above = 0, len(spans)
            while above - piece > 1:
                middle = (piece + above) >> 1
                if mesh[middle] <= time:
                    piece = middle
                else:
                    above = middle
        _horner(coefficients, piece, (time - mesh[piece]) / spans[piece], out, row)
