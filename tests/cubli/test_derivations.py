"""What the derivations show beyond the numbers of `test_paper.py`."""

import pytest
import sympy as sp
from pytest import approx

from derivations import cubli_1_theorems, cubli_2_splines, cubli_3_artefacts
from derivations.report import Report

alpha, beta, omega, tau = sp.symbols("alpha beta omega tau")


def derived(module):
    report = Report()
    module.derive(report)
    return report


def test_the_theorems_hold_symbolically():
    report = derived(cubli_1_theorems)
    formulas = report.formulas
    assert formulas["Theorem 1, what is left of the ODE"] == 0
    assert report.numbers["distance from the paper's arcsine form (4)"] < 1e-14
    m = sp.sin(sp.pi / 16) ** 2
    mean = -sp.sin(sp.pi / 8) * (2 * sp.elliptic_e(m) / sp.elliptic_k(m) - 1)
    duration = formulas["Theorem 1, tau"]
    assert not duration.has(sp.Integral, sp.Sum)
    assert float(duration * alpha * beta * mean / omega) == approx(-1, rel=1e-14)
    assert formulas["Theorem 2, tau"] == -omega / (alpha * beta * sp.Symbol("I"))
    assert formulas["its gap to alpha cos(phi0) delta - delta''"] == 0


def test_the_eigen_analysis_gives_the_most_dramatic_choice():
    report = derived(cubli_2_splines)
    formulas, numbers = report.formulas, report.numbers
    assert (formulas["small eigenvalue"], formulas["large eigenvalue"]) == (tau / 55440, tau / 5040)
    assert formulas["small eigenvector"] == sp.Matrix([-1, 1]) / sp.sqrt(2)
    assert formulas["large eigenvector"] == sp.Matrix([1, 1]) / sp.sqrt(2)
    assert numbers["b20 at distance 0.005"] == approx(2.605458815058, rel=1e-11)
    assert numbers["b20 at distance 0.01"] == approx(1.428173802837, rel=1e-11)
    assert numbers["distance reached for 0.01"] == approx(0.01, rel=1e-11)
    assert numbers["distance at degree 11"] < numbers["distance at degree 9"] / 10
    assert numbers["distance of the warped cubic"] < numbers["distance at degree 3"] / 5


@pytest.fixture(scope="module")
def artefacts():
    return derived(cubli_3_artefacts)


def test_the_swings_are_rational(artefacts):
    names = ("swing_out b20", "swing_out b21", "swing_in b20", "swing_in b21")
    assert [143 * artefacts.formulas[name] for name in names] == [464, -240, 180, -348]


def test_the_misprints_are_explained(artefacts):
    numbers = artefacts.numbers
    assert [numbers["ramp a1/a0"], numbers["ramp a2/a0"]] == approx([0.0599, 0.0261], abs=5e-5)
    assert numbers["ramp norm with the ratios as coefficients"] == approx(0.00248, abs=5e-6)
    weights = [numbers[f"that blend's {name}"] for name in ("c3", "c13", "c23")]
    assert weights == approx([1.0305, -0.0897, 0.0592], abs=1e-3)
    assert numbers["that blend's norm"] == approx(0.0024, abs=5e-5)
    assert abs(numbers["ramp I at tau = 1"] - numbers["ramp I at tau = 0.5"]) > 1e-4
