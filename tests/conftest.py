import os
import sys
from pathlib import Path

import pytest

from spantrial import target
from testkit.collector import Collector

# Tests run side by side, where the idle threads of numeric libraries only spin.
os.environ.setdefault("OMP_NUM_THREADS", "1")

SHARED_DATA = Path(
    os.environ.get("SPANTRIAL_TEST_DATA", Path(__file__).parents[2] / "shared" / "data")
).absolute()


@pytest.fixture(scope="session")
def shared_data():
    if not SHARED_DATA.is_dir():
        pytest.skip("public test data is absent; set SPANTRIAL_TEST_DATA")
    return SHARED_DATA


@pytest.fixture(autouse=True)
def data_dir(tmp_path, monkeypatch):
    """Every test, and every process that it starts, has a data folder of its own and no settings."""
    for name in [name for name in os.environ if name.startswith(("SPANTRIAL_", "OTEL_"))]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("SPANTRIAL_DATA_DIR", str(tmp_path / "data"))
    yield tmp_path / "data"
    if tracing := sys.modules.get("spantrial.tracing"):
        tracing.shutdown()
    if span := sys.modules.get("spantrial.tracing.context.span"):
        span.app_tracing.seen = False  # a test's own TracerProvider would count for the rest of the process
    target.choose(None)


@pytest.fixture
def collector(tmp_path, monkeypatch):
    """A collector with a folder of its own, which SPANTRIAL_ENDPOINT names."""
    with Collector(tmp_path / "collector") as running:
        monkeypatch.setenv("SPANTRIAL_ENDPOINT", running.url)
        yield running
        if tracing := sys.modules.get("spantrial.tracing"):
            tracing.shutdown()


@pytest.fixture(params=["embedded", "served"])
def either_way(request):
    """Runs the test twice: with no collector, and through one."""
    if request.param == "served":
        request.getfixturevalue("collector")
    return request.param


@pytest.fixture(scope="session")
def team(tmp_path_factory):
    """A collector with each kind of key. Tests may add traces of agents of their own."""
    from tests.support.team import team_collector

    with team_collector(tmp_path_factory.mktemp("team")) as running:
        yield running
