"""Three jobs that no example covers, done from the manual and checked without the package."""

import ctypes
import pickle
import shutil
import subprocess

import numpy as np
import pytest
import sympy as sp
from numpy.polynomial import Polynomial
from numpy.testing import assert_allclose
from scipy.integrate import solve_ivp

import cubli_sym as cs
from cubli_sym import ansatz
from cubli_sym.multibody import Body, Joint, Loop, Mechanism

GRAVITY = 9.81
QUINTIC = Polynomial([0, 0, 0, 10, -15, 6])


def slope(function, at, step=1e-5):
    return (function(at + step) - function(at - step)) / (2 * step)


# A gantry crane: the trolley is moved, and the load swings by itself.


def crane_by_scipy(times, *, duration=4.0, rope=2.0, load=1.0, path=QUINTIC):
    """Return the swing, its rate, and the force on a trolley of 3 kg."""
    times, bend = np.asarray(times, float), path.deriv(2) / duration**2

    def rates(t, y):
        return y[1], -(GRAVITY * np.sin(y[0]) + bend(t / duration) * np.cos(y[0])) / rope

    run = solve_ivp(rates, (0, duration), [0, 0], "DOP853", times, rtol=1e-12, atol=1e-14)
    swing, rate = run.y
    sideways = rates(times, run.y)[1] * np.cos(swing) - rate**2 * np.sin(swing)
    return swing, rate, (3 + load) * bend(times / duration) + load * rope * sideways


@pytest.fixture(scope="module")
def travel():
    crane = cs.System(
        [
            "(M + m)*x'' + m*l*(swing''*cos(swing) - swing'^2*sin(swing)) = F",
            "l*swing'' + x''*cos(swing) + g*sin(swing) = 0",
        ],
        inputs=["F"],
        values={"M": 3, "m": 1, "l": 2, "g": GRAVITY},
    )
    shape = ansatz.hermite(0, 1, degree=5)
    return crane.invert(cs.Trajectory({"x": shape}, duration="T", values={"T": 4}))


def test_crane_force_matches_scipy_for_each_rope(travel):
    swept = travel.sweep({"l": [1, 2, 3]}, [1, 3], names=["F"]).array[..., 0]
    assert_allclose(swept, [crane_by_scipy([1, 3], rope=rope)[2] for rope in (1, 2, 3)], rtol=1e-8)
    assert travel.check().ok


def test_crane_sensitivity_to_the_rope_follows_the_swing(travel):
    expected = slope(lambda rope: crane_by_scipy([1, 3], rope=rope)[2], 2)
    assert_allclose(travel.sensitivity("l").sample([1, 3])["F"], expected, rtol=1e-5)


def test_required_end_accelerations_leave_the_load_hanging_still(travel):
    calm = travel.require(["swing(T) = 0", "swing'(T) = 0"], solve_for=["a20", "a21"])
    start, end = Polynomial([0, 0, 1, -3, 3, -1]) / 2, Polynomial([0, 0, 0, 1, -2, 1]) / 2
    path = QUINTIC + calm.value("a20") * start + calm.value("a21") * end
    assert_allclose(crane_by_scipy([4], path=path)[:2], 0, atol=1e-9)


def test_fastest_crane_travel_touches_the_swing_limit(travel):
    duration = travel.fastest({"swing": (-0.05, 0.05), "F": (-5, 5)}).value("T")
    swing, _, _ = crane_by_scipy(np.linspace(0, duration, 20_001), duration=duration)
    assert abs(swing).max() == pytest.approx(0.05, rel=1e-6)


def test_crane_force_log_gives_the_rope_and_the_load(travel):
    times = np.linspace(0, 4, 200)
    log = cs.Samples(times, {"F": crane_by_scipy(times, rope=1.4, load=1.5)[2]})
    assert dict(travel.fit(log, vary=["l", "m"]).values) == pytest.approx({"l": 1.4, "m": 1.5})


# A flexible joint under gravity: the torque needs four derivatives of the link's angle.

LEAST_SNAP = Polynomial([0, 0, 0, 0, 35, -84, 70, -20])


