"""A system's dynamics, driven by a motion: inversion and simulation."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Mapping, Sequence
from typing import Any

import sympy as sp

from cubli_sym._algebra.names import Names, entries_of, number_of, public_names
from cubli_sym._algebra.splines import spline
from cubli_sym._algebra.symbols import (
    TIME,
    is_private,
    order_of,
    private,
    rate,
    stem_of,
    symbol,
    symbols_in,
)
from cubli_sym._core.guards import Smooth
from cubli_sym._core.motion import Motion
from cubli_sym._errors import (
    InputError,
    MissingValueError,
    ModelError,
    NumericalError,
    listed,
    unknown_name,
)
from cubli_sym._models.inversion import inverse_dynamics
from cubli_sym._models.methods import Method
from cubli_sym._models.model import Dynamics, Known, Model
from cubli_sym._numeric.constants import hard_constants
from cubli_sym._numeric.evaluation import Evaluation
from cubli_sym._program.differentiate import completed
from cubli_sym._program.program import Program
from cubli_sym._program.rename import Renaming
from cubli_sym._program.steps import At, Let, Root, State, Step


@dataclasses.dataclass(frozen=True)
class Plant:
    """A model with its values and the user's symbols: all that a `System` holds."""

    model: Model
    values: Mapping[str, float]
    names: Names


def inverted(
    plant: Plant, motion: Motion, method: Method, initial: Any, tolerance: float
) -> Motion:
    model = plant.model
    names = plant.names.merged(motion.names if _is_plain(motion) else motion.names.copy())
    outputs = _outputs(model, motion)
    starts = _read_initial(initial, names)
    known = Known({**motion.values, **plant.values}, _start_numbers(motion, outputs, starts))
    dynamics = inverse_dynamics(model, outputs, method, known, names)
    starts = {name: start for name, start in starts.items() if name not in dynamics.seeds}

    assert motion.duration is not None
    demands = [motion.signals[name] for name in dynamics.inputs]
    source = motion.program.pruned([*demands, motion.duration])
    defined = tuple(name for name in motion.defined if symbol(name) in source.definitions)
    read = public_names(*source.parameters, motion.duration)
    _refuse_clashes(plant, motion, [*read, *defined])
    ours = {stem_of(x) for x in (*dynamics.program.definitions, *dynamics.program.free)}
    hidden = [
        x
        for x in (*source.definitions, *motion.fixed)
        if x.name not in defined and (not is_private(x) or stem_of(x) in ours)
    ]
    renaming = Renaming.hiding(hidden, max(source.next_scope, dynamics.program.next_scope))
    links = _links(renaming, {x: motion.signals[name] for name, x in dynamics.inputs.items()})
    steps = _started(dynamics.program, starts, model)
    program = completed(Program((*renaming.program(source).steps, *links, *steps)))

    available = {**dynamics.inputs, **dynamics.signals}
    order = dict.fromkeys((*outputs, *model.inputs, *model.signals, *available))
    signals = {name: available[name] for name in order if name in available}
    values = {name: value for name, value in motion.values.items() if name in read}
    return Motion(
        program,
        signals,
        renaming.formula(motion.duration),
        names,
        values={x: value for x, value in {**values, **plant.values}.items() if x not in defined},
        fixed={renaming(x): value for x, value in motion.fixed.items()},
        declared=(*model.parameters, *(name for name in motion.declared if name in read)),
        defined=defined,
        coefficients=tuple(name for name in motion.coefficients if name in (*read, *defined)),
        prescribed=outputs,
        wanted={name: x for name, x in dynamics.inputs.items() if name in dynamics.signals},
        guards=(Smooth.needed_for(program, signals.values()), *dynamics.guards),
        tolerance=_tolerance(tolerance),
    ).checked()


