"""What outputs are read from: the states, unless that would magnify their rounding."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np
import sympy as sp

from cubli_sym._numeric.stepping.field import Field, evaluated
from cubli_sym._numeric.stepping.linearity import is_linear
from cubli_sym._numeric.stepping.loops import Array
from cubli_sym._numeric.stepping.path import Path
from cubli_sym._numeric.stepping.refined import refined_path
from cubli_sym._program.differentiate import completed

if TYPE_CHECKING:
    from cubli_sym._numeric.evaluation import Bound, Evaluation

# States carry up to a hundred roundings, so this leaves an error of about 1e-9.
_HARMLESS = 1e5
_NUDGE = 1e-12
# Spread evenly, yet on no round time: there a transient may be at its height.
_SHARES = np.sort(np.arange(1, 17) * (np.sqrt(5) - 1) / 2 % 1)


def readings_of(
    evaluation: Evaluation, outputs: Sequence[sp.Expr]
) -> tuple[tuple[sp.Symbol, ...], Path]:
    """Return symbols that carry all that the outputs need of the states, and their path."""
    evaluation = evaluation.extended(completed(evaluation.program, outputs))
    states = evaluation.states(outputs)
    targets, path = tuple(state.target for state in states), evaluation.path(states)
    if is_linear(evaluation.program, states):
        field = Field(evaluation, states)
        probes = (evaluation.bind(outputs, targets), len(outputs)), (field.bound, field.columns)
        if any(magnification(*probe, path).max() > _HARMLESS for probe in probes):
            return refined_path(evaluation, outputs, path([0.0])[0]) or (targets, path)
    return targets, path


def magnification(bound: Bound, columns: int, path: Path) -> Array:
    """Return for each output of a routine how many times it magnifies the states' rounding."""
    times, count = _SHARES * path.mesh[-1], path.coefficients.shape[2]
    nudges = 1 + _NUDGE * np.eye(count + 1, count, -1)[:, np.newaxis]
    grid = np.broadcast_to(times, (count + 1, len(times)))
    values = evaluated(bound, grid, path(times) * nudges, columns)
    with np.errstate(all="ignore"):
        moved = np.median(np.abs(values[1:] - values[0]).sum(axis=0), axis=0)
        return np.nan_to_num(moved / np.median(np.abs(values[0]), axis=0) / _NUDGE)
