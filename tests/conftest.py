import fcntl
import os

import pytest
from hypothesis import HealthCheck, settings

pytest.register_assert_rewrite("tests.support")  # So that a failure there shows its values.

from tests.support.databases import database, database_url, postgres  # noqa: E402, F401

settings.register_profile(
    "seeded",
    derandomize=True,
    deadline=None,
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="module", autouse=True)
def turn(request, tmp_path_factory):
    """Modules run side by side, except those marked `alone`."""
    if "PYTEST_XDIST_WORKER" not in os.environ:
        yield
        return
    shared = tmp_path_factory.getbasetemp().parent
    alone = request.node.get_closest_marker("alone")
    with open(shared / "machine.lock", "a") as machine:
        with open(shared / "queue.lock", "a") as queue:  # Nobody overtakes a module that waits.
            fcntl.flock(queue, fcntl.LOCK_EX)
            fcntl.flock(machine, fcntl.LOCK_EX if alone else fcntl.LOCK_SH)
        yield
        fcntl.flock(machine, fcntl.LOCK_UN)  # A forked child may still have it open.


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    """CI has every service, so a skip there means that something went untested."""
    report = yield
    if report.skipped and os.environ.get("STALLWATCH_TEST_NO_SKIPS"):
        report.outcome = "failed"
        report.longrepr = f"skips are failures here: {report.longrepr}"
    return report
