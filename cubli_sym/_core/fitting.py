"""Estimating parameters from samples."""

from __future__ import annotations

import contextlib
import dataclasses
import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np
import sympy as sp

from cubli_sym._algebra.names import listing
from cubli_sym._algebra.symbols import parts_of
from cubli_sym._core.fit import START_TIME, Fit
from cubli_sym._core.misfit import Misfit, Prediction, rows_within
from cubli_sym._core.motion import Motion, Values
from cubli_sym._core.samples import Samples
from cubli_sym._errors import CubliError, InputError, NumericalError, listed
from cubli_sym._numeric.least_squares import Array, Point, Solver, linear_unknowns
from cubli_sym._numeric.multistart import search
from cubli_sym._numeric.smoothing import Measured
from cubli_sym._numeric.uncertainty import uncertainty

if TYPE_CHECKING:
    from cubli_sym._core.trajectory import Trajectory

_ROWS_SEARCHED = 4000
_STARTS_PER_DURATION = 40
_MOST_STARTS = 2000
_MOST_REWEIGHTINGS = 8
# An estimate hangs on the smoothing if another moves it by this share, and by two errors.
_HANGS = 0.1


def fit(trajectory: Trajectory, samples: Samples, *, vary: Any, align: bool = False) -> Fit:
    """Return the values of `vary` with which the trajectory's signals are nearest to the samples."""
    if not isinstance(samples, Samples):
        raise InputError(
            "fit takes Samples. Make them with Samples(time, columns) or Samples.read."
        )
    motion = trajectory._motion
    parameters = list(dict.fromkeys(motion.parameter(key) for key in listing(vary)))
    names = [parameter.name for parameter in parameters] + [START_TIME] * align
    if not names:
        raise InputError(f"nothing is varied. Choose from: {listed(motion.parameters)}.")
    if len(set(names)) < len(names):
        raise InputError(
            f"align=True estimates {START_TIME}, so rename the parameter of that name."
        )
    signals = _compared(motion, samples, parameters, align)
    order = np.argsort(samples.time, axis=None, kind="stable")
    clock = samples.time.ravel()[order]
    data = np.column_stack([samples[name].ravel()[order] for name in signals])
    origin = float(clock[0]) if align else _origin(motion, clock)

    prediction = Prediction(motion, list(signals.values()), parameters, align)
    misfit = Misfit(prediction, clock - origin, data, 1 / _sizes(data))
    x, linear = _searched(misfit)
    misfit, point, cautions = _polished(misfit, x, linear)
    counts = misfit.counted.sum(axis=0)
    doubt = uncertainty(point, counts.tolist())
    shown = [*map(motion.short_name, names[: len(parameters)]), *names[len(parameters) :]]
    errors, hanging = _with_smoothing(misfit, point, linear, doubt.errors, shown)
    if not align:
        cautions += _left_out(misfit)
    for caution in (*cautions, *hanging):
        warnings.warn(caution, stacklevel=3)

    start = origin + prediction.start(point.x)
    estimates = [*prediction.values(point.x).values(), *[start] * align]
    rms = misfit.rms(point)
    return Fit(
        values=Values(dict(zip(names, estimates, strict=True)), motion.signals),
        standard_errors=Values(dict(zip(names, errors.tolist(), strict=True)), motion.signals),
        rms=float(np.sqrt(counts @ rms**2 / counts.sum())),
        unidentifiable=tuple(shown[i] for i in sorted(i for group in doubt.groups for i in group)),
        trajectory=trajectory._with(motion.with_values(prediction.values(point.x))),
        _labels=tuple(shown),
        _data=Samples._of(clock - start, signals, data, samples.units),
        _residuals=tuple(zip(signals, rms.tolist(), counts.tolist(), strict=True)),
        _notes=(*(_confounded([shown[i] for i in x]) for x in doubt.groups), *cautions, *hanging),
    )


