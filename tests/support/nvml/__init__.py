"""Builds and drives a stand-in libnvidia-ml.so.1, which the real binding loads.

    nvml = StandInNvml.create(folder, gpus=8)   # Start programs with `nvml.env`.
    nvml.gpus[0].set(utilization=0.9, power_watts=650)
    StandInNvml(folder).gpus[0].feed(0.02, utilization=1)   # From any other process.

Values have the catalogue's names without `gpu_`, and its units. Needs only Python and `cc`.
"""

import ctypes
import fcntl
import functools
import mmap
import subprocess
import tempfile
import time
import uuid
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple, Self

from .state import MAX_XIDS, METERS, State

LIBRARY = "libnvidia-ml.so.1"
HANG, CRASH = -1, -2
NOT_SUPPORTED, NO_PERMISSION, DRIVER_NOT_LOADED = 3, 4, 9
GPU_IS_LOST, RESET_REQUIRED, VERSION_MISMATCH, UNKNOWN = 15, 16, 18, 999

IDLE_H100 = {
    "model": "NVIDIA H100 80GB HBM3",
    "gpm": True,
    "nvlinks": 18,
    "power_watts": 70,
    "power_limit_watts": 700,
    "power_default_limit_watts": 700,
    "memory_total_bytes": 81_559 * 2**20,
    "memory_reserved_bytes": 480 * 2**20,
    "temperature_celsius": 35,
    "sm_clock_hertz": 1.98e9,
    "sm_clock_max_hertz": 1.98e9,
    "memory_clock_hertz": 2.619e9,
    "pcie_generation": 5,
    "pcie_max_generation": 5,
    "pcie_lanes": 16,
    "pcie_max_lanes": 16,
}


class Process(NamedTuple):
    pid: int
    memory_bytes: int = 2**30  # -1 is "not available".
    utilization: float = 0
    slice: int = -1  # Its place in `StandInGpu.slices`.


class StandInDevice:
    """A card or a MIG slice."""

    def __init__(self, fields: Any, lock: int) -> None:
        self._fields = fields
        self._lock = lock

    @property
    def uuid(self) -> str:
        return str(self._fields.uuid.decode())

    def set(self, **values: Any) -> None:
        """Holds these values from now on. Utilization and GPM report means over time."""
        self._advance({name: values.pop(name) for name in METERS if name in values}, None)
        for name, value in values.items():
            getattr(self._fields, name)  # ctypes would accept a misspelt name.
            setattr(self._fields, name, value.encode() if isinstance(value, str) else value)

    def feed(self, seconds: float, **levels: float) -> None:
        """Counts `seconds` just past as spent at these levels, instead of the ones set."""
        self._advance(levels, seconds)

    def _advance(self, levels: dict[str, float], seconds: float | None) -> None:
        activity = self._fields.activity
        fcntl.lockf(self._lock, fcntl.LOCK_EX)
        try:
            old, now = activity.pages[activity.page % 2], time.monotonic()
            level, elapsed = old.level[:], now - old.since
            total = [t + rate * elapsed for t, rate in zip(old.total[:], level, strict=True)]
            for name, value in levels.items():
                meter = METERS.index(name)
                if seconds is None:
                    level[meter] = value
                else:
                    total[meter] += (value - level[meter]) * seconds
            new = activity.pages[(activity.page + 1) % 2]
            new.since, new.level[:], new.total[:] = now, level, total
            activity.page += 1
        finally:
            fcntl.lockf(self._lock, fcntl.LOCK_UN)


class StandInGpu(StandInDevice):
    @property
    def slices(self) -> list[StandInDevice]:
        card = self._fields
        return [StandInDevice(each, self._lock) for each in card.slices[: card.slice_count]]

    def set_processes(self, processes: Sequence[Process | int]) -> None:
        for place, given in enumerate(processes):
            process = Process(given) if isinstance(given, int) else given
            for name, value in process._asdict().items():
                setattr(self._fields.processes[place], name, value)
        self._fields.process_count = len(processes)

    def set_slices(self, profiles: Sequence[str]) -> None:
        """Turns MIG on with profiles such as "3g.40gb", or off with none."""
        for place, profile in enumerate(profiles):
            size, gigabytes = map(int, profile.removesuffix("gb").split("g."))
            StandInDevice(self._fields.slices[place], self._lock).set(
                uuid=f"MIG-{uuid.uuid5(uuid.NAMESPACE_OID, f'{self.uuid}/{place}/{profile}')}",
                model=f"{self._fields.model.decode()} MIG {profile}",
                gpu_instance=place + 1,
                gpu_slices=size,
                compute_slices=size,
                memory_total_bytes=gigabytes * 2**30,
            )
        self._fields.slice_count = len(profiles)

    def raise_xid(self, number: int) -> None:
        self._fields.xids[self._fields.xid_count % MAX_XIDS] = number
        self._fields.xid_count += 1


class StandInNvml:
    def __init__(self, folder: Path | str) -> None:
        """Attaches to a folder made by `create`."""
        self.folder = Path(folder)
        self.library = self.folder / LIBRARY
        self.env = {"LD_LIBRARY_PATH": str(self.folder)}
        self._file = (self.folder / "state").open("r+b")
        self._state = State.from_buffer(mmap.mmap(self._file.fileno(), 0))

    @classmethod
    def create(
        cls,
        folder: Path | str,
        gpus: int = 1,
        *,
        without_symbols: Sequence[str] = (),
        pcie_call_seconds: float = 0.02,
        **values: Any,
    ) -> Self:
        """Idle H100s, unless `values` say otherwise. UUIDs differ from folder to folder."""
        folder = Path(folder).absolute()
        folder.mkdir(parents=True, exist_ok=True)
        (folder / LIBRARY).write_bytes(_compile(tuple(without_symbols)))
        (folder / "state").write_bytes(bytes(ctypes.sizeof(State)))
        nvml = cls(folder)
        nvml._state.size = ctypes.sizeof(State)
        nvml._state.gpu_count = gpus
        nvml._state.pcie_call_microseconds = round(pcie_call_seconds * 1e6)
        for index, gpu in enumerate(nvml.gpus):
            name = f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, f'{folder}/{index}')}"
            gpu.set(**{"uuid": name, "minor": index} | IDLE_H100 | values)
        return nvml

    @property
    def gpus(self) -> list[StandInGpu]:
        cards = self._state.gpus[: self._state.gpu_count]
        return [StandInGpu(card, self._file.fileno()) for card in cards]

    def inject(self, effect: int, function: str = "nvml", gpu: int = -1) -> None:
        """Calls whose name starts with `function` return this code, HANG or CRASH."""
        fault = self._state.faults[self._state.fault_count]
        fault.function, fault.gpu, fault.effect = function.encode(), gpu, effect
        self._state.fault_count += 1

    def heal(self) -> None:
        """Ends every injected fault, and lets hung calls return."""
        self._state.fault_count = 0
        for fault in self._state.faults:
            fault.effect = 0


@functools.cache
def _compile(without_symbols: tuple[str, ...]) -> bytes:
    with tempfile.TemporaryDirectory() as scratch:
        built, exports = Path(scratch, LIBRARY), Path(scratch, "exports")
        hidden = "".join(f"{symbol};" for symbol in without_symbols)
        exports.write_text(f"{{ global: nvml*; local: {hidden} *; }};")
        source = Path(__file__).with_name("library.c")
        linking = f"-Wl,-soname,{LIBRARY},--version-script,{exports}"
        subprocess.run(["cc", "-shared", "-fPIC", linking, "-o", built, source, "-ldl"], check=True)
        return built.read_bytes()
