"""Polynomials times products of exp, sinh, cosh, sin and cos of linear arguments."""

from __future__ import annotations

from collections import defaultdict
from typing import NamedTuple

import sympy as sp
from sympy.polys.rings import PolyElement

from cubli_sym._algebra.integrals.budget import TooMuchWorkError
from cubli_sym._algebra.integrals.conditions import nonzero, positive
from cubli_sym._algebra.integrals.polynomial import polynomial_integral
from cubli_sym._algebra.integrals.rings import Polynomials, compact, value_at
from cubli_sym._algebra.integrals.span import Span
from cubli_sym._algebra.integrals.unevaluated import divergence

_MOST_WAVES = 400
_MOST_DEGREE = 120


class Wave(NamedTuple):
    """``exp(growth)`` times the cosine or the sine of `angle`. Both are linear in x."""

    growth: sp.Expr
    angle: sp.Expr
    is_sine: bool


Waves = dict[Wave, sp.Expr]
_ONE = Wave(sp.S.Zero, sp.S.Zero, False)


def is_exponential(kernel: sp.Expr, span: Span) -> bool:
    return all(_factor_waves(x, span) is not None for x, _ in _whole_powers(kernel))


def exponential_integral(terms: dict[sp.Expr, sp.Expr], span: Span) -> sp.Expr:
    """Integrate a sum, given as a polynomial for each kernel that `is_exponential`."""
    gathered: dict[tuple[sp.Expr, sp.Expr], list[sp.Expr]] = defaultdict(lambda: [sp.S.Zero] * 2)
    for kernel, polynomial in terms.items():
        waves = {_ONE: sp.S.One}
        for factor, count in _whole_powers(kernel):
            for _ in range(count):
                waves = _product(waves, _factor_waves(factor, span) or {})
        for wave, weight in waves.items():
            gathered[wave.growth, wave.angle][wave.is_sine] += weight * polynomial
    return sp.Add(*(wave_integral(*key, *weights, span) for key, weights in gathered.items()))


def _whole_powers(kernel: sp.Expr) -> list[tuple[sp.Expr, int]]:
    return [
        (x.base, int(x.exp)) if x.is_Pow and x.exp.is_Integer and x.exp > 0 else (x, 1)
        for x in sp.Mul.make_args(kernel)
    ]


def _factor_waves(factor: sp.Expr, span: Span) -> Waves | None:
    if factor == 1:
        return {_ONE: sp.S.One}
    if factor.is_Pow and factor.base.is_positive and not factor.base.has(span.x):
        kind, argument = sp.exp, factor.exp * sp.log(factor.base)
    elif isinstance(factor, sp.exp | sp.sin | sp.cos | sp.sinh | sp.cosh):
        kind, argument = factor.func, factor.args[0]
    else:
        return None
    if (line := span.line(argument)) is None:
        return None
    argument = line[0] + sp.Add(*(term * span.x for term in sp.Add.make_args(line[1])))
    if kind in (sp.sin, sp.cos):
        return _product({Wave(sp.S.Zero, argument, kind is sp.sin): sp.S.One}, {_ONE: sp.S.One})
    rising, falling = _ONE._replace(growth=argument), _ONE._replace(growth=-argument)
    if kind is sp.exp:
        return {rising: sp.S.One}
    return _product({rising: sp.S.Half}, {_ONE: sp.S.One}) | {
        falling: sp.S.Half if kind is sp.cosh else -sp.S.Half
    }


def _product(left: Waves, right: Waves) -> Waves:
    """Multiply by the product-to-sum rules."""
    result: Waves = defaultdict(int)
    for a, left_weight in left.items():
        for b, right_weight in right.items():
            is_sine = a.is_sine != b.is_sine
            of_sum = -1 if a.is_sine and b.is_sine else 1
            of_difference = -1 if b.is_sine and not a.is_sine else 1
            for angle, sign in ((a.angle + b.angle, of_sum), (a.angle - b.angle, of_difference)):
                if angle.could_extract_minus_sign():
                    angle, sign = -angle, -sign if is_sine else sign
                wave = Wave(a.growth + b.growth, angle, is_sine)
                result[wave] += sign * left_weight * right_weight / 2
    if len(result) > _MOST_WAVES:
        raise TooMuchWorkError
    return {
        x: weight for x, weight in result.items() if weight and not (x.is_sine and x.angle == 0)
    }


