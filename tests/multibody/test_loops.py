"""Each kind of loop, against hand calculations."""

import numpy as np
import pytest

import cubli_sym as cs
from cubli_sym.multibody import Body, Joint, Loop, Mechanism

CRANK = Body("crank", Joint.revolute("theta"))
SLIDER = Body("slider", Joint.prismatic("x", axis="x"), mass=1)
ROD = Body("rod", Joint.revolute("phi", "crank", at=(1, 0, 0)))
SWEEP = cs.Trajectory({"theta": "pi/6 + 2*t + 3*t^2/2"}, duration=0.1)


def slider_crank(length):
    pin = Loop.ball("pin", ("rod", (length, 0, 0)), "slider")
    return Mechanism([CRANK, ROD, SLIDER], loops=[pin])


def test_a_slider_crank_needs_the_torque_of_its_slider():
    found = slider_crank(1).system().invert(SWEEP).sample([0.0])
    assert found["theta.effort"] == pytest.approx(3 + 4 * np.sqrt(3), abs=1e-12)
    # x = 2 cos(theta), and the force on the rod is the opposite of the slider's m x''.
    assert found["pin.force_x"] == pytest.approx(3 + 4 * np.sqrt(3), abs=1e-12)


def test_a_rod_is_a_massless_body_between_two_balls():
    tie = Loop.rod("tie", ("crank", (1, 0, 0)), "slider", length=1)
    found = Mechanism([CRANK, SLIDER], loops=[tie]).system().invert(SWEEP, initial={"x": 2})
    first = found.sample([0.0])
    assert first["theta.effort"] == pytest.approx(3 + 4 * np.sqrt(3), abs=1e-12)
    assert first["tie.force"] == pytest.approx((3 + 4 * np.sqrt(3)) / np.cos(np.pi / 6), abs=1e-12)


@pytest.mark.parametrize("side", [1, -1])
def test_initial_chooses_the_branch_and_it_holds_for_many_turns(side):
    turning = cs.Trajectory({"theta": "2*pi*t"}, duration=40)
    start = {"phi": 0.2 if side > 0 else 3, "x": 1 + side}
    found = slider_crank(1.05).system().invert(turning, initial=start).sample([13.26, 39.7])
    theta = 2 * np.pi * found.time
    expected = np.cos(theta) + side * np.sqrt(1.05**2 - np.sin(theta) ** 2)
    np.testing.assert_allclose(found["x"], expected, atol=1e-11)


@pytest.mark.parametrize(
    ("theta", "time"),
    [("pi/2 - 0.5 + t", r"0\.(5|4999)"), ("pi/2", r"0\. "), ("pi/2 + t^2", r"0\. ")],
)
def test_a_posture_where_branches_cross_is_refused(theta, time):
    motion = cs.Trajectory({"theta": theta}, duration=1)
    with pytest.raises(cs.InversionError, match=f"loop pin .*singular posture.* t = {time}"):
        slider_crank(1).system().invert(motion).sample([0.0, 1.0])


def test_an_actuator_at_dead_centre_between_samples_is_refused():
    motion = cs.Trajectory({"theta": "t - 0.3"}, duration=1)
    with pytest.raises(cs.InversionError, match=r"actuators at x lose .* t = 0\.3\b"):
        slider_crank(2).system(actuated=["x"]).invert(motion).sample([0.0, 1.0])


def test_a_loop_that_no_posture_closes_is_refused():
    pin = Loop.ball("pin", ("rod", (1, 0, 0.1)), "slider")
    with pytest.raises(cs.ModelError, match="loop pin cannot close"):
        Mechanism([CRANK, ROD, SLIDER], loops=[pin]).system()


def test_values_may_come_after_the_derivation():
    found = slider_crank("L").system().invert(SWEEP).with_values({"L": 1}).sample([0.0])
    assert found["theta.effort"] == pytest.approx(3 + 4 * np.sqrt(3), abs=1e-12)


def test_gears_are_an_equation_with_a_closed_form():
    wheels = [Body(x, Joint.revolute(x), inertia=f"J_{x}") for x in "ab"]
    gears = Mechanism(wheels, loops=[Loop.equation("mesh", "b = -n*a")])
    found = gears.system().invert(cs.Trajectory({"a": "t^2/2"}, duration=1))
    assert str(found.expr("a.effort").expand()) == "J_a + J_b*n**2"
    assert str(found.expr("mesh.force")) == "-J_b*n"


def test_an_equation_may_move_with_time():
    cam = Mechanism([SLIDER, CRANK], loops=[Loop.equation("cam", "x = t*theta")])
    found = cam.system(actuated=["theta"]).invert(cs.Trajectory({"theta": "t^2"}, duration=2))
    assert found.sample([2.0])["theta.effort"] == pytest.approx(6 * 2 * 2)


