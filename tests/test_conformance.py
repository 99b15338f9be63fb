"""Every kind of system goes through the same calls, with no special case."""

import pickle

import mpmath as mp
import numpy as np
import pytest
import sympy as sp

import cubli_sym as cs
from cubli_sym import ansatz
from cubli_sym import multibody as mb


def lift():
    plant = cs.System("phi'' = alpha*sin(phi) - f", inputs=["f"], values={"alpha": 71.604})
    motion = cs.Trajectory({"phi": ansatz.hermite("-pi/4", 0)}, duration=0.5)
    return plant.invert(motion), "f", "alpha"


def vehicle():
    equations = ["q' = a11*q + a12*theta + b1*delta", "theta' = q", "z' = -u0*theta"]
    values = {"a11": -0.7, "a12": -0.3, "b1": 0.035, "u0": 1.832}
    plant = cs.System(equations, inputs=["delta"], values=values)
    return plant.invert(cs.Trajectory({"theta": "(1 - cos(t))/20"}, duration=20)), "delta", "a11"


def transfer_function():
    plant = cs.System.from_transfer_function(
        "K/(s^2 + b*s + 1)", inputs=["u"], outputs=["y"], values={"K": 10, "b": 0.4}
    )
    return plant.invert(cs.Trajectory({"y": "t^2*exp(-t)"}, duration=4)), "u", "b"


def arm():
    shoulder = mb.Joint.revolute("q1", "base", axis=(0, 1, 0))
    elbow = mb.Joint.revolute("q2", "upper", axis=(0, 1, 0), at=("l", 0, 0))
    bodies = [
        mb.Body("upper", [shoulder], mass=2, com=(0.2, 0, 0), inertia=0.03),
        mb.Body("lower", [elbow], mass="m", com=(0.15, 0, 0), inertia=0.01),
    ]
    plant = mb.Mechanism(bodies, values={"l": 0.4, "m": 1.1}).system()
    motion = cs.Trajectory({"q1": ansatz.hermite(0, 1), "q2": "sin(2*t)"}, duration=1.5)
    return plant.invert(motion), "q1.effort", "l"


@pytest.fixture(scope="module", params=[lift, vehicle, transfer_function, arm])
def case(request):
    return request.param()


def times_of(solution):
    return np.linspace(0, solution.duration, 7)


def test_the_input_reproduces_the_motion(case):
    assert case[0].check().max_error < 1e-8


def test_the_input_fails_on_another_plant(case):
    solution, _, parameter = case
    other = solution.system.with_values({parameter: 1.05 * solution.value(parameter)})
    output = solution.signals[0]
    wanted = solution.sample(50)[output]
    assert np.abs(other.simulate(solution).sample(50)[output] - wanted).max() > 1e-4
    same = solution.system.simulate(solution).sample(50)[output]
    np.testing.assert_allclose(same, wanted, atol=1e-7)


def test_the_sensitivity_is_the_limit_of_differences(case):
    solution, _, parameter = case
    times, middle, shift = times_of(solution), solution.value(parameter), 1e-5
    above, below = (
        solution.with_values({parameter: middle + x}).sample(times).array for x in (shift, -shift)
    )
    exact = solution.sensitivity(parameter).sample(times).array
    np.testing.assert_allclose(exact, (above - below) / (2 * shift), rtol=1e-6, atol=1e-7)


def test_the_kernel_agrees_with_mpmath_on_the_formula(case):
    solution, name, _ = case
    formula = solution.expr(name)
    formula = formula.subs({x: solution.value(x) for x in formula.free_symbols - {cs.t}})
    reference = sp.lambdify(cs.t, formula, "mpmath")
    with mp.workdps(30):
        expected = [float(reference(mp.mpf(time))) for time in times_of(solution)]
    computed = solution.compile([name])(times_of(solution))
    np.testing.assert_allclose(computed[:, 0], expected, rtol=1e-12, atol=1e-12)


def test_it_typesets_and_lists_its_steps(case):
    solution, name, _ = case
    assert solution.latex([name]).startswith("\\begin{align*}")
    assert "\\begin{aligned}" in solution._repr_latex_()
    assert "\\begin{aligned}" in solution.system._repr_latex_()
    assert sp.Function(name)(cs.t) in [step.lhs for step in solution.steps()]


def test_it_survives_pickling(case):
    solution = case[0]
    copy = pickle.loads(pickle.dumps(solution))
    assert np.array_equal(copy.sample(5).array, solution.sample(5).array)
    assert copy.system.parameters == solution.system.parameters
