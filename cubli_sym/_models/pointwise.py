"""The exact values of a program's expressions at one point."""

from __future__ import annotations

from collections.abc import Callable, Collection, Mapping, Sequence

import sympy as sp

from cubli_sym._algebra.names import exact
from cubli_sym._algebra.rational import exact_matrices, solved
from cubli_sym._algebra.rational_roots import rounded
from cubli_sym._algebra.symbols import parts_of, symbol
from cubli_sym._numeric.evaluation import Evaluation
from cubli_sym._program.program import Program
from cubli_sym._program.steps import Let, Linear, Step

# Beyond this many parts an irrational number is rounded: a chain of steps doubles it each time.
_LONGEST_NUMBER = 24
_RESIDUE = 1e-40


def exact_values(values: Mapping[str, float]) -> dict[sp.Symbol, sp.Expr]:
    return {symbol(name): exact(value) for name, value in values.items()}


def at_point(
    program: Program,
    expressions: Sequence[sp.Expr],
    value_of: Callable[[sp.Symbol], sp.Expr],
    *,
    given: Collection[sp.Symbol] = (),
) -> list[sp.Expr]:
    """Substitute the explicit steps; `value_of` answers for `given` and every other symbol."""

    def explicit(step: Step | None) -> bool:
        return isinstance(step, Let | Linear) and step.defines[0] not in given

    needed = dict.fromkeys(program.upstream(expressions, through=explicit))
    known = {x: value_of(x) for x in needed if not explicit(program.definitions.get(x))}
    for step in program.steps:
        if explicit(step) and any(target in needed for target in step.defines):
            if isinstance(step, Let):
                known[step.target] = _shortened(step.expression.xreplace(known))
            elif isinstance(step, Linear):
                known.update(zip(step.targets, _solution(step, known), strict=True))
    return [expression.xreplace(known) for expression in expressions]


def constants(
    evaluation: Evaluation, program: Program, expressions: Sequence[sp.Expr]
) -> list[sp.Expr]:
    """Return constants of the evaluation, reading each parameter's value as a decimal."""
    evaluation.require_values(program, expressions)
    return at_point(
        program, expressions, lambda x: exact(evaluation.constant(x)), given=evaluation.values
    )


def _shortened(expression: sp.Expr) -> sp.Expr:
    if len(parts_of([expression])) <= _LONGEST_NUMBER:
        return expression
    if expression.is_number:
        return rounded(expression) if expression.is_finite else expression
    return sp.Add(*(number * rest for rest, number in _terms(expression).items()))


def _solution(step: Linear, known: Mapping[sp.Symbol, sp.Expr]) -> list[sp.Expr]:
    matrix = sp.Matrix(step.matrix).xreplace(known)
    spread = sp.eye(matrix.rows)
    if not matrix.is_square:
        weights = step.weights or (sp.S.One,) * matrix.cols
        spread = sp.diag(*(1 / weight.xreplace(known) for weight in weights)) * matrix.T
    answer = solved(*exact_matrices(matrix * spread, sp.Matrix(step.right).xreplace(known)))
    if answer is None:
        raise step.failure.error()
    return list(spread * answer.to_Matrix())


def without_long_numbers(expression: sp.Expr) -> sp.Expr:
    """Cut what `at_point` rounded down to double precision, and its residues down to zero."""
    if all(number.q < 1 / _RESIDUE for number in expression.atoms(sp.Rational)):
        return expression
    terms = _terms(expression).items()
    return sp.Add(
        *(exact(float(number)) * rest for rest, number in terms if abs(number) > _RESIDUE)
    )


def _terms(expression: sp.Expr) -> dict[sp.Expr, sp.Expr]:
    """Return the number that multiplies each product of symbols."""
    terms: dict[sp.Expr, sp.Expr] = {}
    for term in sp.Add.make_args(sp.expand(expression, power_base=False, power_exp=False)):
        number, rest = term.as_independent(*term.free_symbols, as_Add=False)
        terms[rest] = terms.get(rest, sp.S.Zero) + rounded(number)
    return terms
