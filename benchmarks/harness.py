"""Timing and the table. A benchmark module offers ``run(scale)``, which yields `Row`s."""

from __future__ import annotations

import time
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Row:
    """One job beside one peer, in seconds. `floor` and `aim` are the ratios to reach."""

    job: str
    peer: str
    ours: float
    theirs: float
    floor: float | None = None
    aim: float | None = None

    @property
    def ratio(self) -> float:
        return self.theirs / self.ours


def best_time(job: Callable[[], object], *, budget: float = 1.0, warm_up: bool = True) -> float:
    """Return the shortest time of the runs that fit into `budget` seconds; at least one runs."""
    if warm_up:
        job()
    times: list[float] = []
    while sum(times) < budget and len(times) < 10_000:
        start = time.perf_counter()
        job()
        times.append(time.perf_counter() - start)
    return min(times)


def duration_text(seconds: float) -> str:
    unit, factor = next((u for u in (("s", 1), ("ms", 1e3)) if seconds * u[1] >= 1), ("µs", 1e6))
    return f"{float(f'{seconds * factor:.3g}'):g} {unit}"
