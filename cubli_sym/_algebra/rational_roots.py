"""Roots of polynomials in s: as formulas, and to as many digits as a verdict on stability needs."""

from __future__ import annotations

import mpmath
import sympy as sp

from cubli_sym._algebra.symbols import LAPLACE, symbols_in
from cubli_sym._errors import NoClosedFormError, NumericalError, listed

DIGITS = 60
_SHOWN = 30


def rounded(number: sp.Expr, digits: int = DIGITS) -> sp.Rational:
    """Return a real number itself if it is rational, else a rational that shares its digits."""
    return number if number.is_Rational else sp.Rational(str(number.evalf(digits, chop=False)))


def precise_roots(polynomial: sp.Poly) -> list[complex]:
    """Return the roots of a polynomial over the rationals, with multiplicity.

    A root on an axis lies exactly on it, and one beside it stays on its own side.
    """
    roots: list[complex] = []
    for factor, power in polynomial.sqf_list()[1]:
        roots += [complex(*root) for root in _simple_roots(factor.all_coeffs())] * power
    return sorted(roots, key=lambda root: (root.real, root.imag))


def _simple_roots(coefficients: list[sp.Rational]) -> list[tuple[mpmath.mpf, mpmath.mpf]]:
    if coefficients[-1] == 0:
        return [(mpmath.mp.zero, mpmath.mp.zero), *_simple_roots(coefficients[:-1])]
    degree = len(coefficients) - 1
    if degree == 0:
        return []
    with mpmath.workdps(2 * DIGITS):
        numbers = [mpmath.mpf(c.p) / c.q for c in coefficients]
        radius = abs(numbers[-1] / numbers[0]) ** (mpmath.mpf(1) / degree)
        scaled = [c / radius**power for power, c in enumerate(numbers)]
    try:
        with mpmath.workdps(DIGITS):
            found = mpmath.polyroots(scaled, maxsteps=2000, cleanup=False, extraprec=4 * DIGITS)
            return [_snapped(root * radius) for root in found]
    except mpmath.libmp.NoConvergence:
        raise NumericalError(
            f"the roots of a polynomial of degree {degree} did not converge. Reduce the model."
        ) from None


def _snapped(root: mpmath.mpc) -> tuple[mpmath.mpf, mpmath.mpf]:
    noise = abs(root) * 10.0 ** (10 - DIGITS)
    return mpmath.chop(root.real, noise), mpmath.chop(root.imag, noise)


def exact_roots(polynomial: sp.Expr) -> list[sp.Expr]:
    """Return the roots with multiplicity; numbers come in order of real, then imaginary part.

    Those of an irreducible factor in numbers, of degree 3 or more, are given to 30 digits.
    """
    parameters = [x for x in symbols_in(polynomial) if x != LAPLACE]
    roots: list[sp.Expr] = []
    for factor, power in sp.factor_list(polynomial, extension=not parameters or None)[1]:
        if factor.has(LAPLACE):
            roots += _roots_of_factor(sp.Poly(factor, LAPLACE)) * power
    if parameters:
        return sorted(roots, key=sp.default_sort_key)
    return sorted(roots, key=lambda root: (complex(root).real, complex(root).imag))


def _roots_of_factor(factor: sp.Poly) -> list[sp.Expr]:
    parameters = [x for x in symbols_in(factor.as_expr()) if x != LAPLACE]
    if factor.degree() > 2 and not parameters:
        # SymPy's CRootOf takes half a minute to give the numbers of an equation of degree 10.
        roots = _simple_roots([*map(rounded, factor.all_coeffs())])
        return [sp.Float(a, _SHOWN) + sp.I * sp.Float(b, _SHOWN) for a, b in roots]
    formulas = sp.roots(factor, multiple=True, cubics=False, quartics=False)
    if len(formulas) < factor.degree():
        raise NoClosedFormError(
            f"the roots of a factor of degree {factor.degree()} have no readable formula. "
            f"Give values to {listed(parameters)}."
        )
    return formulas


def written(root: complex) -> str:
    """Return a root for a message, together with its conjugate."""
    return f"{root.real:.6g}" + (f" ± {abs(root.imag):.6g}j" if root.imag else "")
