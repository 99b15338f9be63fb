import os
from pathlib import Path

import pytest
from hypothesis import settings

os.environ.setdefault("MPLBACKEND", "Agg")
settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def outside():
    """The folder of other people's logs and models, which the project does not hold."""
    folder = os.environ.get("CUBLI_SYM_OUTSIDE_DATA")
    if not folder or not Path(folder).is_dir():
        pytest.skip("CUBLI_SYM_OUTSIDE_DATA names no folder")
    return Path(folder)


@pytest.fixture(scope="session")
def cases():
    """The folder of our own cases, with their right values."""
    return Path(__file__).parent / "cases"
