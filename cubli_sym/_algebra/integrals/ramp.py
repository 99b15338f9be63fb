"""A polynomial over a power of one linear factor, as in the Gram entries of a ramp."""

from __future__ import annotations

import functools
import math
from typing import Any

import mpmath
import sympy as sp
from mpmath import mpf
from sympy.polys.rings import PolyElement

from cubli_sym._algebra.integrals.budget import TooMuchWorkError
from cubli_sym._algebra.integrals.rings import Polynomials, compact, power, product, value_at
from cubli_sym._algebra.real_function import RealFunction

_MOST_DEGREE = 200
_RULE_REACH = 16
_RULE_NODES = 44


def logarithmic_form(
    numerator: sp.Expr, start: sp.Expr, slope: sp.Expr, order: int, x: sp.Symbol
) -> sp.Expr:
    """Integrate ``numerator/(start + slope*x)**order`` over [0, 1], by substituting the factor."""
    polynomials = Polynomials([x], numerator, start, slope)
    first, rise = polynomials.element(start), polynomials.element(slope)
    weights = in_powers_of_line(polynomials, numerator, first, rise)
    last, depth = first + rise, order - 1
    # Everything is multiplied by (first*last)**depth, which clears the negative powers.
    plain = [
        weight.quo_ground(sp.QQ(j - depth)) if j != depth else weight * 0
        for j, weight in enumerate(weights)
    ]
    rational = product(value_at(plain, last), power(first, depth))
    rational -= product(value_at(plain, first), power(last, depth))
    of_log = weights[depth] if depth < len(weights) else rise * 0
    below = [(rise, len(weights)), (first, depth), (last, depth)]
    ratio = compact(polynomials.formula(last) / start) if first.is_ground else None
    logarithm = sp.log(polynomials.formula(last) / start if ratio is None else ratio)
    return _quotient(polynomials, rational, below) + logarithm * _quotient(
        polynomials, of_log, [(rise, len(weights)), (first, 0), (last, 0)]
    )


def in_powers_of_line(
    polynomials: Polynomials, numerator: sp.Expr, start: PolyElement, slope: PolyElement
) -> list[PolyElement]:
    """Return the coefficients of ``slope**degree * numerator`` in ``start + slope*x``."""
    coefficients = polynomials.coefficients(numerator)
    degree = len(coefficients) - 1
    if degree > _MOST_DEGREE:
        raise TooMuchWorkError
    scaled = [product(c, power(slope, degree - k)) for k, c in enumerate(coefficients)]
    return polynomials.coefficients(value_at(scaled, polynomials.ring.gens[0] - start))


def _quotient(
    polynomials: Polynomials, above: PolyElement, below: list[tuple[PolyElement, int]]
) -> sp.Expr:
    """Divide by powers of a few factors, taking those same factors out of the numerator."""
    if not above:
        return sp.S.Zero
    factors = []
    for factor, count in below:
        if factor.is_ground:
            above = above.quo_ground(factor.LC**count)
            continue
        while not (division := above.div(factor))[1]:
            above, count = division[0], count - 1
        factors.append(polynomials.formula(factor) ** -count)
    content, above = above.primitive()
    return sp.Mul(sp.QQ.to_sympy(content), *factors, polynomials.formula(above))


def hypergeometric_form(numerator: sp.Expr, z: sp.Expr, order: sp.Expr, x: sp.Symbol) -> sp.Expr:
    """Integrate ``numerator/(1 + z*x)**order`` over [0, 1], with nothing that cancels at z = 0."""
    polynomials = Polynomials([x], numerator)
    rest, falling, b = polynomials.element(numerator), 1 - polynomials.ring.gens[0], 0
    while rest and not (division := rest.div(falling))[1]:
        rest, b = division[0], b + 1
    return sp.Add(
        *(
            compact(polynomials.formula(weight))
            * sp.Rational(1, (a + b + 1) * math.comb(a + b, a))
            * hyp2f1(order, a + 1, a + b + 2, -z)
            for a, weight in enumerate(polynomials.coefficients(rest))
            if weight
        )
    )


class hyp2f1(RealFunction):
    """Gauss's function 2F1(a, b; c; z), for whole numbers c > b > 0 and z < 1.

    Unlike `sympy.hyper`, it can be compiled, and passed to `sympy.lambdify` with arrays.
    """

    nargs = 4

    @classmethod
    def eval(cls, a: sp.Expr, b: sp.Expr, c: sp.Expr, z: sp.Expr) -> sp.Expr | None:
        return sp.S.One if z.is_zero or a.is_zero else None

    @classmethod
    def _value(cls, *arguments: mpf) -> mpf:
        return mpmath.hyp2f1(*arguments) if arguments[-1] < 1 else mpmath.nan

    def fdiff(self, argindex: int = 4) -> sp.Expr:
        a, b, c, z = self.args
        if argindex != 4:
            raise sp.core.function.ArgumentIndexError(self, argindex)
        return a * b / c * hyp2f1(a + 1, b + 1, c + 1, z)

    def _eval_expand_func(self, **hints: Any) -> sp.Expr:
        a, b, c, z = self.args
        return _elementary(int(a), int(b), int(c))(1 - z) if a.is_Integer and a > 0 else self

    def in_float64(self) -> sp.Expr:
        """Return an elementary formula that is right to rounding, for the code generator."""
        from scipy.special import roots_sh_jacobi

        a, b, c, z = self.args
        nodes, weights = roots_sh_jacobi(_RULE_NODES + int(a) // 2, int(c) - 1, int(b))
        pairs = zip(nodes.tolist(), (weights / weights.sum()).tolist(), strict=True)
        rule = sp.Add(*(sp.Rational(w) / (1 - z * sp.Rational(x)) ** a for x, w in pairs))
        near = (z < 1 - sp.Rational(1, _RULE_REACH)) & (z > 1 - _RULE_REACH)
        last = sp.Dummy()
        far = _elementary(int(a), int(b), int(c))(last).xreplace({last: 1 - z})
        return sp.Piecewise((rule, near), (far, True))

    def _latex(self, printer: Any, exp: str | None = None) -> str:
        a, b, c, z = map(printer._print, self.args)
        call = rf"{{}}_{{2}}F_{{1}}\left({a}, {b}; {c}; {z}\right)"
        return call if exp is None else f"{call}^{{{exp}}}"


@functools.lru_cache(maxsize=256)
def _elementary(a: int, b: int, c: int) -> sp.Lambda:
    """Return 2F1(a, b; c; z) as a function of 1 - z, by Euler's integral."""
    x, last = sp.Dummy(), sp.Dummy()
    weight = (c - 1) * math.comb(c - 2, b - 1) * x ** (b - 1) * (1 - x) ** (c - b - 1)
    return sp.Lambda(last, logarithmic_form(weight, sp.S.One, last - 1, a, x))
