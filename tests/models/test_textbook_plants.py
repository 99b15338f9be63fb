"""Plants from textbooks, each of which needs something of the algebra that the cubli does not."""

import numpy as np
import pytest
import sympy as sp

import cubli_sym as cs
from cubli_sym import ansatz

TANKS = ["h1' = q - c*sqrt(h1 - h2)", "h2' = c*sqrt(h1 - h2) - c*sqrt(h2)"]


def test_a_square_root_is_undone_by_a_formula():
    tanks = cs.System(TANKS, inputs=["q"], values={"c": 0.5})
    filled = tanks.invert(cs.Trajectory({"h2": "(1 + t)^2"}, duration=3))
    # The flow between the tanks is 2.5 (1 + t), so h1 = 26 (1 + t)^2.
    assert filled.expr("q").subs({cs.t: 1, sp.Symbol("c"): sp.S.Half}) == 109
    assert filled.sample([1.0])["q"][0] == pytest.approx(109, rel=1e-14)


def test_an_even_power_takes_its_positive_root_unless_seeded():
    rotor = cs.System("z'' = w^2 - 9", inputs=["w"])
    climb = cs.Trajectory({"z": "8*t^2"}, duration=1)
    assert rotor.invert(climb).expr("w") == 5
    assert rotor.invert(climb, initial={"w": -1}).sample([0.5])["w"][0] == pytest.approx(-5)


@pytest.mark.parametrize("effect", ["sqrt(u)", "u^2", "u^1.5", "1 + sin(u)"])
def test_an_input_with_no_real_value_is_refused_before_any_sampling(effect):
    plant = cs.System(f"x' = {effect}", inputs=["u"])
    # The rate is negative between 2 pi/3 and 4 pi/3 only.
    with pytest.raises(cs.InversionError, match=r"no real solution for u at t = 2\.09"):
        plant.invert(cs.Trajectory({"x": "t/2 + sin(t)"}, duration=6))


def test_unstable_internal_dynamics_are_named_even_if_they_blow_up():
    boost = cs.System(["i'/1000 = 12 - d*v", "v'/10000 = d*i - v/10"], inputs=["d"])
    rise = cs.Trajectory({"v": "16 + 200*t^2"}, duration=0.1)
    # At rest, the zero of a boost converter is at E^2 R/(L v^2).
    with pytest.raises(cs.InversionError, match="zero at s = 5625"):
        boost.invert(rise, initial={"i": 16**2 / 120})


@pytest.mark.parametrize(
    ("effect", "rate", "expected"),
    [
        ("u + sqrt(u - 500)", 610, 600),
        ("u/1e5 + log(u - 1e5)", 2 + np.log(1e5), 2e5),
        ("1e-12*exp((u - 3)/0.025) + 1e-9*u", 1e-12 * np.exp(20) + 3.5e-9, 3.5),
    ],
)
@pytest.mark.parametrize("motion", ["k*t", "k*t + (t - 0.5)^2*k/100"], ids=["steady", "moving"])
def test_a_root_is_found_far_from_the_default_guess(effect, rate, expected, motion):
    plant = cs.System(f"x' = {effect}", inputs=["u"])
    found = plant.invert(cs.Trajectory({"x": motion}, duration=1, values={"k": rate}))
    assert found.sample([0.5])["u"][0] == pytest.approx(expected, rel=1e-12)


def test_a_long_chain_of_tanks_is_not_taken_for_singular():
    flows = ["q", *(f"sqrt(h{i} - h{i + 1})" for i in range(4)), "sqrt(h4)"]
    tanks = cs.System([f"h{i}' = {flows[i]} - {flows[i + 1]}" for i in range(5)], inputs=["q"])
    steady = tanks.invert(cs.Trajectory({"h4": 4}, duration=1)).sample([0.5])
    assert (steady["q"][0], steady["h0"][0]) == pytest.approx((2, 20))


@pytest.mark.parametrize("travel", [0, "t^3"])
def test_an_angle_that_is_found_numerically_gains_no_whole_turns(travel):
    load = ["10*x'' = -T*sin(a)", "10*z'' = 98.1 - T*cos(a)", "x = R*sin(a) + D", "z = R*cos(a)"]
    crane = cs.System(load, inputs=["D", "R"], signals=["T", "a"])
    hanging = crane.invert(cs.Trajectory({"x": travel, "z": 4}, duration=1)).sample([0.0])
    assert (hanging["a"][0], hanging["T"][0]) == pytest.approx((0, 98.1))


