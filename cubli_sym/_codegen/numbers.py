"""The nearest double to an expression without symbols."""

from __future__ import annotations

import functools
import math

import sympy as sp

from cubli_sym._errors import InputError, NumericalError

_DIGITS = (20, 40, 80, 160, 320, 640, 1280)


def nearest_double(number: sp.Expr) -> float:
    if number.is_Rational:
        try:
            return number.p / number.q
        except OverflowError:
            return math.inf if number.p > 0 else -math.inf
    if number is sp.zoo:
        return math.nan
    return float(number) if number.is_Number else _settled(number)


@functools.lru_cache(maxsize=4096)
def _settled(number: sp.Expr) -> float:
    """Raise the precision until two results agree: SymPy does not notice every cancellation."""
    previous = None
    for digits in _DIGITS:
        real, imaginary = _evaluated(number, digits)
        if real is sp.nan:
            return math.nan
        current = complex(float(real), float(imaginary))
        if current == previous or (previous and abs(current - previous) < 2**-52 * abs(current)):
            if abs(current.imag) > 2**-60 * abs(current.real):
                raise InputError(
                    f"{number} is not a real number. Kernels are real: write the formula with "
                    "real functions, or compile its real and imaginary parts."
                )
            return current.real
        previous = current
    raise NumericalError(f"the value of {number} does not settle. Give it as a number.")


def _evaluated(number: sp.Expr, digits: int) -> tuple[sp.Expr, sp.Expr]:
    try:
        value = number.evalf(digits, maxn=4 * digits)
        parts = (sp.nan, sp.nan) if value is sp.zoo else value.as_real_imag()
    except (ValueError, ArithmeticError) as error:
        raise NumericalError(f"{number} has no value: {error}") from error
    if not all(part.is_Number for part in parts):
        raise InputError(f"{number} has no numerical value. Write it with known functions.")
    return parts
