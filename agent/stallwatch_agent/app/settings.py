"""What an agent is told. Values are checked here, and trusted from here on."""

import socket
from dataclasses import dataclass, field
from pathlib import Path

from stallwatch_agent.delivery.settings import TlsSettings, UplinkSettings
from stallwatch_agent.owners.settings import (
    KUBELET_SOCKET,
    SLURM_DIR,
    ApiServer,
    SlurmSource,
    WorkloadSettings,
)
from stallwatch_proto import wire
from stallwatch_proto.errors import StallwatchError
from stallwatch_proto.units import Address

# Commands take every setting from here.
__all__ = [
    "DEFAULT_SPOOL_BYTES",
    "KUBELET_SOCKET",
    "SLURM_DIR",
    "AgentSettings",
    "ApiServer",
    "SamplingSettings",
    "SlurmSource",
    "TlsSettings",
    "UplinkSettings",
    "WorkloadSettings",
]

MIN_INTERVAL_SECONDS = 0.1
MAX_INTERVAL_SECONDS = 300
# Half of the protocol's limit, since a late sample lengthens its window.
MAX_WINDOW_SECONDS = wire.MAX_WINDOW_MS // 2000
MIN_SPOOL_BYTES = 64 * 2**10
DEFAULT_SPOOL_BYTES = 128 * 2**20


@dataclass(frozen=True, slots=True)
class SamplingSettings:
    node: str = field(default_factory=socket.gethostname)
    cluster: str = "default"
    interval_seconds: float = 1
    window_seconds: float = 10
    procfs: Path = Path("/proc")
    sysfs: Path = Path("/sys")
    nvml_library: Path | None = None
    """Where the library is, if not in one of the usual places."""
    nvml_hint: str = ""

    def __post_init__(self) -> None:
        for flag, name in (("--node", self.node), ("--cluster", self.cluster)):
            if not wire.is_name(name):
                raise StallwatchError(
                    f"{flag} must be from 1 to {wire.MAX_NAME_LENGTH} printable characters"
                )
        if not MIN_INTERVAL_SECONDS <= self.interval_seconds <= MAX_INTERVAL_SECONDS:
            raise StallwatchError("--interval must be from 0.1s to 5m")
        if self.window_seconds > MAX_WINDOW_SECONDS:
            raise StallwatchError(f"--window must be at most {MAX_WINDOW_SECONDS // 60}m")
        samples, rest = divmod(self.window_ms, self.interval_ms)
        if rest or not 1 <= samples <= wire.MAX_SAMPLES:
            raise StallwatchError(
                f"--window ({self.window_seconds:g}s) must be --interval "
                f"({self.interval_seconds:g}s) times a whole number from 1 to {wire.MAX_SAMPLES}"
            )

    @property
    def interval_ms(self) -> int:
        return round(self.interval_seconds * 1000)

    @property
    def window_ms(self) -> int:
        return round(self.window_seconds * 1000)


@dataclass(frozen=True, slots=True)
class AgentSettings:
    data_dir: Path
    uplink: UplinkSettings
    sampling: SamplingSettings = field(default_factory=SamplingSettings)
    workloads: WorkloadSettings = field(default_factory=WorkloadSettings)
    spool_max_bytes: int = DEFAULT_SPOOL_BYTES
    health_address: Address | None = None

    def __post_init__(self) -> None:
        if self.spool_max_bytes < MIN_SPOOL_BYTES:
            raise StallwatchError(f"--spool-max-size must be at least {MIN_SPOOL_BYTES >> 10}KiB")
