"""The solved states, as polynomial pieces that can be sampled anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import ArrayLike

from cubli_sym._codegen import threads
from cubli_sym._numeric.stepping.chebyshev import NODES, TO_POWERS, series_of
from cubli_sym._numeric.stepping.loops import Array, Compiled, call_batch, part
from cubli_sym._numeric.stepping.vectors import BLOCK, horner_across, horner_along

if TYPE_CHECKING:
    from cubli_sym._numeric.evaluation import Bound

_ROWS = 256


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
        flat = _fixed(times)
        out = np.empty((len(flat), self.coefficients.shape[2]))
        _sample(self.mesh, self.spans, self.coefficients, flat, out, 0, np.empty(0), out)
        return out

    def feed(self, bound: Bound, times: Array, out: Array) -> bool:
        """Fill `out` from a routine that reads the states, which never leave the first cache.

        Return whether every row succeeded and is finite.
        """
        flat, address = _fixed(times), bound.routine.batch_address
        pieces = self.mesh, self.spans, self.coefficients

        def fails(start: int, stop: int) -> bool:
            states = np.empty((_ROWS, self.coefficients.shape[2]))
            return _sample(*pieces, flat[start:stop], states, address, bound.work, out[start:stop])

        length = threads.piece_length(bound.routine.operations + self.coefficients[0].size)
        return threads.first_failing(len(flat), length, fails) is None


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
    """Fill `out`, trying the given piece first, and return the last piece."""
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
            horner_along(coefficients[piece], rest, out[row], start, pace)
            row += BLOCK
        else:
            horner_across(coefficients[piece], (rest[0] - start) * pace, out[row])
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
) -> bool:
    """Fill `states` time and again for the routine at `address`, if any; say whether it failed."""
    piece, failed, start = np.int64(0), False, 0
    while start < len(times):
        some = times[start : start + len(states)]
        piece = _states(mesh, spans, coefficients, some, states, piece)
        if address:
            rows = out[start : start + len(some)]
            failed |= call_batch(address, some, states, work, rows) > 0
            for i in range(rows.size):
                failed |= not abs(rows.flat[i]) < np.inf
        start += len(some)
    return failed
