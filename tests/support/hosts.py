"""A host's /proc and /sys as folders that a test fills in."""

from pathlib import Path


class FixtureHost:
    def __init__(self, root):
        self.procfs, self.sysfs = Path(root, "proc"), Path(root, "sys")
        self.procfs.mkdir(parents=True)
        self.sysfs.mkdir()

    def proc(self, name, content):
        _write(self.procfs / name, content)

    def sys(self, name, content):
        _write(self.sysfs / name, content)


def _write(path, content):
    """In place, as the kernel's files change under a reader that keeps them open."""
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else f"{content}\n".encode())