def torque_by_hand(t, *, duration=1.0, stiffness=200.0):
    q, q1, q2, q3, q4 = (LEAST_SNAP.deriv(n)(t / duration) / duration**n for n in range(5))
    spring = 0.5 * q2 + 4 * np.sin(q)
    spring1 = 0.5 * q3 + 4 * np.cos(q) * q1
    spring2 = 0.5 * q4 + 4 * (np.cos(q) * q2 - np.sin(q) * q1**2)
    return 0.1 * (q2 + spring2 / stiffness) + 0.2 * (q1 + spring1 / stiffness) + spring


@pytest.fixture(scope="module")
def turn():
    joint = cs.System(
        ["J*q'' + w*sin(q) + k*(q - theta) = 0", "B*theta'' + b*theta' + k*(theta - q) = u"],
        inputs=["u"],
        values={"J": 0.5, "w": 4, "k": 200, "B": 0.1, "b": 0.2},
    )
    family = cs.Trajectory({"q": ansatz.hermite(0, 1, degree=9)}, duration="T", values={"T": 1})
    at_rest = ["q''(0) = 0", "q''(T) = 0", "q'''(0) = 0", "q'''(T) = 0"]
    resting = joint.invert(family).require(at_rest, solve_for=["a20", "a21", "a30", "a31"])
    return resting.closest({"q''''": 0})


def test_least_snap_turn_from_rest_to_rest_is_the_septic(turn):
    assert (turn.expr("a40", inline=True), turn.expr("a41", inline=True)) == (840, -840)
    times = np.linspace(0, 1, 11)
    assert_allclose(turn.sample(times)["u"], torque_by_hand(times), rtol=1e-10)
    assert turn.check().ok


def test_motor_leads_the_link_by_the_twist_of_the_spring(turn):
    stiffness = sp.Symbol("k")
    halfway = turn.expr("theta", inline=True).subs(cs.t, sp.Symbol("T") / 2)
    assert sp.simplify(halfway - sp.S.Half - sp.Symbol("w") * sp.sin(sp.S.Half) / stiffness) == 0
    assert r"\theta" in turn.latex(["theta", "u"])


def test_fastest_flexible_turn_touches_the_torque_limit(turn):
    duration = turn.fastest({"u": (-10, 10)}).value("T")
    torque = torque_by_hand(np.linspace(0, duration, 20_001), duration=duration)
    assert abs(torque).max() == pytest.approx(10, rel=1e-6)


@pytest.mark.skipif(not shutil.which("cc"), reason="needs a C compiler")
def test_c_of_a_pickled_turn_gives_the_torque_and_its_slopes(turn, tmp_path):
    kernel = pickle.loads(pickle.dumps(turn)).compile(["u"], wrt=["k", "T"])
    (tmp_path / "turn.c").write_text(kernel.c_source("turn"))
    build = ["cc", "-std=c99", "-shared", "-fPIC", "turn.c", "-o", "turn.so", "-lm"]
    subprocess.run(build, cwd=tmp_path, check=True)
    library = ctypes.CDLL(str(tmp_path / "turn.so"))
    work, out = (ctypes.c_double * 10_000)(), (ctypes.c_double * 3)()
    assert library.turn_prepare(None, work) == 0
    assert library.turn(ctypes.c_double(0.3), None, work, out) == 0
    expected = [
        torque_by_hand(0.3),
        slope(lambda k: torque_by_hand(0.3, stiffness=k), 200, step=0.01),
        slope(lambda duration: torque_by_hand(0.3, duration=duration), 1),
    ]
    assert_allclose(list(out), expected, rtol=1e-6)
    assert_allclose(kernel(0.3), expected, rtol=1e-6)


# A five-bar robot in a vertical plane: two unit cranks, and two forearms that meet at a load.

START, END = np.array([2.2, 1.0]), np.array([1.8, 0.5])


def five_bar_places(cranks, forearm):
    """Return x and y of four link centres and the tip, then the four links' angles."""
    bases, arms = np.array([-0.3, 0.3]), np.exp(1j * cranks)
    elbows = bases + arms
    half = (elbows[1] - elbows[0]) / 2
    tip = elbows[0] + half + 1j * half * np.sqrt(forearm**2 / abs(half) ** 2 - 1)
    along = (tip - elbows) / forearm
    points = np.r_[bases + 0.5 * arms, elbows + 0.7 * along, tip]
    return np.r_[points.real, points.imag, cranks, np.angle(along)]


