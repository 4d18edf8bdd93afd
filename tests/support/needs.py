"""Skips a test, with the reason, when the machine lacks something that it needs."""

import os
import shutil
from pathlib import Path

import pytest


def program(name):
    return shutil.which(name) or pytest.skip(f"{name} is not installed")


def root():
    if os.geteuid() != 0:
        pytest.skip("needs root")


def public_data():
    folder = os.environ.get("STALLWATCH_TEST_DATA")
    return Path(folder) if folder else pytest.skip("STALLWATCH_TEST_DATA is not set")
