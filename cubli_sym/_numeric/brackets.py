"""Where to start Newton's method on one equation, when the guess is of no use."""

from __future__ import annotations

from collections.abc import Callable, Iterator

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

_DISTANCES = np.geomspace(1e-9, 1e12, 211)
_MOST_STARTS = 4
_ZOOMS = 6


def bracketed_starts(residual: Callable[[Array], Array], guess: float) -> Iterator[float]:
    """Yield places where the residual changes sign, at any scale, the nearest first.

    It is nan where it is not defined. A root may hide beside the edge of such a stretch.
    """

    def spans(trials: Array) -> list[Array]:
        signs = np.sign(residual(trials))
        crossing, edge = signs[:-1] * signs[1:] <= 0, np.diff(np.isnan(signs))
        found = np.flatnonzero(crossing | edge)
        order = np.lexsort((abs(trials[found] - guess), edge[found]))
        return [trials[i : i + 2] for i in found[order]]

    for span in spans(guess + np.r_[-_DISTANCES[::-1], _DISTANCES])[:_MOST_STARTS]:
        for _ in range(_ZOOMS):
            span = next(iter(spans(np.linspace(span[0], span[1], 17))), span)
        yield float(span.mean())