def _compared(
    motion: Motion, samples: Samples, parameters: list[sp.Symbol], align: bool
) -> dict[str, sp.Expr]:
    """Return the signals that were measured; only those that respond, if any does."""
    measured = [name for name in samples.names if name.rstrip("'") in motion.signals]
    if not measured:
        raise InputError(
            f"no column of the samples ({listed(samples.names)}) is named as a signal "
            f"({listed(motion.signals)}). Rename them with Samples.read(path, columns=...)."
        )
    for name in measured:
        if np.isinf(samples[name]).any():
            raise InputError(f"column {name!r} has infinite values. Put nan where there is none.")
    measured = [name for name in measured if not np.isnan(samples[name]).all()]
    if not measured:
        raise InputError("the samples hold no values of the signals.")
    moved = motion.program.dependents(parameters)
    responding = [x for x in measured if align or motion.signals[x.rstrip("'")] in moved]
    return {name: motion.resolve(name) for name in responding or measured}


def _measured_tables(motion: Motion) -> list[Measured]:
    formulas = (x for step in motion.program.steps for x in step.expressions)
    return [part for part in parts_of(formulas) if isinstance(part, Measured)]


def _origin(motion: Motion, clock: Array) -> float:
    """Return the reading of the samples' clock at t = 0.

    A motion made from a log starts at the log's first sample, and the same log is often fitted.
    """
    for table in _measured_tables(motion):
        own, zero = (rows_within(clock, x, table.times[-1]) for x in (table.origin, 0.0))
        if own.stop - own.start > zero.stop - zero.start:
            return table.origin
    return 0.0


def _sizes(data: Array) -> Array:
    spread, peak = np.nanstd(data, axis=0), np.nanmax(np.abs(data), axis=0)
    return np.where(spread > 1e-9 * peak, spread, np.where(peak > 0, peak, 1.0))


def _guesses(misfit: Misfit) -> Iterator[Array]:
    """Yield the given values, with 1 where there is none; then others, in case those fail."""
    prediction, numbers = misfit.prediction, misfit.prediction.motion.numbers
    timing = {prediction.motion.duration: misfit.times[-1] or 1.0}
    given = [numbers.get(p, timing.get(p, 1.0)) for p in prediction.parameters]
    guess = np.array([*given, *[0.0] * prediction.align])
    yield guess
    for factor in (0.5, 2, 0.1, 10, -1, 0.01, 100, 1e-3, 1e3):
        for moved in (
            *np.eye(len(guess), dtype=bool)[: len(given)],
            np.arange(len(guess)) < len(given),
        ):
            yield np.where(moved, np.where(guess, guess, 1) * factor, guess)