def simulated(plant: Plant, motion: Motion, initial: Any, tolerance: float, *, own: bool) -> Motion:
    """Run the plant forwards. If the motion is its `own` solution, they share their states."""
    model, names = plant.model, plant.names.copy()
    for name in model.inputs:
        if name not in motion.signals:
            raise InputError(
                f"the trajectory lacks the input {name!r}. It has: {listed(motion.signals)}."
            )
    if _is_plain(motion):
        _refuse_unknown(model, motion)
    starts = _read_initial(initial, names)
    shared = [name for name in model.signals if name in motion.signals]
    dynamics = model.forward(Known(plant.values, _start_numbers(motion, shared, starts)))
    starts = {name: start for name, start in starts.items() if name not in dynamics.seeds}
    begins = state_starts(dynamics, motion, starts, own=own)

    assert motion.duration is not None
    needed = [*(motion.signals[name] for name in model.inputs), *begins.values(), motion.duration]
    source = completed(motion.program, needed)
    source = source.pruned(needed, given=hard_constants(source))
    given = {x for formula in starts.values() for x in symbols_in(formula)}
    constants = [
        x
        for x in dict.fromkeys((*source.free, *symbols_in(*needed)))
        if x != TIME and x not in source.definitions
    ]
    constants = [x for x in constants if x not in given or x in source.free]
    frozen = dict(zip(constants, motion.evaluation.constants(constants), strict=True))
    scope = max(source.next_scope, dynamics.program.next_scope)
    renaming = Renaming.hiding((*source.definitions, *frozen), scope)
    links = _links(renaming, {x: motion.signals[name] for name, x in dynamics.inputs.items()})
    begun = {x: renaming.formula(formula) for x, formula in begins.items()}
    direct = {
        name: formula for name, formula in starts.items() if not _feeds_a_start(dynamics, name)
    }
    steps = _started(dynamics.program, {**{x.name: f for x, f in begun.items()}, **direct}, model)
    program = completed(Program((*renaming.program(source).steps, *links, *steps)))
    signals = {**dynamics.signals, **dynamics.inputs}
    return Motion(
        program,
        signals,
        renaming.formula(motion.duration),
        names,
        values=dict(plant.values),
        fixed={renaming(x): value for x, value in frozen.items()},
        declared=model.parameters,
        prescribed=model.inputs,
        guards=(Smooth.needed_for(program, signals.values()), *dynamics.guards),
        tolerance=_tolerance(tolerance),
    ).checked()


def state_starts(
    dynamics: Dynamics, motion: Motion, initial: Mapping[str, sp.Expr], *, own: bool
) -> dict[sp.Symbol, sp.Expr]:
    """Return, for each forward state that the motion or `initial` speaks of, its value there."""
    named = {quantity.name: name for name, quantity in dynamics.signals.items()}

    def known(quantity: sp.Symbol) -> sp.Expr | None:
        name = named.get(stem_of(quantity), stem_of(quantity))
        if quantity.name in initial:
            return initial[quantity.name]
        return rate(motion.signals[name], order_of(quantity)) if name in motion.signals else None

    starts = {}
    timed = {*dynamics.signals, *dynamics.inputs}
    for state in (step.target for step in dynamics.program.states):
        formula = dynamics.starts.get(state, state)
        reads = [x for x in symbols_in(formula) if stem_of(x) in timed or x == state]
        values = {x: known(x) for x in reads}
        if own and state in motion.program.definitions and is_private(state) and not initial:
            starts[state] = state
        elif any(
            value is not None and stem_of(x) not in dynamics.inputs for x, value in values.items()
        ):
            starts[state] = formula.xreplace({x: value or sp.S.Zero for x, value in values.items()})
    return starts


def _feeds_a_start(dynamics: Dynamics, name: str) -> bool:
    is_state = isinstance(dynamics.program.definitions.get(symbol(name)), State)
    return not is_state and symbol(name) in symbols_in(*dynamics.starts.values())


def _links(renaming: Renaming, demands: Mapping[sp.Symbol, sp.Symbol]) -> list[Step]:
    """Make each of a motion's signals the input that it drives: by its name, where that is free."""
    links: list[Step] = []
    taken = set()
    for wanted, signal in demands.items():
        if order_of(signal) or signal in taken:
            links.append(Let(wanted, renaming(signal)))
        else:
            renaming.stems[signal.name] = wanted.name
            taken.add(signal)
    return links


