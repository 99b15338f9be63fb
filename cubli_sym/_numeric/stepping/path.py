"""The solved states, as polynomial pieces that can be sampled anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cubli_sym._codegen import threads
from cubli_sym._codegen.arrays import address
from cubli_sym._numeric.stepping.chebyshev import NODES, TO_POWERS, series_of
from cubli_sym._numeric.stepping.loops import Array, Compiled, call_transposed, part
from cubli_sym._numeric.stepping.vectors import BLOCK, horner_across, horner_along

if TYPE_CHECKING:
    from cubli_sym._numeric.evaluation import Bound

# No power of two, at which the states would contend for the same sets of the cache.
_ROWS = 9 * BLOCK


@dataclass(frozen=True, eq=False)
class Path:
    """On ``[mesh[i], mesh[i + 1])``, ``sum(coefficients[i, k] * ((t - mesh[i]) / spans[i])**k)``.

    `coefficients` has the shape (pieces, terms, states). A span may reach past the next piece.
    """

    mesh: Array
    spans: Array
    coefficients: Array

    def __call__(self, times: ArrayLike) -> Array:
        """Return the states, of shape (times, states) and column-major."""
        flat, nothing = _fixed(times), np.empty(0)
        out = np.empty((self.coefficients.shape[2], len(flat)))
        pieces = self.mesh, self.spans, self.coefficients
        _sample(*pieces, flat, out.reshape(-1), 0, nothing, nothing, 0)
        return out.T

    def through(self, bound: Bound, times: Array, outputs: int) -> Array | None:
        """Return likewise the outputs of a routine that reads the states, unless one is not finite.

        The states never leave the first cache. An output that is zero, as many sensitivities are,
        is never written, so it takes up no memory.
        """
        flat, entry = _fixed(times), bound.routine.transposed_address
        pieces = self.mesh, self.spans, self.coefficients
        out = _aligned_zeros(outputs * len(flat))

        def fails(start: int, stop: int) -> bool:
            states, rest = _aligned_zeros(_ROWS * self.coefficients.shape[2]), out[start:]
            return _sample(*pieces, flat[start:stop], states, entry, bound.work, rest, len(flat))

        length = threads.piece_length(bound.routine.operations + self.coefficients[0].size)
        failed = threads.first_failing(len(flat), length, fails)
        return out.reshape(outputs, len(flat)).T if failed is None else None


def _aligned_zeros(count: int) -> Array:
    """Start on a cache line, since a vector that straddles two costs twice as much to move."""
    room = np.zeros(count + 7)
    return room[-address(room) % 64 // 8 :][:count]


def _fixed(times: ArrayLike) -> Array:
    """Return a read-only view, since numba would compile once for each kind of array."""
    flat = np.ascontiguousarray(times, dtype=np.float64).view()
    flat.flags.writeable = False
    return flat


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

    def room(self, terms: int, width: int) -> tuple[Array, Array, Array]:
        """Return empty starts, spans and coefficients, for more pieces as the path grows."""
        count = max(4, min(64 + self.count, (1 << 20) // (terms * width)))
        return np.empty(count), np.empty(count), np.empty((count, terms, width))

    def keep(self, starts: Array, spans: Array, coefficients: Array) -> None:
        self._parts.append((starts, spans, coefficients))
        self.count += len(starts)
        self.numbers += coefficients.size

    def go_back(self, count: int) -> None:
        """Drop what was kept since there were `count` pieces."""
        while self.count > count:
            starts, _, coefficients = self._parts.pop()
            self.count -= len(starts)
            self.numbers -= coefficients.size

    def path(self, end: float) -> Path:
        starts, spans, blocks = zip(*self._parts, strict=True)
        mesh = np.concatenate([*starts, [end]])
        if len(blocks) == 1:
            return Path(mesh, spans[0], blocks[0])
        coefficients = np.zeros((self.count, max(x.shape[1] for x in blocks), self.width))
        first = 0
        for block in blocks:
            coefficients[first : first + len(block), : block.shape[1]] = block
            first += len(block)
        return Path(mesh, np.concatenate(spans), coefficients)


@part
def _states(
    mesh: Array, spans: Array, coefficients: Array, times: Array, out: Array, piece: int
) -> int:
    """Fill `out` state after state, trying the given piece first, and return the last piece."""
    row = 0
    while row < len(times):
        if not mesh[piece] <= times[row] < mesh[piece + 1]:
            piece, above = 0, len(spans)
            while above - piece > 1:
                middle = (piece + above) >> 1
                if mesh[middle] <= times[row]:
                    piece = middle
                else:
                    above = middle
        start, stop, pace, rest = mesh[piece], mesh[piece + 1], 1 / spans[piece], times[row:]
        within = 0
        if len(rest) >= BLOCK and rest[BLOCK - 1] < stop:
            for i in range(BLOCK):
                within += (start <= rest[i]) & (rest[i] < stop)
        # The two ways give the same bits.
        if within == BLOCK:
            horner_along(coefficients[piece], rest, out[row:], len(times), start, pace)
            row += BLOCK
        else:
            horner_across(coefficients[piece], (rest[0] - start) * pace, out[row:], len(times))
            row += 1
    return piece


@Compiled
def _sample(
    mesh: Array,
    spans: Array,
    coefficients: Array,
    times: Array,
    states: Array,
    address: int,
    work: Array,
    out: Array,
    gap: int,
) -> bool:
    """Fill `states` time and again for the routine at `address`, if any; say whether it failed."""
    piece, failed, start = np.int64(0), False, 0
    while start < len(times):
        some = times[start : start + len(states) // coefficients.shape[2]]
        piece = _states(mesh, spans, coefficients, some, states, piece)
        if address:
            failed |= call_transposed(address, some, states, work, out[start:], gap) > 0
        start += len(some)
    return failed
