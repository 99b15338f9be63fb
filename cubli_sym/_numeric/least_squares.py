"""Nonlinear least squares, from one start or over decades around it.

Unknowns that enter linearly are solved for exactly at every trial of the others (variable
projection), so only the others need a search.
"""

from __future__ import annotations

import heapq
import itertools
from collections.abc import Callable, Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

Array = NDArray[np.float64]

#: With columns of unit length, a smaller singular value is taken for zero.
RANK_TOLERANCE = 1e-8

_MOST_STEPS = 150
_DECADES = 3
_REFINEMENTS = 60
_STARTS_PER_SCAN = 2
_ROUNDS = 3


@dataclass(frozen=True)
class Point:
    """Values of the unknowns, with the residuals there and their derivatives."""

    x: Array
    residuals: Array
    jacobian: Array

    @property
    def cost(self) -> float:
        return float(self.residuals @ self.residuals)


#: Returns None where the model has no value. The data are scaled to a size of about 1.
Problem = Callable[[Array], Point | None]


def unit_columns(point: Point) -> tuple[Array, Array]:
    """Return the Jacobian with columns of length 1, or 0 if mere rounding, and their divisors."""
    lengths = np.linalg.norm(point.jacobian, axis=0)
    felt = lengths * np.maximum(np.abs(point.x), 1) > 1e-12
    lengths = np.where(felt, lengths, np.inf)
    return point.jacobian / lengths, lengths


