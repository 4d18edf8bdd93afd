"""SQLite on a disk that filled up while no collector ran."""

import pytest

from stallwatch_collector.store.engine.database import Database
from tests.support.processes import stallwatch

pytestmark = pytest.mark.faults


@pytest.mark.parametrize("lab", ["sqlite"], indirect=True)
def test_a_database_that_has_no_room_to_open_says_so_and_opens_later(lab):
    Database.open(lab.database_url).close()
    with lab.database_disk.full():
        refused = stallwatch("report", "--db", lab.database_url)
    assert (refused.returncode, refused.stderr.count("\n")) == (1, 1)
    assert refused.stderr.endswith("stallwatch.db: its disk is full\n")
    assert stallwatch("report", "--db", lab.database_url).returncode == 0
