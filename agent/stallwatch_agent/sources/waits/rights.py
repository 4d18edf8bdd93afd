"""Which rights the agent lacks to look into other processes."""

import os
import re
from contextlib import suppress
from pathlib import Path

_CAPABILITIES = {"SYS_PTRACE": 19, "DAC_READ_SEARCH": 2}
_DAC_OVERRIDE = 1


def missing_capabilities(status: str | None = None) -> list[str]:
    """`status` is the agent's own /proc/PID/status."""
    found = re.search(r"CapEff:\s*(\w+)", status or Path("/proc/self/status").read_text())
    held = int(found[1], 16) if found else 0
    held |= (held >> _DAC_OVERRIDE & 1) << _CAPABILITIES["DAC_READ_SEARCH"]
    return [name for name, bit in _CAPABILITIES.items() if not held >> bit & 1]


def what_is_out_of_reach(procfs: str) -> str:
    """Empty where every process can be read."""
    scope = 0
    with suppress(OSError, ValueError):
        scope = int(Path(procfs, "sys/kernel/yama/ptrace_scope").read_text())
    if scope >= 3:
        return "kernel.yama.ptrace_scope is 3, so no process can be read"
    if not (missing := missing_capabilities()):
        return ""
    lacks = f"the agent lacks {' and '.join(missing)}"
    if scope and "SYS_PTRACE" in missing:
        return f"{lacks} and kernel.yama.ptrace_scope is {scope}, so it reads only what it started"
    return f"{lacks}, so it reads only the processes of user {os.geteuid()}"


def why_forbidden(procfs: str) -> str:
    return what_is_out_of_reach(procfs) or "a security module, such as AppArmor, forbids it"


def why_unreadable(procfs: str, pid: int) -> str:
    try:
        Path(f"{procfs}/{pid}/task/{pid}/syscall").read_bytes()
    except PermissionError:
        return why_forbidden(procfs)
    except OSError:
        if os.path.exists(f"{procfs}/{pid}/stat"):
            return "this kernel does not show what threads wait in"
        return "its process has ended, or is in a PID namespace that the agent cannot see"
    return ""
