"""Finds the programs that `.ci/install-cluster-tools` installs."""

import os
import platform
import subprocess
from pathlib import Path

import pytest

_CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
TOOLS = Path(os.environ.get("STALLWATCH_CLUSTER_TOOLS") or _CACHE / "stallwatch/cluster-tools")
DEBIAN = TOOLS / "debian"
LIBRARY_FOLDER = f"usr/lib/{platform.machine()}-linux-gnu"


def require():
    """Whoever asked for the cluster tests wants to hear that they could not run."""
    if os.geteuid() != 0:
        pytest.fail("the cluster tests need root", pytrace=False)
    if not Path("/sys/fs/cgroup/memory").is_dir():
        pytest.fail("the cluster tests need cgroup v1", pytrace=False)
    if not (TOOLS / "installed").exists():
        pytest.fail("run .ci/install-cluster-tools first", pytrace=False)


def environment(folder):
    """Nothing is inherited but PATH, so no proxy or kubeconfig can lead out of the lab."""
    programs = [folder / "bin", TOOLS / "bin", DEBIAN / "usr/bin", DEBIAN / "usr/sbin"]
    return {
        "PATH": os.pathsep.join([*map(str, programs), os.environ["PATH"], "/usr/sbin", "/sbin"]),
        "HOME": str(folder),
        "KUBECONFIG": str(folder / "kubeconfig"),
        "LD_LIBRARY_PATH": str(DEBIAN / LIBRARY_FOLDER),
        "XTABLES_LIBDIR": str(DEBIAN / LIBRARY_FOLDER / "xtables"),
    }


def run(*command, check=True, **options):
    """Returns the output; a failure carries all that the command said."""
    words = [str(word) for word in command]
    done = subprocess.run(words, capture_output=True, text=True, timeout=300, **options)
    if check and done.returncode:
        raise AssertionError(f"{' '.join(words)} failed:\n{done.stdout}{done.stderr}")
    return done.stdout
