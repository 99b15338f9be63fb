"""From the formulas and shapes that a user states to a motion."""

from __future__ import annotations

import functools
from collections.abc import Mapping
from typing import Any

import sympy as sp

from cubli_sym._algebra import symbols
from cubli_sym._algebra.integrals import integrate
from cubli_sym._algebra.names import Formula, Names, entries_of, public_names
from cubli_sym._algebra.symbols import TIME, XI, parts_of, private, symbol, symbols_in
from cubli_sym._core.ansatz import DURATION, Ansatz
from cubli_sym._core.motion import Motion
from cubli_sym._errors import InputError, ModelError, unknown_name
from cubli_sym._program.differentiate import completed
from cubli_sym._program.program import Program
from cubli_sym._program.steps import Let, Quad, State, Step

# A longer constant is most likely a closed form, whose terms may cancel.
_MOST_PLAIN_PARTS = 30


def stated_motion(
    signals: Mapping[Any, Any], duration: Formula, values: Mapping[Any, Any] | None
) -> Motion:
    entries = entries_of(signals, "signals")
    if not entries:
        raise InputError("a trajectory needs a signal, as in {'q': 'sin(t)'}.")
    names = Names()
    valued = dict(entries_of(values, "values"))
    formulas, coefficients = {}, []
    for key, (name, given) in zip(signals, entries, strict=True):
        if name in ("t", "pi") or name.endswith("'"):
            raise InputError(
                f"{name!r} cannot name a signal. To prescribe a derivative, give it a name of its "
                "own in the system, as in v = q'."
            )
        if not isinstance(key, str):
            names.read(key)
        if isinstance(given, sp.Expr) and given.has(symbols.xi) and "xi" not in valued:
            given = Ansatz(given)
        if isinstance(given, Ansatz):
            scoped = {symbol(x): symbol(f"{name}.{x}") for x in given._coefficients}
            formulas[name], names = given._formula.xreplace(scoped), names.merged(given._names)
            coefficients += [quantity.name for quantity in scoped.values()]
        else:
            formulas[name] = names.read(given)

    length = names.read(duration)
    for name in public_names(length, *formulas.values()):
        if name in names.timed and name not in formulas:
            raise unknown_name(name, formulas, "signal")
    if length.has(TIME) or not formulas.keys().isdisjoint(public_names(length)):
        raise ModelError(f"the duration must be a constant, but is {duration}.")
    fixed = {}
    if length.is_number and any(formula.has(XI, DURATION) for formula in formulas.values()):
        length, fixed = DURATION, {DURATION: length}

    hoister = Hoister(1, formulas)
    steps: list[Step] = [Let(XI, TIME / length)]
    for name, formula in formulas.items():
        steps.append(Let(symbol(name), hoister.hoisted(formula.xreplace({DURATION: length}))))
    quantities = {name: symbol(name) for name in formulas}
    motion = Motion(
        completed(Program((*steps, *hoister.steps))).pruned(quantities.values()),
        quantities,
        length,
        names,
        fixed=fixed,
        declared=tuple(coefficients),
        coefficients=tuple(coefficients),
        prescribed=tuple(formulas),
    )
    return motion.with_values(values).checked()


class Hoister:
    """Gives integrals, series and long constants steps of their own, to be evaluated with care."""

    def __init__(self, scope: int, signals: Mapping[str, Any]) -> None:
        self.steps: list[Step] = []
        self._scope = scope
        self._timed = {*signals, TIME.name, XI.name}
        self.hoisted = functools.cache(self._hoisted)

    def _name(self, label: str) -> sp.Symbol:
        return private(label, self._scope + len(self.steps))

    def _varies(self, part: sp.Basic) -> bool:
        return any(symbols.stem_of(x) in self._timed for x in symbols_in(part))

    def _hoisted(self, part: sp.Basic) -> sp.Basic:
        if not part.args:
            return part
        if isinstance(part, sp.Integral | sp.Sum) and self._varies(part):
            return self._running(part)
        if self._varies(part) or not isinstance(part, sp.Expr):
            return part.func(*map(self.hoisted, part.args))
        inner = parts_of([part], enter_bound=False)
        bound = [x for x in inner if isinstance(x, sp.Integral | sp.Sum)]
        if not bound and len(inner) <= _MOST_PLAIN_PARTS:
            return part
        quads = {x: self._quad(x) for x in bound if isinstance(x, sp.Integral)}
        self.steps.append(Let(self._name("c"), part.xreplace(quads), precise=True))
        return self.steps[-1].defines[0]

    def _quad(self, integral: sp.Integral) -> sp.Expr:
        variable, low, high = integral.limits[0]
        if len(integral.limits) > 1 or not symbols_in(integral) or (high - low).is_infinite:
            return integral
        body = self.hoisted(integral.function.xreplace({variable: low + (high - low) * TIME}))
        self.steps.append(Quad(self._name("I"), body, sp.S.Zero, sp.S.One))
        return (high - low) * self.steps[-1].defines[0]

    def _running(self, part: sp.Integral | sp.Sum) -> sp.Expr:
        variable, low, high = part.limits[0]
        if isinstance(part, sp.Sum):
            count = high - low + 1
            done = part.doit(deep=False) if count.is_Integer and count <= 1000 else part
        elif len(part.limits) == 1 and (low, high) == (0, TIME) and not self._varies(part.function):
            slope = self.hoisted(part.function.xreplace({variable: TIME}))
            self.steps.append(State(self._name("x"), slope))
            self._timed.add(self.steps[-1].defines[0].name)
            return self.steps[-1].defines[0]
        else:
            done = integrate(part.function, part.limits[0]) if len(part.limits) == 1 else part
        if done.has(type(part)):
            raise InputError(
                f"{str(part)[:80]} varies in time and has no closed form. Write an integral from "
                "0 to t, or a sum of up to 1000 terms."
            )
        return self.hoisted(done)
