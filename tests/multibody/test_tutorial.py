"""The ten cases of Robotran's tutorial, on our reconstruction of its model."""

import pickle

import numpy as np
import pytest

import cubli_sym as cs
from cubli_sym import multibody as mb

CASES = ["1", "2", "3.1", "3.2", "3.3", "4.1", "4.2", "4.3", "5", "5*"]
JOINTS = ("R2_pendulum", "T3_slider", "R2_crank", "R2_rod")
MOTION = {"R2_pendulum": "0.3 + 0.6*cos(pi*t)", "T3_slider": "0.2 + 0.1*sin(4*pi*t)"}
OVERACTUATED = {"actuated": ["R2_pendulum", "R2_crank", "R2_rod"], "driven": ["T3_slider"]}


def solved(case, model):
    roles = {role: [JOINTS[i - 1] for i in case[role]] for role in ("actuated", "driven")}
    motion = cs.Trajectory({JOINTS[0]: case["q1"], JOINTS[1]: case["q2"]}, duration=case["t"][-1])
    return model.system(**roles).invert(motion)


def efforts(samples, count=4):
    names = (f"{joint}.effort" for joint in JOINTS[:count])
    return np.transpose([samples[x] if x in samples.names else 0 * samples.time for x in names])


@pytest.fixture(scope="module")
def overactuated(tutorial_model):
    model = tutorial_model(parameters=["Rod.mass", "Crank.tip.at_z"])
    return model.system(**OVERACTUATED).invert(cs.Trajectory(MOTION, duration=2))


@pytest.mark.parametrize("name", CASES)
def test_every_case_gives_the_reference_efforts(name, tutorial, tutorial_model):
    case = tutorial[name]
    model = tutorial_model(case["model"])
    found = solved(case, model).sample(case["t"])
    expected = np.add(case["Qa"], case["Qc"])
    np.testing.assert_allclose(efforts(found, len(model.joints)), expected, rtol=0, atol=1e-9)
    np.testing.assert_allclose(
        np.transpose([found[x] for x in model.joints]), case["q"], atol=1e-12
    )
    if case["dependent"]:
        forces = np.c_[found["rod_pin.force_x"], found["rod_pin.force_z"]]
        np.testing.assert_allclose(forces, case["lambda"], rtol=0, atol=1e-9)


def test_the_files_marks_are_the_default_roles(tutorial_model):
    assert tutorial_model().system().inputs == ("R2_pendulum.effort", "T3_slider.effort")


def test_the_branch_does_not_depend_on_the_times_sampled(tutorial, overactuated):
    case = tutorial["4.3"]
    found = pickle.loads(pickle.dumps(overactuated)).sample([case["t"][20]])
    assert found["R2_crank"] == pytest.approx(case["q"][20][2], abs=1e-12)


def test_a_loop_passes_its_check(overactuated):
    assert overactuated.check().ok


@pytest.mark.parametrize("parameter", ["Rod.mass", "Crank.tip.at_z"])
def test_sensitivities_pass_through_closure_and_pseudoinverse(overactuated, parameter):
    value, step = overactuated.values[parameter], 1e-6
    ahead, behind = (
        overactuated.with_values({parameter: value + x}).sample(9) for x in (step, -step)
    )
    found = overactuated.sensitivity(parameter).sample(9)
    for name in ("R2_crank", "R2_rod.effort", "T3_slider.effort", "rod_pin.force_x"):
        expected = (ahead[name] - behind[name]) / (2 * step)
        np.testing.assert_allclose(found[name], expected, rtol=1e-6, atol=1e-6)


def test_weights_give_the_weighted_pseudoinverse(tutorial, tutorial_model):
    weights = {"R2_crank": 4, "R2_rod.effort": 0.5}
    system = tutorial_model().system(**OVERACTUATED)
    case = tutorial["4.3"]
    found = system.invert(cs.Trajectory(MOTION, duration=2), method=cs.Exact(weights=weights))
    # Each actuator's leverage is its speed for a unit speed of the pendulum.
    rates = np.array(case["qd"])[1:20, [0, 2, 3]]
    leverage, alone = rates / rates[:, :1], np.array(tutorial["4.1"]["Qa"])[1:20, :1]
    shares = leverage / [1, 4, 0.5]
    expected = alone * shares / (shares * leverage).sum(axis=1, keepdims=True)
    np.testing.assert_allclose(
        efforts(found.sample(case["t"][1:20]))[:, [0, 2, 3]], expected, atol=1e-9
    )
    with pytest.raises(cs.InputError, match="positive"):
        system.invert(cs.Trajectory(MOTION, duration=2), method=cs.Exact(weights=[1, 0, 1]))


def test_a_loop_that_cannot_close_is_refused_with_its_time(tutorial, tutorial_model):
    with pytest.raises(cs.InversionError, match=r"rod_pin cannot close.* t = 0\.68"):
        solved({**tutorial["5"], "t": [1.0]}, tutorial_model())


@pytest.mark.parametrize(
    ("roles", "motion", "message"),
    [
        (
            {"actuated": ["R2_crank"], "driven": []},
            MOTION,
            "too few actuators.*R2_crank.*T3_slider",
        ),
        ({"actuated": ["R2_crank", "R2_rod"], "driven": []}, MOTION, "badly placed: T3_slider"),
        ({}, {"R2_pendulum": "1"}, "driven joints T3_slider"),
        ({}, {"T3_slider": "0.2"}, "does not determine the joints R2_pendulum"),
        ({"driven": ["R2_pendulum", "R2_crank"]}, MOTION, "cannot be driven"),
    ],
)
def test_roles_that_cannot_work_are_refused(tutorial_model, roles, motion, message):
    with pytest.raises(cs.InversionError, match=message):
        tutorial_model().system(**roles).invert(cs.Trajectory(motion, duration=1))


def motion_files(cases, folder, error):
    paths = [cases / "tutorial" / f"{x}_motion.res" for x in ("q", "qd", "qdd")]
    table = np.loadtxt(paths[0])
    table[100:, 3] += error
    np.savetxt(folder / "q.res", table)
    return mb.read_res(folder / "q.res", *paths[1:], joints=JOINTS)


def test_given_dependent_joints_only_seed_the_closure(cases, tutorial, tutorial_model, tmp_path):
    case, system = tutorial["4.2"], tutorial_model().system(actuated=["R2_crank"])
    found = system.invert(motion_files(cases, tmp_path, 2e-4)).sample(case["t"])
    np.testing.assert_allclose(efforts(found), np.add(case["Qa"], case["Qc"]), rtol=0, atol=1e-9)
    np.testing.assert_allclose(found["R2_crank"], np.array(case["q"])[:, 2], atol=1e-12)
    with pytest.raises(cs.InversionError, match=r"R2_crank breaks loop rod_pin at t = 1\."):
        system.invert(motion_files(cases, tmp_path, 5e-3)).sample(3)


def test_the_motion_may_give_a_joint_that_the_file_calls_dependent(tutorial, tutorial_model):
    case = tutorial["4.1"]
    crank = f"{case['q'][5][2]} + {case['qd'][5][2]}*t + {case['qdd'][5][2]}*t^2/2"
    slider = "0.2 + 0.1*sin(4*pi*(t + 0.25))"
    motion = cs.Trajectory({"R2_crank": crank, "T3_slider": slider}, duration=0.01)
    found = tutorial_model().system().invert(motion).sample([0.0])
    assert found["R2_pendulum.effort"] == pytest.approx(case["Qa"][5][0], abs=1e-9)
