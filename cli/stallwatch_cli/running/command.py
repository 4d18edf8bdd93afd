"""Runs the user's command so that it cannot tell that it is watched."""

import contextlib
import errno
import os
import resource
import shutil
import signal
import socket
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple, NoReturn

_FORWARDED = {
    *(signal.SIGHUP, signal.SIGINT, signal.SIGQUIT, signal.SIGTERM),
    *(signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM),
}
_AWAITED = _FORWARDED | {signal.SIGCHLD}
_WITNESS_SECONDS = 0.05
NOT_FOUND, NOT_EXECUTABLE = 127, 126


class Ending(NamedTuple):
    at: float
    """By the monotonic clock."""
    code: int
    """The exit code, or minus the number of the fatal signal."""

    @property
    def shell_status(self) -> int:
        return self.code if self.code >= 0 else 128 - self.code


class Command:
    """Forks at once and holds the child at a gate, so that the watching can be ready first.

    Make it before any thread starts: it forks, and threads must inherit its signal mask.
    """

    def __init__(self, arguments: Sequence[str], redirections: Mapping[int, int]) -> None:
        """`redirections` gives the descriptors that replace some of the standard ones."""
        mask = signal.pthread_sigmask(signal.SIG_BLOCK, _AWAITED)
        # If it were ignored, the kernel would discard the command's exit status.
        on_child = signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        self._gate, childs_end = socket.socketpair()
        self.pid = os.fork()
        if self.pid == 0:
            try:
                self._gate.close()
                signal.signal(signal.SIGCHLD, on_child)
                _restore_signals(mask)
                if childs_end.recv(1):
                    for standard, replacement in redirections.items():
                        os.dup2(replacement, standard)
                    _execute(arguments)
            except OSError as error:
                childs_end.send(bytes([error.errno or errno.EINVAL]))
            finally:
                os._exit(NOT_FOUND)
        childs_end.close()
        self._witness = _Witness()

    def start(self) -> OSError | None:
        """Returns why the command could not be executed, if so."""
        with self._gate, contextlib.suppress(ConnectionError):  # A signal ended it at the gate.
            self._gate.send(b"!")
            if failure := self._gate.recv(1):  # The child's end closes by itself on success.
                return OSError(failure[0], os.strerror(failure[0]))
        return None

    def wait(self) -> Ending:
        """Passes signals on until the command ends. It stays a zombie, for a last sample."""
        while not (ended := os.waitid(os.P_PID, self.pid, os.WEXITED | os.WNOHANG | os.WNOWAIT)):
            received = signal.sigwaitinfo(_AWAITED)
            if received.si_signo != signal.SIGCHLD and not self._has_it_too(received):
                with contextlib.suppress(PermissionError):  # As when it is sudo.
                    os.kill(self.pid, received.si_signo)
        exited = ended.si_code == os.CLD_EXITED
        return Ending(time.monotonic(), ended.si_status if exited else -ended.si_status)

    def reap(self) -> float:
        """Returns the CPU time of the command and of the descendants that were waited for."""
        self._witness.dismiss()
        usage = os.wait4(self.pid, 0)[2]
        return usage.ru_utime + usage.ru_stime

    def _has_it_too(self, received: signal.struct_siginfo) -> bool:
        to_group = self._witness.also_got(received.si_signo)
        return received.si_pid == self.pid or (to_group and os.getpgid(self.pid) == os.getpgrp())


class _Witness:
    """An idle process in our group. Ctrl-C and most schedulers signal the whole group, and the
    command must not get such a signal twice; nothing else tells it from one sent to us alone.
    """

    def __init__(self) -> None:
        self._line, theirs = socket.socketpair()
        self._pid = os.fork()
        if self._pid == 0:
            try:
                # It must not hold the command's pipes open.
                os.closerange(0, theirs.fileno())
                os.closerange(theirs.fileno() + 1, os.sysconf("SC_OPEN_MAX"))
                while asked := theirs.recv(1):
                    got = signal.sigtimedwait([asked[0]], _WITNESS_SECONDS)
                    theirs.send(b"y" if got else b"n")
            finally:
                os._exit(0)
        theirs.close()

    def also_got(self, number: int) -> bool:
        self._line.settimeout(5)
        try:
            self._line.send(bytes([number]))
            return self._line.recv(1) == b"y"
        except OSError:
            return False

    def dismiss(self) -> None:
        self._line.close()
        os.kill(self._pid, signal.SIGKILL)
        os.waitpid(self._pid, 0)


def _restore_signals(mask: set[int | signal.Signals]) -> None:
    """Undoes what Python did at its start."""
    if signal.getsignal(signal.SIGINT) is not signal.SIG_IGN:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    signal.signal(signal.SIGXFSZ, signal.SIG_DFL)
    signal.pthread_sigmask(signal.SIG_SETMASK, mask)


def _execute(arguments: Sequence[str]) -> None:
    # Not os.environ, to which Python adds LC_CTYPE where the locale is C.
    entries = Path("/proc/self/environ").read_bytes().split(b"\0")
    pairs = (entry.partition(b"=") for entry in entries)
    environment = {name: value for name, equals, value in pairs if name and equals}
    if not arguments[0]:
        raise OSError(errno.ENOENT, "")
    try:
        os.execvpe(arguments[0], list(arguments), environment)
    except OSError as error:
        if error.errno != errno.ENOEXEC:
            raise
        # A script with no #! line, which a shell would run.
        script = shutil.which(arguments[0]) or arguments[0]
        os.execve("/bin/sh", ["sh", script, *arguments[1:]], environment)


def end_like(ending: Ending) -> NoReturn:
    """A shell stops a loop on Ctrl-C only if its child died of the signal, so we do too."""
    if ending.code < 0:
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        with contextlib.suppress(OSError, ValueError):  # SIGKILL has no handler to reset.
            signal.signal(-ending.code, signal.SIG_DFL)
        signal.pthread_sigmask(signal.SIG_UNBLOCK, [-ending.code])
        signal.raise_signal(-ending.code)
    raise SystemExit(ending.shell_status)
