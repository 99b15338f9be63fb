"""The closed-form solution of x' = A x + b(t), where A's eigenvalues have short formulas."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import sympy as sp

from cubli_sym._algebra.isolate import affine_parts
from cubli_sym._algebra.symbols import TIME

MOST_STATES = 4


def linear_response(
    states: Sequence[sp.Symbol],
    rates: Sequence[sp.Expr],
    starts: Sequence[sp.Expr],
    integral: Callable[[sp.Expr], sp.Expr],
) -> list[sp.Expr] | None:
    """Return each state as a formula in time, or None. `integral` runs from 0 to the time."""
    parts = [part for rate in rates if (part := affine_parts(rate, states))]
    matrix = sp.Matrix([slopes for slopes, _ in parts])
    if len(parts) < len(rates) or matrix.has(TIME) or not _has_short_eigenvalues(matrix):
        return None
    now = sp.Dummy(real=True)
    transition = (
        (matrix * now).exp().applyfunc(sp.expand)
        if len(states) > 1
        else sp.Matrix([sp.exp(matrix[0] * now)])
    )
    if transition.has(sp.I, sp.re, sp.im):
        return None
    pushed = transition.subs(now, -TIME) * sp.Matrix([rest for _, rest in parts])
    gathered = [start + integral(push) for start, push in zip(starts, pushed, strict=True)]
    rows = transition.subs(now, TIME).tolist()
    return [sp.Add(*map(_product, row, gathered)) for row in rows]


def _has_short_eigenvalues(matrix: sp.Matrix) -> bool:
    """A quadratic in symbols will not do, since its roots may or may not be real."""
    if matrix.rows == 1:
        return True
    if matrix.has(sp.Function):
        return False
    variable = sp.Dummy()
    _, factors = sp.factor_list(
        sp.together(matrix.charpoly(variable).as_expr(variable)).as_numer_denom()[0]
    )
    most = [(2 if factor.free_symbols == {variable} else 1, factor) for factor, _ in factors]
    return all(sp.degree(factor, variable) <= degree for degree, factor in most)


def _product(decay: sp.Expr, gathered: sp.Expr) -> sp.Expr:
    """Multiply term by term, so that exp(-a t) exp(a t) never has to overflow."""
    terms = sp.Add.make_args(sp.expand_mul(decay * gathered, deep=False))
    return sp.Add(*(sp.powsimp(term, deep=False, combine="exp") for term in terms))