def _outputs(model: Model, motion: Motion) -> tuple[str, ...]:
    if _is_plain(motion):
        _refuse_unknown(model, motion)
        return tuple(motion.signals)
    # A log or a solution holds more than the motion: its inputs, and whatever else was recorded.
    for candidates in (motion.prescribed, motion.signals):
        if outputs := tuple(name for name in candidates if name in model.signals):
            return outputs
    raise unknown_name(next(iter(motion.signals)), model.signals, "signal")


def _is_plain(motion: Motion) -> bool:
    """Say whether the user wrote out each signal of the motion."""
    lets = (step for step in motion.program.steps if isinstance(step, Let))
    sampled = any(step.expression.has(spline) for step in lets)
    return not sampled and set(motion.prescribed) == set(motion.signals)


def _refuse_unknown(model: Model, motion: Motion) -> None:
    for name in motion.signals:
        if name not in (*model.signals, *model.inputs):
            raise unknown_name(name, (*model.signals, *model.inputs), "signal")


def _refuse_clashes(plant: Plant, motion: Motion, constants: list[str]) -> None:
    for name in constants:
        if name in (*plant.model.signals, *plant.model.inputs):
            raise ModelError(
                f"{name!r} is a signal of the system but a parameter of the motion. Rename one."
            )
        ours, theirs = plant.values.get(name), motion.values.get(name)
        if None not in (ours, theirs) and ours != theirs:
            raise InputError(
                f"{name} is {ours} in the system and {theirs} in the motion. "
                "Make them agree with with_values, or rename one."
            )


def _read_initial(initial: Any, names: Names) -> dict[str, sp.Expr]:
    starts = {name: names.read(value) for name, value in entries_of(initial, "initial")}
    for name, formula in starts.items():
        if formula.has(TIME) or not names.timed.keys().isdisjoint(public_names(formula)):
            raise InputError(
                f"the initial value of {name} must be a number or a formula of parameters."
            )
    return starts


def _start_numbers(
    motion: Motion, signals: Sequence[str], starts: Mapping[str, sp.Expr]
) -> dict[str, float]:
    """Return the signals at t = 0, as far as they have numbers."""
    numbers = {}
    # The start of a shape seldom depends on its duration, so any will do for choosing pivots.
    timing = {x: 1.0 for x in symbols_in(motion.duration) if x not in motion.numbers}
    evaluation = Evaluation(motion.program, motion.numbers | timing, motion.duration)
    for name in signals:
        start = At(private("start", motion.program.next_scope), motion.signals[name], sp.S.Zero)
        with contextlib.suppress(MissingValueError, NumericalError):
            own = motion.program.pruned([start.expression], given=timing).extended([start])
            numbers[name] = evaluation.extended(own).constant(start.target)
    return numbers | {name: float(value) for name, value in starts.items() if value.is_number}


def _started(program: Program, starts: Mapping[str, sp.Expr], model: Model) -> tuple[Step, ...]:
    """Return the steps with these starts of states, and these first guesses of roots."""
    open_steps = [x for x in program.steps if isinstance(x, State | Root)]
    free = [target.name for step in open_steps for target in step.defines]
    for name in starts:
        if name not in free:
            public = [x for x in free if not is_private(symbol(x))]
            if name.rstrip("'") not in (*model.signals, *model.inputs):
                raise unknown_name(name, public or model.signals, "state")
            raise InputError(
                f"{name} cannot be given in initial: it follows from the trajectory. "
                f"What can be given: {listed(public)}."
            )

    def started(step: Step) -> Step:
        if isinstance(step, State):
            return dataclasses.replace(step, initial=starts.get(step.target.name, step.initial))
        if isinstance(step, Root):
            pairs = zip(step.targets, step.guess, strict=True)
            return dataclasses.replace(
                step, guess=tuple(starts.get(x.name, old) for x, old in pairs)
            )
        return step

    return tuple(map(started, program.steps))


def _tolerance(given: Any) -> float:
    tolerance = number_of(given, "tolerance")
    if not 1e-15 <= tolerance < 1:
        raise InputError(f"tolerance must be from 1e-15 to below 1, not {given}.")
    return tolerance