def test_a_solid_cut_through_a_body_changes_no_effort():
    joints = [Joint.revolute("a", axis="x"), Joint.revolute("b", axis="y", at=(0, 0, 0.3))]
    solid = {"mass": 2, "com": (0.1, 0.2, 0.3), "inertia": (0.3, 0.01, 0.02, 0.4, 0.03, 0.5)}
    free = [Joint.prismatic(f"T{x}", axis=x) for x in "xyz"] + [
        Joint.revolute(f"R{x}", axis=x) for x in "zyx"
    ]
    whole = Mechanism([Body("body", joints, **solid)])
    weld = Loop.solid("weld", "half", "body")
    cut = Mechanism([Body("body", joints), Body("half", free, **solid)], loops=[weld])
    motion = cs.Trajectory({"a": "sin(2*t)", "b": "cos(3*t)/2"}, duration=1)
    found, expected = (x.system().invert(motion).sample(5) for x in (cut, whole))
    for name in ("a.effort", "b.effort"):
        np.testing.assert_allclose(found[name], expected[name], atol=1e-10)
    # About the x axis, the first joint supplies the weld's torque and the moment of its force.
    moment = found["Ty"] * found["weld.force_z"] - found["Tz"] * found["weld.force_y"]
    np.testing.assert_allclose(found["weld.torque_x"] + moment, expected["a.effort"], atol=1e-10)


def parallel_cranks(last):
    cranks = [
        Body(f"crank{i}", Joint.revolute(f"c{i}", at=(i, 0, 0), rpy=(0, 0, 1)), inertia=0.5)
        for i in range(3)
    ]
    coupler = Body("coupler", Joint.revolute("p", "crank0", at=(1, 0, 0), rpy=(0, 0, -1)), mass=2)
    pins = [
        Loop.ball(f"pin{i}", ("coupler", (i, 0, 0)), (f"crank{i}", (length, 0, 0)))
        for i, length in ((1, 1), (2, last))
    ]
    return Mechanism([*cranks, coupler], loops=pins, values={"r": 1})


def test_redundant_rows_are_dropped_by_rank_and_watched():
    found = parallel_cranks("r").system().invert(cs.Trajectory({"c0": "t^2/2"}, duration=1))
    np.testing.assert_allclose(found.sample(3)["c0.effort"], 3 * 0.5 + 2, atol=1e-10)
    with pytest.raises(cs.InversionError, match="overconstrained"):
        found.with_values({"r": 1.01}).sample(3)


def test_a_loop_on_a_turning_base_gives_its_force_in_the_grounds_axes():
    table = Body("table", Joint.revolute("spin"))
    puck = Body("puck", Joint.prismatic("r", "table", axis="x"), mass=2)
    held = Mechanism([table, puck], loops=[Loop.ball("pin", "puck", ("table", (0.5, 0, 0)))])
    found = held.system().invert(cs.Trajectory({"spin": "3*t"}, duration=1)).sample([0.4])
    assert found["pin.force_x"] == pytest.approx(-9 * np.cos(1.2))
    assert found["pin.force_y"] == pytest.approx(-9 * np.sin(1.2))


def test_a_simulated_crank_keeps_its_energy_through_many_turns():
    flywheel = Body("crank", Joint.revolute("theta"), inertia=1)
    pin = Loop.ball("pin", ("rod", (1.5, 0, 0)), "slider")
    engine = Mechanism([flywheel, ROD, SLIDER], loops=[pin]).system(actuated=["x"])
    coast = cs.Trajectory({"x.effort": 0}, duration=3)
    run = engine.simulate(coast, initial={"theta": 0, "theta'": 10})
    energy = run.extrema("(theta'^2 + x'^2)/2")
    assert (energy.min, energy.max) == pytest.approx((50, 50), rel=1e-7)
    found = run.sample(50)
    theta = found["theta"]
    assert theta[-1] > 20
    np.testing.assert_allclose(
        found["x"], np.cos(theta) + np.sqrt(2.25 - np.sin(theta) ** 2), atol=1e-10
    )


def test_a_bennett_linkage_moves_although_it_has_too_many_constraints():
    twists, lengths = [0.7, 1.1] * 2, np.sin([0.7, 1.1] * 2)
    bodies, place = [], {}
    for i, (twist, length) in enumerate(zip(twists, lengths, strict=True)):
        joint = Joint.revolute(f"q{i}", f"b{i - 1}" if i else None, **place)
        bodies.append(Body(f"b{i}", joint, mass=1, com=(length / 2, 0, 0)))
        place = {"at": (length, 0, 0), "rpy": (twist, 0, 0)}
    bodies.append(Body("end", Joint.fixed("end", "b3", **place)))
    linkage = Mechanism(bodies, loops=[Loop.solid("weld", "end", "ground")])
    motion = cs.Trajectory({"q0": "1 + t"}, duration=1)
    found = linkage.system().invert(motion, initial={"q1": -2.5, "q2": -1, "q3": 2.5}).sample(5)
    np.testing.assert_allclose(found["q2"], -found["q0"], atol=1e-10)
    product = np.tan(found["q0"] / 2) * np.tan(found["q1"] / 2)
    np.testing.assert_allclose(product, np.sin(0.9) / np.sin(0.2), rtol=1e-9)


def test_a_simulation_starts_from_any_joint_of_a_loop():
    wheels = Mechanism([Body(x, Joint.revolute(x), inertia=1) for x in "ab"])
    gears = wheels.with_loops([Loop.equation("mesh", "b = 2*a")]).system()
    push = cs.Trajectory({"a.effort": 10}, duration=1)
    for initial in ({"b": 2, "b'": 6}, {"a": 1, "b": 2, "a'": 3, "b'": 6}):
        assert gears.simulate(push, initial=initial).sample([1.0])["a"] == pytest.approx(1 + 3 + 1)
    with pytest.raises(cs.InputError, match="b' cannot be given"):
        gears.simulate(push, initial={"a": 1, "b'": 6})