class Solver:
    """Minimises the cost of a problem, in which the unknowns `linear` enter linearly."""

    def __init__(self, problem: Problem, linear: Sequence[int]) -> None:
        self.problem = problem
        self.linear = list(linear)

    def descend(self, start: Point, steps: int = _MOST_STEPS) -> tuple[Point, bool]:
        """Run Levenberg-Marquardt; return the last point, and whether it is a minimum."""
        point, damping = self._projected(start), 1e-6
        for _ in range(steps):
            matrix, lengths = unit_columns(point)
            left, sizes, right = np.linalg.svd(matrix, full_matrices=False)
            pull = np.where(sizes > RANK_TOLERANCE, left.T @ point.residuals, 0)
            # The step that remains is far below a standard error, or below rounding.
            if pull @ pull <= 1e-8 * point.cost / len(matrix) + 1e-28 * len(matrix):
                return point, True
            while True:
                step = right.T @ (pull * sizes / (sizes**2 + damping)) / lengths
                trial = self.problem(point.x - step)
                if trial and (trial := self._projected(trial)).cost < point.cost:
                    break
                if damping > 1e3:
                    return point, trial is not None
                damping = max(10 * damping, 1e-3 * sizes[sizes > RANK_TOLERANCE][-1] ** 2)
            point, damping = trial, max(damping / 10, 1e-20)
        return point, False

    def search(self, start: Point, shift: tuple[int, Array] | None = None) -> Point:
        """Return the best minimum found. `shift` names an unknown with its own grid of trials."""
        scaled = [i for i in range(len(start.x)) if i not in self.linear]
        scaled = [i for i in scaled if shift is None or i != shift[0]]
        best = self.descend(self._slid(start, *shift)[0] if shift else start)[0]
        for centre in (start, *[None] * (_ROUNDS - 1)) if scaled or shift else ():
            before = best
            for index in scaled:
                if not _is_exact(best):
                    # The first round goes through the start, since a descent may have run wild.
                    x = best.x.copy()
                    x[scaled] = (centre or best).x[scaled]
                    best = self._best(best, self._scanned(x, index, start.x[index], best))
            if shift and not _is_exact(best):
                best = self._best(best, self._slid(best, *shift))
            if len(scaled) + bool(shift) > 1 and centre and _is_patterned(best):
                best = self._best(best, self._scattered(start.x, best.x, scaled, shift))
            if len(scaled) + bool(shift) < 2 or (best is before and not _is_patterned(best)):
                break
            if best is before and not centre:
                break
        return best

    def _best(self, best: Point, starts: Iterable[Point]) -> Point:
        for start in starts:
            found = self.descend(start, _MOST_STEPS // 3)[0]
            # An equal fit further from the guess, such as an alias, is no better.
            if found.cost < best.cost * (1 - 1 / len(best.residuals)) and not _is_exact(best):
                best = found
        return best

    def _linear_step(self, point: Point) -> tuple[Array, float]:
        """Return the unknowns with the linear ones solved for, and the cost to expect there."""
        matrix, lengths = unit_columns(point)
        step = np.linalg.lstsq(matrix[:, self.linear], point.residuals, rcond=RANK_TOLERANCE)[0]
        x = point.x.copy()
        x[self.linear] -= step / lengths[self.linear]
        return x, float(np.sum(np.square(point.residuals - matrix[:, self.linear] @ step)))

    def _promise(self, point: Point | None) -> float:
        return self._linear_step(point)[1] if point else np.inf

    def _projected(self, point: Point) -> Point:
        x, cost = self._linear_step(point)
        better = self.problem(x) if cost < point.cost * (1 - 1e-9) else None
        return better if better and better.cost < point.cost else point

    def _moved(self, x: Array, index: int, value: float) -> Point | None:
        moved = x.copy()
        moved[index] = value
        return self.problem(moved)

    def _scanned(self, x: Array, index: int, guess: float, best: Point) -> list[Point]:
        """Return the most promising valleys along one unknown, leaving out that of `best`."""
        powers = np.arange(-2 * _DECADES, 2 * _DECADES + 1) / 2
        valleys: list[tuple[float, float, Point]] = []
        for unit in (guess,) if guess else (1.0, -1.0):
            found = {p: self._moved(x, index, unit * 10**p) for p in powers.tolist()}
            # Where neighbours have little in common, as two frequencies do, a valley may hide
            # between them. The gaps nearest to the guess are filled first.
            gaps = sorted((abs(a + b), a, b) for a, b in itertools.pairwise(found))
            while gaps and len(found) < len(powers) + _REFINEMENTS:
                _, low, high = heapq.heappop(gaps)
                if high - low > 0.01 and _unlike(found[low], found[high], index):
                    middle = (low + high) / 2
                    found[middle] = self._moved(x, index, unit * 10**middle)
                    for a, b in ((low, middle), (middle, high)):
                        heapq.heappush(gaps, (abs(a + b), a, b))
            line = [found[power] for power in sorted(found)]
            for cost, point, ends in self._valleys(line):
                same_line = np.allclose(np.delete(x - best.x, index), 0)
                sides = [end.x[index] - best.x[index] for end in ends]
                if not (same_line and sides[0] * sides[1] < 0 and cost >= best.cost):
                    valleys.append((cost, abs(point.x[index] - guess), point))
        valleys.sort(key=lambda valley: (float(f"{valley[0]:.6g}"), valley[1]))
        return [point for _, _, point in valleys[:_STARTS_PER_SCAN]]

    def _valleys(
        self, line: Sequence[Point | None]
    ) -> Iterator[tuple[float, Point, tuple[Point, Point]]]:
        """Yield the cost, the point and the neighbours of each local minimum."""
        points = [point for point in line if point]
        costs = [np.inf, *map(self._promise, points), np.inf]
        for i, point in enumerate(points):
            if costs[i] > costs[i + 1] <= costs[i + 2]:
                yield (
                    costs[i + 1],
                    point,
                    (points[max(i - 1, 0)], points[min(i + 1, len(points) - 1)]),
                )

    def _slid(self, start: Point, index: int, grid: Array) -> list[Point]:
        """Return the deepest valleys along a grid, each narrowed down without derivatives."""
        costs = np.array([self._promise(self._moved(start.x, index, value)) for value in grid])
        padded = np.r_[np.inf, costs, np.inf]
        lowest = np.flatnonzero((padded[:-2] > costs) & (costs <= padded[2:]))
        points = []
        for place in lowest[np.argsort(costs[lowest])][:_STARTS_PER_SCAN]:
            point = self._moved(start.x, index, grid[place]) or start
            for step in (grid[1] - grid[0]) / 2 ** np.arange(1, 7):
                near = (self._moved(point.x, index, point.x[index] + h) for h in (-step, step))
                point = min((point, *filter(None, near)), key=self._promise)
            points.append(point)
        return points or [start]

    def _scattered(
        self, guess: Array, x: Array, scaled: list[int], shift: tuple[int, Array] | None
    ) -> list[Point]:
        """Return the best of trials that move all the nonlinear unknowns at once."""
        points = []
        for fractions in np.random.default_rng(0).uniform(-1, 1, (60, len(scaled) + 1)):
            trial = x.copy()
            trial[scaled] = np.where(guess, guess, 1)[scaled] * 10 ** (1.5 * fractions[1:])
            if shift:
                trial[shift[0]] += (shift[1][1] - shift[1][0]) * 10 * fractions[0]
            points.append(self.problem(trial))
        return sorted(filter(None, points), key=self._promise)[: 2 * _STARTS_PER_SCAN]


def linear_unknowns(problem: Problem, x: Array, never: Collection[int] = ()) -> list[int]:
    """Return unknowns that enter linearly together: their columns do not depend on any of them."""
    # At a coefficient of zero, whatever it multiplies would look linear too.
    base = problem(np.where(x == 0, 0.0137, x))
    linear: list[int] = []
    for index in range(len(x)) if base else ():
        assert base is not None
        moved = base.x.copy()
        moved[index] *= 1.13
        other = None if index in never else problem(moved)
        if other is not None:
            old, new = (point.jacobian[:, [*linear, index]] for point in (base, other))
            if (np.abs(new - old).max(axis=0) <= 1e-7 * np.abs(old).max(axis=0) + 1e-14).all():
                linear.append(index)
    return linear


def _unlike(first: Point | None, second: Point | None, index: int) -> bool:
    if first is None or second is None:
        return False
    a, b = first.jacobian[:, index], second.jacobian[:, index]
    return bool(a @ b < 0.5 * np.linalg.norm(a) * np.linalg.norm(b))


def _is_exact(point: Point) -> bool:
    return point.cost < 1e-17 * len(point.residuals)


def _is_patterned(point: Point) -> bool:
    """Say whether neighbouring residuals are alike, as noise alone would not make them."""
    alike = point.residuals[1:] @ point.residuals[:-1]
    return not _is_exact(point) and bool(alike > 3 * point.cost / np.sqrt(len(point.residuals)))