def _searched(misfit: Misfit) -> tuple[Array, list[int]]:
    """Search widely on a few thousand rows; return the best unknowns, and the linear ones."""
    prediction = misfit.prediction
    start = next(filter(None, map(misfit, _guesses(misfit))), None)
    if start is None:
        raise misfit.faults[0] if misfit.faults else NumericalError("the model overflows.")
    if not prediction.slides:
        misfit = _enough(misfit.settled(start.x), start.x)
    times, data = (x[misfit.rows or slice(None)] for x in (misfit.times, misfit.data))
    filled = np.flatnonzero(~np.isnan(data).all(axis=1))
    kept = filled[:: max(1, len(filled) // _ROWS_SEARCHED)]
    few = Misfit(prediction, times[kept], data[kept], misfit.weights)
    start = few(start.x)
    assert start is not None
    grid = _start_times(few, start.x) if prediction.align else None
    linear = linear_unknowns(few, start.x, never=[len(prediction.parameters)])
    return search(Solver(few, linear), start, grid).x, linear


def _start_times(misfit: Misfit, x: Array) -> Array:
    """Return the start times at which at least half of the motion, or of the log, is shared."""
    duration, span = misfit.prediction.evaluation(x).end, misfit.times[-1]
    shared = min(duration, span) or duration
    count = min(int(_STARTS_PER_DURATION * max(duration, span) / shared), _MOST_STARTS)
    return np.linspace(shared / 2 - duration, span - shared / 2, count + 1)


def _enough(misfit: Misfit, x: Array) -> Misfit:
    count = misfit.counted.sum()
    if count > len(x):
        return misfit
    hint = "Vary fewer parameters, or give more samples."
    if count < np.sum(~np.isnan(misfit.data)):
        hint = (
            f"The trajectory runs from 0 to {misfit.prediction.evaluation(x).end:.6g} s, and the "
            f"samples from {misfit.times[0]:.13g} to {misfit.times[-1]:.13g}. Check the unit of "
            "their time, or use align=True if they have a clock of their own."
        )
    raise InputError(
        f"{count} values lie within the trajectory, too few for {len(x)} unknowns. {hint}"
    )


def _polished(misfit: Misfit, x: Array, linear: list[int]) -> tuple[Misfit, Point, list[str]]:
    """Descend on all the rows, until they and each column's weight, 1/rms, stay as they are."""
    sizes = 1 / misfit.weights
    following = misfit.settled(x)
    for _ in range(_MOST_REWEIGHTINGS):
        misfit = _enough(following, x)
        start = misfit(x)
        if start is None:
            raise misfit.faults[-1] if misfit.faults else NumericalError("the model overflows.")
        point, converged = Solver(misfit, linear).descend(start)
        x = point.x
        noise = np.maximum(misfit.rms(point), 1e-8 * sizes)
        weights = np.max(noise / sizes) / noise
        following = dataclasses.replace(misfit, weights=weights).settled(x)
        if following.rows == misfit.rows and np.allclose(weights, misfit.weights, 0.01, 0):
            break
    unsettled = (
        "The fit ended at no minimum: a parameter runs off, or towards values at which the model "
        "fails. Hold it fixed, or change the model."
    )
    return misfit, point, [] if converged else [unsettled]


def _left_out(misfit: Misfit) -> list[str]:
    assert misfit.rows is not None
    outside = len(misfit.times) - len(misfit.times[misfit.rows])
    if misfit.prediction.slides or not outside:
        return []
    return [
        f"{outside} of the {len(misfit.times)} samples lie outside the trajectory, and were left out."
    ]


def _with_smoothing(
    misfit: Misfit, point: Point, linear: list[int], errors: Array, names: list[str]
) -> tuple[Array, list[str]]:
    """Fit again under other smoothings; widen the errors by what that moves, and name the worst."""
    prediction = misfit.prediction
    tables = _measured_tables(prediction.motion)
    moves = np.zeros(len(errors))
    for wider in (True, False):
        swaps: dict[Any, Any] = {}
        for table in tables:
            old, new = table, table.smoothed_otherwise(wider)
            for _ in range(table.coefficients.shape[1] if new is not table else 0):
                swaps[old], old, new = new, old.derivative, new.derivative
        if swaps:
            with contextlib.suppress(CubliError):
                moves = np.maximum(moves, np.abs(_refitted(misfit, point, linear, swaps) - point.x))
    hanging = np.flatnonzero((moves > _HANGS * np.abs(point.x)) & (moves > 2 * errors))
    widths = [f"{table.width:.3g} s" for table in tables if table.width]
    if len(widths) == len(tables):
        errors = np.hypot(errors, moves)
    if not len(hanging):
        return errors, []
    amounts = listed(f"{names[i]} by {moves[i]:.2g}" for i in hanging)
    cause = "smooth() in place of interpolate()"
    if len(widths) == len(tables):
        cause = f"a width 1.4 times larger or smaller than {listed(widths)}"
    return errors, [f"The estimates hang on the smoothing: {cause} moves {amounts}."]


def _refitted(misfit: Misfit, point: Point, linear: list[int], swaps: dict[Any, Any]) -> Array:
    old = misfit.prediction
    program = old.motion.program
    steps = (step.mapped(lambda formula: formula.xreplace(swaps)) for step in program.steps)
    motion = old.motion.replace(program=type(program)(steps, program.inputs))
    other = dataclasses.replace(
        misfit, prediction=Prediction(motion, old.signals, old.parameters, old.align)
    )
    start = other(point.x)
    return Solver(other, linear).descend(start)[0].x if start else point.x


def _confounded(names: list[str]) -> str:
    if len(names) == 1:
        return f"The data do not determine {names[0]}."
    return (
        f"The data cannot tell {listed(names[:-1])} and {names[-1]} apart. Hold one of them fixed."
    )