@pytest.mark.parametrize("effect", ["exp(exp(u)) + u^2", "u^u + cosh(u)", "2 + sin(exp(u)) + u^2"])
def test_the_search_for_a_root_that_is_not_there_ends(effect):
    plant = cs.System(f"x' = {effect}", inputs=["u"])
    with pytest.raises(cs.InversionError, match="no solution for u"):
        plant.invert(cs.Trajectory({"x": 0}, duration=1)).sample(2)


@pytest.mark.parametrize(
    "effect",
    [
        "u + 1000*sign(u) + 1",
        "u/1000 + sqrt(1e6*u - 2) + 1",
        "1e6*sqrt(0.3*u + 1) - u/1000",
        "u^2 + 1000*abs(log(1e6*u)) + 3",
    ],
)
def test_a_jump_a_kink_or_an_edge_is_not_taken_for_a_root(effect):
    plant = cs.System(f"x' = {effect}", inputs=["u"])
    with pytest.raises(cs.InversionError, match="no solution for u"):
        plant.invert(cs.Trajectory({"x": 0}, duration=1)).sample(2)
    with pytest.raises(cs.InversionError, match="no solution for u"):
        plant.inverse_model(["x"]).compile(["u"])(0, [0, 0])


def test_a_differential_drive_may_head_in_any_direction():
    wheels = ["x' = (l + r)/2*cos(h)", "y' = (l + r)/2*sin(h)", "h' = r - l"]
    circle = cs.Trajectory({"x": "sin(t)", "y": "1 - cos(t)"}, duration=7)
    robot = cs.System(wheels, inputs=["l", "r"])
    straight = robot.invert(cs.Trajectory({"x": "2*t", "y": 0}, duration=1)).sample(3)
    np.testing.assert_allclose(straight["l"], 2, rtol=1e-14)
    for northwards in ("t", "t + t^2"):
        aside = robot.invert(cs.Trajectory({"x": 0, "y": northwards}, duration=1)).sample([0.0])
        assert np.abs([aside["h"][0], aside["l"][0]]) == pytest.approx([np.pi / 2, 1], rel=1e-13)
    driven = robot.invert(circle).sample(15)
    np.testing.assert_allclose(driven["h"], driven.time, atol=1e-12)
    np.testing.assert_allclose(driven["r"], 1.5, rtol=1e-12)


@pytest.mark.parametrize("eastwards", [1e-9, 1e-4, 0.1])
def test_a_kernel_finds_a_heading_from_a_guess_at_right_angles_to_it(eastwards):
    wheels = ["x' = (l + r)/2*cos(h)", "y' = (l + r)/2*sin(h)", "h' = r - l"]
    kernel = cs.System(wheels, inputs=["l", "r"]).inverse_model(["x", "y"]).compile(["h", "l"])
    expected = np.arctan2(1, eastwards), np.hypot(1, eastwards)
    assert kernel(0, [0, 0, eastwards, 1, 0, 0]) == pytest.approx(expected, rel=1e-13)


def test_a_shape_of_high_degree_has_many_accurate_derivatives():
    shape = cs.Trajectory({"x": ansatz.hermite((0, 1, 2, 3), (1, 1), degree=21)}, duration=1)
    plain = shape.expr("x").subs(dict.fromkeys(shape.expr("x").free_symbols - {cs.t}, 0))
    tenth = sp.Poly(plain, cs.t).diff((cs.t, 10))
    expected = np.array([float(tenth.eval(sp.Rational(k, 16))) for k in range(17)])
    found = shape.compile(["x" + "'" * 10])(np.arange(17) / 16)[:, 0]
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-11 * abs(expected).max())


def test_an_oscillator_with_symbolic_constants_has_its_textbook_response():
    z, w = sp.symbols("z w")
    step = cs.Trajectory({"u": 1}, duration=2)
    undamped = cs.System("y'' + w^2*y = w^2*u", inputs=["u"]).simulate(step)
    assert undamped.expr("y") == 1 - sp.cos(w * cs.t)
    damped = cs.System("y'' + 2*z*w*y' + w^2*y = w^2*u", inputs=["u"]).simulate(step).expr("y")
    light = 1 - np.exp(-3) * (np.cos(4) + 3 / 4 * np.sin(4))
    heavy = 1 - 4 / 3 * np.exp(-1) + np.exp(-4) / 3
    assert complex(damped.subs({z: 0.6, w: 5, cs.t: 1})) == pytest.approx(light, rel=1e-13)
    assert complex(damped.subs({z: 1.25, w: 2, cs.t: 1})) == pytest.approx(heavy, rel=1e-13)
