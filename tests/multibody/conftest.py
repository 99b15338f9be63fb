import json

import pytest

from cubli_sym import multibody as mb

LAWS = {
    "R2_pendulum": "-10*R2_pendulum'",
    "T3_slider": "-100*(T3_slider - 0.1) - 2*T3_slider'",
    "R2_crank": "-10*R2_crank'",
}


@pytest.fixture(scope="session")
def tutorial(cases):
    """The ten cases, by name."""
    return json.loads((cases / "tutorial" / "cases.json").read_text())


@pytest.fixture(scope="session")
def tutorial_laws():
    return LAWS


@pytest.fixture(scope="session")
def tutorial_model(cases):
    def read(name="pendulum_spring_loop.mbs", **options):
        model = mb.read_mbs(cases / "tutorial" / name, **options)
        return model.with_forces(joints={x: law for x, law in LAWS.items() if x in model.joints})

    return read