def efforts_by_virtual_work(t, *, duration=1.0, forearm=1.4, load=0.5):
    def cranks(time):
        return START + (END - START) * QUINTIC(time / duration)

    step = 2e-3
    places = [five_bar_places(cranks(t + n * step), forearm) for n in range(-2, 3)]
    accelerations = np.array([-1, 16, -30, 16, -1]) @ places / (12 * step**2)
    accelerations[5:10] += GRAVITY
    forces = np.array([1, 1, 0.8, 0.8, load] * 2 + [0.1, 0.1, 0.2, 0.2]) * accelerations
    return np.array(
        [
            forces @ slope(lambda by, way=way: five_bar_places(cranks(t) + by * way, forearm), 0)
            for way in np.eye(2)
        ]
    )


EFFORTS = ["q1.effort", "q2.effort"]


@pytest.fixture(scope="module")
def reach():
    crank = {"mass": 1, "com": (0.5, 0, 0), "inertia": 0.1}
    forearm = {"mass": 0.8, "com": (0.7, 0, 0), "inertia": 0.2}
    robot = Mechanism(
        [
            Body("crank1", Joint.revolute("q1", at=(-0.3, 0, 0)), **crank),
            Body("crank2", Joint.revolute("q2", at=(0.3, 0, 0)), **crank),
            Body("fore1", Joint.revolute("p1", "crank1", at=(1, 0, 0)), **forearm),
            Body("fore2", Joint.revolute("p2", "crank2", at=(1, 0, 0)), **forearm),
            Body("tip", Joint.fixed("weld", "fore1", at=("L", 0, 0)), mass="load"),
        ],
        loops=[Loop.ball("pin", "tip", ("fore2", ("L", 0, 0)))],
        gravity=(0, -GRAVITY, 0),
        values={"L": 1.4, "load": 0.5},
    )
    shapes = {"q1": ansatz.hermite(2.2, 1.8, degree=5), "q2": ansatz.hermite(1, 0.5, degree=5)}
    motion = cs.Trajectory(shapes, duration="T", values={"T": 1})
    return robot.system(actuated=["q1", "q2"]).invert(motion, initial={"p1": -1.3, "p2": 1.3})


def test_five_bar_efforts_and_their_slope_in_a_length_match_virtual_work(reach):
    by_length = slope(lambda length: efforts_by_virtual_work(0.3, forearm=length), 1.4, step=1e-3)
    found = reach.compile(EFFORTS, wrt=["L"])(0.3)
    assert_allclose(found[:2], efforts_by_virtual_work(0.3), rtol=1e-7)
    assert_allclose(found[2:], by_length, rtol=1e-4)


def test_five_bar_sweep_loses_only_the_forearms_that_cannot_meet(reach):
    swept = reach.sweep({"L": [0.5, 1.6]}, [0.3], names=EFFORTS)
    assert list(swept.failures) == [0]
    assert_allclose(swept.array[1, 0], efforts_by_virtual_work(0.3, forearm=1.6), rtol=1e-7)


def test_fastest_five_bar_reach_touches_an_effort_limit(reach):
    duration = reach.fastest(dict.fromkeys(EFFORTS, (-25, 25))).value("T")
    efforts = [efforts_by_virtual_work(t, duration=duration) for t in np.linspace(0, duration, 301)]
    assert np.abs(efforts).max() == pytest.approx(25, rel=1e-4)


def test_five_bar_effort_log_gives_the_load_and_the_forearm(reach):
    times = np.linspace(0, 1, 60)
    efforts = np.array([efforts_by_virtual_work(t, forearm=1.5, load=0.9) for t in times])
    fit = reach.fit(
        cs.Samples(times, dict(zip(EFFORTS, efforts.T, strict=True))), vary=["load", "L"]
    )
    assert dict(fit.values) == pytest.approx({"load": 0.9, "L": 1.5})
