import contextlib
import tempfile
from pathlib import Path

import pytest

from tests.support.faults_lab import Lab
from tests.support.postgres import find_programs


@pytest.fixture(params=["sqlite", "postgresql"])
def lab(request):
    if request.param == "postgresql" and not find_programs():
        pytest.skip("PostgreSQL is not installed")
    with contextlib.ExitStack() as stack:
        # Not pytest's own folder, which the database's user may not enter.
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="stallwatch-")))
        folder.chmod(0o755)
        lab = Lab(stack, folder, request.param)
        yield lab
        print(lab.logs()[-20_000:])
