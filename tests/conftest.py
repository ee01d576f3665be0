import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

from support import make_ratings_frame

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=40,
    suppress_health_check=[HealthCheck.too_slow],
)
settings.load_profile("seeded")

DEPRECATIONS = ("DeprecationWarning", "PendingDeprecationWarning", "FutureWarning")
PROJECT_MODULES = r"matchmark(?!_file_).*|tests\..*|support"


def pytest_configure(config):
    """A deprecation that project code triggers is an error, in child processes too."""
    for category in DEPRECATIONS:
        config.addinivalue_line("filterwarnings", f"error::{category}:{PROJECT_MODULES}")
    filters = (f"error::{category}:/{PROJECT_MODULES}/" for category in DEPRECATIONS)
    os.environ["PYTHONWARNINGS"] = ",".join(filters)


@pytest.fixture(scope="session")
def real_data():
    """The directory of datasets that may not be redistributed."""
    directory = os.environ.get("MATCHMARK_TEST_DATA")
    if not directory:
        pytest.skip("MATCHMARK_TEST_DATA is not set")
    return Path(directory).resolve()


@pytest.fixture(scope="session", autouse=True)
def _isolated_cache(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("MATCHMARK_CACHE_DIR", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def ratings_file(tmp_path):
    path = tmp_path / "ratings.csv"
    make_ratings_frame().to_csv(path, index=False)
    return path
