import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import needs

UNITS = Path(__file__).parents[2] / "systemd"


@pytest.mark.parametrize("name", ["stallwatch-agent.service", "stallwatch-collector.service"])
def test_systemd_accepts_the_unit(name, tmp_path):
    text = (UNITS / name).read_text().replace("/opt/stallwatch/bin/stallwatch", sys.executable)
    (tmp_path / name).write_text(text)
    command = [needs.program("systemd-analyze"), "verify", "--recursive-errors=no", tmp_path / name]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0 and name not in done.stderr, done.stderr