def wave_integral(
    growth: sp.Expr, angle: sp.Expr, of_cosine: sp.Expr, of_sine: sp.Expr, span: Span
) -> sp.Expr:
    """Integrate ``exp(growth)*(of_cosine*cos(angle) + of_sine*sin(angle))``, polynomials both."""
    integrand = sp.exp(growth) * (of_cosine * sp.cos(angle) + of_sine * sp.sin(angle))
    if sp.expand(of_cosine) == 0 == sp.expand(of_sine) if not span.is_finite else integrand == 0:
        return sp.S.Zero
    rate, frequency = (compact(x.diff(span.x)) for x in (growth, angle))

    def primitive(end: sp.Expr) -> sp.Expr:
        cosine, sine = _amplitudes(of_cosine, of_sine, rate, frequency, span.x, end)
        size, phase = (sp.expand_mul(x.xreplace({span.x: end})) for x in (growth, angle))
        return sp.exp(size) * (cosine * sp.cos(phase) + sine * sp.sin(phase))

    ends = ((1, span.high), (-1, span.low))
    if not span.is_finite:
        far = [end for _, end in ends if end.is_infinite]
        growing = [end for end in far if positive(-rate * sp.sign(end)) is sp.false]
        if growing:
            return sp.nan if frequency != 0 else divergence(integrand, span, growing)
        decays = sp.And(*(positive(-rate * sp.sign(end)) for end in far))
        near = sp.Add(*(sign * primitive(end) for sign, end in ends if end not in far))
        return sp.Piecewise((near, decays))
    moves = nonzero(rate) | nonzero(frequency)
    branches = []
    if moves is not sp.false:
        branches.append((sp.Add(*(sign * primitive(end) for sign, end in ends)), moves))
    if moves is not sp.true:
        size, phase = (x.xreplace({span.x: sp.S.Zero}) for x in (growth, angle))
        still = sp.exp(size) * (of_cosine * sp.cos(phase) + of_sine * sp.sin(phase))
        if (value := polynomial_integral(still, span.x, span.low, span.high)) is None:
            raise TooMuchWorkError
        branches.append((value, sp.true))
    return sp.Piecewise(*branches)


def _amplitudes(
    of_cosine: sp.Expr,
    of_sine: sp.Expr,
    rate: sp.Expr,
    frequency: sp.Expr,
    x: sp.Symbol,
    at: sp.Expr,
) -> tuple[sp.Expr, sp.Expr]:
    """Integrate by parts until the polynomials are gone; return what multiplies cos and sin."""
    polynomials = Polynomials([x], of_cosine, of_sine, at)
    pair: list[PolyElement] = [polynomials.element(p) for p in (of_cosine, of_sine)]
    if max(p.degree(0) for p in pair) > _MOST_DEGREE:
        raise TooMuchWorkError
    point = polynomials.element(at)
    cosine = sine = sp.S.Zero
    order = 0
    while any(pair):
        order += 1
        c, s = (polynomials.formula(value_at(polynomials.coefficients(p), point)) for p in pair)
        if c != 0 or s != 0:
            real, imaginary = _inverse_power(rate, frequency, order)
            c, s = compact(c), compact(s)
            cosine, sine = cosine + c * real + s * imaginary, sine + s * real - c * imaginary
        pair = [-p.diff(0) for p in pair]
    return cosine, sine


def _inverse_power(rate: sp.Expr, frequency: sp.Expr, order: int) -> tuple[sp.Expr, sp.Expr]:
    """Return the real and imaginary parts of ``(rate + i*frequency)**-order``."""
    terms = [
        (-1) ** ((k + 1) // 2) * sp.binomial(order, k) * rate ** (order - k) * frequency**k
        for k in range(order + 1)
    ]
    size = (rate**2 + frequency**2) ** order
    return sp.Add(*terms[::2]) / size, sp.Add(*terms[1::2]) / size
