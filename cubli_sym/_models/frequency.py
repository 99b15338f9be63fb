"""A linear time-invariant model in s: its transfer matrix, poles and zeros."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Iterator, Mapping, Sequence

import sympy as sp
from sympy.polys.matrices import DomainMatrix

from cubli_sym._algebra.rational import (
    Element,
    determinant,
    exact_matrices,
    proper_fraction,
    solved,
)
from cubli_sym._algebra.symbols import LAPLACE, TIME, order_of, stem_of, symbols_in
from cubli_sym._errors import InputError, ModelError, listed, unknown_name
from cubli_sym._models.model import Known, Model
from cubli_sym._models.pointwise import exact_values
from cubli_sym._models.slopes import Slopes
from cubli_sym._models.transfer import TransferModel
from cubli_sym._program.switches import switches


def exact_transfer(
    model: Model, outputs: Sequence[str], known: Known, *, numeric: bool = True
) -> DomainMatrix:
    """Return G in lowest terms; if `numeric`, with values in place of their parameters."""
    values = exact_values(known.values) if numeric else {}
    if not outputs:
        raise InputError(f"name at least one output, from {listed(model.signals)}.")
    if isinstance(model, TransferModel) and model.matrix is not None:
        rows = model.matrix.extract(_positions(outputs, model.signals), range(len(model.inputs)))
        what = "at these values, the transfer function"
        entries = rows.applyfunc(lambda g: proper_fraction(g.xreplace(values), what))
        return exact_matrices(entries, laplace=True)[0]
    unknowns, own, driven = _polynomial_matrices(model, known, values)
    places = _positions(outputs, unknowns)
    response = solved(own, driven)
    if response is None:
        raise _undetermined(model)
    return response.extract(places, range(len(model.inputs)))


def pole_polynomial(model: Model, known: Known) -> sp.Expr:
    """Return the characteristic polynomial: of the equations, or of a minimal realisation of G."""
    if isinstance(model, TransferModel) and model.matrix is not None:
        return _least_denominator(exact_transfer(model, model.signals, known), None).as_expr()
    return _characteristic(model, known).as_expr()


def zero_polynomial(model: Model, outputs: Sequence[str], known: Known) -> sp.Expr:
    """Return the polynomial whose roots are the transmission zeros."""
    plant = exact_transfer(model, outputs, known)
    given = isinstance(model, TransferModel) and model.matrix is not None
    poles = _least_denominator(plant, None if given else _characteristic(model, known).degree(0))
    for size in range(min(plant.shape), 0, -1):
        if minors := [minor for minor in _minors(plant, size) if minor]:
            numerators = ((minor * poles).numer for minor in minors)
            return functools.reduce(lambda a, b: a.gcd(b), numerators).as_expr()
    return sp.S.One


def _least_denominator(plant: DomainMatrix, highest_degree: int | None) -> Element:
    """Return the common denominator of all minors, whose roots are the poles of the matrix."""
    common = plant.domain.one.denom
    for size in range(1, min(plant.shape) + 1):
        for minor in _minors(plant, size):
            common = common.lcm(minor.denom)
        if common.degree(0) == highest_degree:
            break
    return common


def _minors(plant: DomainMatrix, size: int) -> Iterator[Element]:
    rows, columns = (itertools.combinations(range(count), size) for count in plant.shape)
    for chosen in itertools.product(rows, columns):
        yield determinant(plant.extract(*map(list, chosen)))


def _characteristic(model: Model, known: Known) -> Element:
    polynomial = determinant(_polynomial_matrices(model, known, exact_values(known.values))[1])
    if not polynomial:
        raise _undetermined(model)
    return polynomial.numer


def _polynomial_matrices(
    model: Model, known: Known, values: Mapping[sp.Symbol, sp.Expr]
) -> tuple[list[str], DomainMatrix, DomainMatrix]:
    """Return the unknowns x, and P and Q of ``P(s) x = Q(s) u``."""
    if "s" in model.parameters:
        raise ModelError("a parameter is called s, like the Laplace variable. Rename it.")
    slopes = Slopes.of(model, known)
    matrix = _constant_slopes(slopes)
    matrix = (matrix[::2, :] - matrix[1::2, :]).xreplace(values)
    if matrix.has(sp.zoo, sp.nan):
        raise ModelError("at these values the equations divide by zero.")
    unknowns = [x for x in dict.fromkeys(map(stem_of, slopes.variables)) if x not in model.inputs]
    if len(unknowns) != matrix.rows:
        raise _undetermined(model)

    def columns(names: Sequence[str]) -> sp.Matrix:
        powers = [
            [LAPLACE ** order_of(x) if stem_of(x) == name else 0 for name in names]
            for x in slopes.variables
        ]
        return matrix * sp.Matrix(len(powers), len(names), [*itertools.chain(*powers)])

    own, driven = exact_matrices(columns(unknowns), -columns(model.inputs), laplace=True)
    return unknowns, own, driven


def _constant_slopes(slopes: Slopes) -> sp.Matrix:
    program = slopes.program
    entries = [entry for row in slopes.rows for entry in row]
    levels = [switch.level for switch in switches(program, slopes.sides)]
    read = program.upstream([*entries, *levels])
    moving = [x for x in read if x == TIME or x in slopes.variables]
    if moving and not program.steps and not levels:
        # Terms such as (x + 1)**2 - x**2 cancel only when they are multiplied out.
        moving = [x for x in symbols_in(*map(sp.expand, entries)) if x in moving]
    if moving == [TIME]:
        cause = "its coefficients vary in time"
    elif moving:
        cause = f"it is not linear in {listed(x for x in moving if x != TIME)}"
    else:
        origin = dict.fromkeys(slopes.variables, sp.S.Zero)
        offsets = [x for x in map(sp.expand, slopes.residuals(origin)) if x != 0]
        if not offsets:
            return slopes.matrix({**origin, TIME: sp.S.Zero})
        cause = f"an equation has the term {offsets[0]}, which holds no signal"
    raise ModelError(
        f"the system has no transfer function: {cause}. "
        "Take system.linearize(...) about an operating point first."
    )


def _positions(outputs: Sequence[str], signals: Sequence[str]) -> list[int]:
    for name in outputs:
        if name not in signals:
            raise unknown_name(name, signals, "output")
    return [signals.index(name) for name in outputs]


def _undetermined(model: Model) -> ModelError:
    return ModelError(
        f"the equations do not determine {listed(model.signals)} from {listed(model.inputs)}. "
        "Look for an equation that is missing, or that follows from the others."
    )
