"""A mechanism is an ordinary system: fewer actuators than joints, simulation, feedback."""

import numpy as np
import pytest
import sympy as sp

import cubli_sym as cs
from cubli_sym import ansatz
from cubli_sym.multibody import Body, Joint, Loop, Mechanism, read_urdf

RIG = {"m_b": 0.548, "l_b": 0.08498, "m_w": 0.222, "l": 0.093, "I_b": 4.8e-3, "I_w": 0.601e-3}


def test_the_cubli_as_a_mechanism_obeys_the_papers_equation():
    frame = Body(
        "frame",
        Joint.revolute("phi", axis="y"),
        mass="m_b",
        com=(0, 0, "l_b"),
        inertia="I_b - m_b*l_b^2",
    )
    wheel = Body(
        "wheel", Joint.revolute("psi", "frame", axis="y", at=(0, 0, "l")), mass="m_w", inertia="I_w"
    )
    motion = cs.Trajectory({"phi": ansatz.hermite("-pi/4", 0)}, duration=0.5)
    lift = Mechanism([frame, wheel], values=RIG).system(actuated=["psi"]).invert(motion)

    m_b, l_b, m_w, length, i_b, i_w = sp.symbols(list(RIG))
    theta = i_b + m_w * length**2
    alpha, beta = (m_b * l_b + m_w * length) * sp.Rational("9.81") / theta, theta / i_w
    assert (alpha.subs(RIG), beta.subs(RIG)) == pytest.approx((98.1, 11.18), rel=1e-3)
    phi = motion.expr("phi")
    f = alpha * sp.sin(phi) - phi.diff(cs.t, 2)
    assert sp.simplify(lift.expr("psi.effort") - theta * f) == 0
    assert sp.simplify(lift.expr("psi''") - (beta * f - phi.diff(cs.t, 2))) == 0
    assert lift.check().ok


@pytest.fixture(scope="module")
def crane():
    trolley = Body("trolley", Joint.prismatic("x", axis="x"), mass=3)
    load = Body("load", Joint.revolute("swing", "trolley", axis="-y"), mass=1, com=(0, 0, -2))
    return Mechanism([trolley, load]).system(actuated=["x"])


def test_a_cranes_load_swings_as_the_equations_say(crane):
    equations = [
        "4*x'' + 2*cos(swing)*swing'' - 2*sin(swing)*swing'^2 = F",
        "cos(swing)*x'' + 2*swing'' = -9.81*sin(swing)",
    ]
    move = cs.Trajectory({"x": ansatz.hermite(0, 2, degree=5)}, duration=2)
    found, expected = (
        crane.invert(move).sample(9),
        cs.System(equations, inputs=["F"]).invert(move).sample(9),
    )
    np.testing.assert_allclose(found["swing"], expected["swing"], atol=1e-8)
    np.testing.assert_allclose(found["x.effort"], expected["F"], atol=1e-7)


def test_a_crane_linearises_to_its_pendulum(crane):
    plant = crane.linearize({"x": 0, "swing": 0}).transfer_matrix(["swing"])[0]
    assert sp.simplify(plant + 1 / (6 * cs.s**2 + 4 * sp.Rational("9.81"))) == 0


def test_a_loop_linearises_with_its_constraint():
    wheels = [Body(x, Joint.revolute(x), inertia=1) for x in "ab"]
    gears = Mechanism(wheels, loops=[Loop.equation("mesh", "b = 2*sin(a)")]).system()
    assert gears.linearize({"a": 0, "b": 0}).transfer_matrix(["a"])[0] == 1 / (5 * cs.s**2)


def test_balancing_by_the_cart_alone_is_refused_as_unstable(crane):
    move = cs.Trajectory({"x": ansatz.hermite(0, 1e-4, degree=5)}, duration=2)
    with pytest.raises(cs.InversionError, match="unstable"):
        crane.invert(move, initial={"swing": np.pi}).sample(3)


def test_a_flexible_joint_is_inverted_through_its_spring():
    rotor, link = (
        Body("rotor", Joint.revolute("m"), inertia=2),
        Body("link", Joint.revolute("q"), inertia=3),
    )
    elastic = Mechanism([rotor, link]).with_forces(joints={"m": "50*(q - m)", "q": "50*(m - q)"})
    found = elastic.system(actuated=["m"]).invert(cs.Trajectory({"q": "t^4"}, duration=1))
    assert sp.expand(found.expr("m.effort")) == 5 * 12 * cs.t**2 + sp.Rational(2 * 3 * 24, 50)


def test_feedback_approaches_the_exact_effort():
    bob = Body("bob", Joint.revolute("q", axis="y"), mass=2, com=(0, 0, -0.5))
    system, swing = Mechanism([bob]).system(), cs.Trajectory({"q": "1 - cos(t)"}, duration=2)
    found = system.invert(swing, method=cs.Feedback(1e6, rate_gain=1e3)).sample([2.0])
    assert found["q.effort"] == pytest.approx(
        9.81 * np.sin(1 - np.cos(2)) + np.cos(2) / 2, rel=1e-3
    )


def test_simulating_a_massless_joint_is_refused():
    ghost = Mechanism([Body("ghost", Joint.revolute("q"))]).system()
    with pytest.raises(cs.CubliError, match=r"nothing resists .* q"):
        ghost.simulate(cs.Trajectory({"q.effort": 1}, duration=1)).sample(2)


def test_the_arm_example_runs_from_a_urdf(cases):
    arm = read_urdf(cases.parent / "multibody" / "arm.urdf", parameters=["hand.mass"])
    shapes = {j: ansatz.hermite(0, 1, degree=5) for j in arm.joints}
    torque = arm.system().invert(cs.Trajectory(shapes, duration="T", values={"T": 1.5}))
    x = np.linspace(0, 1, 31)[:, None] * np.ones(len(arm.joints))
    q = (
        10 * x**3 - 15 * x**4 + 6 * x**5,
        30 * (x - x**2) ** 2 / 1.5,
        60 * x * (1 - x) * (1 - 2 * x) / 1.5**2,
    )
    expected = arm.joint_efforts(*q)
    np.testing.assert_allclose(torque.sample(31)["elbow.effort"], expected[:, 2], atol=1e-11)
    heavier = torque.with_values({"hand.mass": torque.values["hand.mass"] + 1}).sample(31)
    slope = torque.sensitivity("hand.mass").sample(31)["elbow.effort"]
    np.testing.assert_allclose(slope, heavier["elbow.effort"] - expected[:, 2], atol=1e-11)
    # The quintic's peak speed is 15/8 of its mean, and the waist is limited to 2 rad/s.
    assert torque.fastest(arm.limits).value("T") == pytest.approx(15 / 16, rel=1e-6)
    kernel = arm.system().inverse_model(arm.joints).compile()
    np.testing.assert_allclose(kernel(x[:, 0], np.hstack(q)), expected, atol=1e-11)
    assert "int arm(" in kernel.c_source("arm")
