import os

import pretend_device
import pytest
import torch
import toybook
from hypothesis import HealthCheck, settings

from agentmodels import _devices, _files

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    max_examples=15,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")
torch.set_num_threads(1)  # tiny tensors only lose by threading

MIRROR = os.environ.get("AGENTMODELS_DATA")


def pytest_addoption(parser):
    parser.addoption("--pretend-device", action="store_true", help="run the tests marked gpu with no GPU")


def pytest_configure(config):
    if config.getoption("--pretend-device"):
        pretend_device.install()


@pytest.fixture
def gpu():
    """The fastest device's name. A test that takes this is skipped if that is the CPU."""
    if (fastest := _devices.available_devices()[0]) == "cpu":
        pytest.skip("no GPU, and no --pretend-device")
    return fastest


@pytest.fixture(autouse=True)
def isolated(tmp_path, monkeypatch):
    """Each test has an empty cache and no mirror."""
    monkeypatch.setenv("AGENTMODELS_CACHE", str(tmp_path / "cache"))
    monkeypatch.delenv("AGENTMODELS_DATA", raising=False)


@pytest.fixture
def mirror(isolated, monkeypatch):
    if not MIRROR:
        pytest.skip("AGENTMODELS_DATA is not set")
    monkeypatch.setenv("AGENTMODELS_DATA", MIRROR)


@pytest.fixture
def book(tmp_path, monkeypatch):
    """An empty toy book, in place of the real one."""
    root = (tmp_path / "source").resolve()
    toybook.create(root, _files.sources_root())
    monkeypatch.setattr(_files, "_SOURCES", root)
    monkeypatch.chdir(tmp_path)
    return root


@pytest.fixture
def scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("MPLBACKEND", "agg")


@pytest.fixture
def cluster(tmp_path, monkeypatch):
    monkeypatch.setenv("RAY_USAGE_STATS_ENABLED", "0")
    # This keeps Ray to the loopback address.
    monkeypatch.setenv("RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER", "0")
    monkeypatch.setenv("RAY_health_check_period_ms", "500")
    monkeypatch.setenv("HOME", str(tmp_path))
    # Without this file, Ray asks the clouds' metadata addresses where it is, even with statistics off.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    from ray.cluster_utils import Cluster

    started = Cluster(initialize_head=True, head_node_args={"num_gpus": 1, "include_dashboard": False})
    try:
        yield started
    finally:
        started.shutdown()
