"""The solved states, as polynomial pieces that can be sampled anywhere."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike

from cubli_sym._numeric.stepping.chebyshev import NODES, TO_POWERS, series_of
from cubli_sym._numeric.stepping.loops import Array, Compiled
from cubli_sym._numeric.stepping.vectors import horner

_BLOCK = 8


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


_one_row, _block_of_rows = horner(1), horner(_BLOCK)


@Compiled
def _sample(mesh: Array, spans: Array, coefficients: Array, times: Array, out: Array) -> None:
    piece = row = 0
    while row < len(times):
        if not mesh[piece] <= times[row] < mesh[piece + 1]:
            piece, above = 0, len(spans)
            while above - piece > 1:
                middle = (piece + above) >> 1
                if mesh[middle] <= times[row]:
                    piece = middle
                else:
                    above = middle
        start, stop, rest = mesh[piece], mesh[piece + 1], times[row:]
        together = len(rest) >= _BLOCK
        if together:
            for i in range(_BLOCK):
                together &= (start <= rest[i]) & (rest[i] < stop)
        if together:
            _block_of_rows(coefficients[piece], rest, out[row], start, spans[piece])
        else:
            _one_row(coefficients[piece], rest, out[row], start, spans[piece])
        row += _BLOCK if together else 1
