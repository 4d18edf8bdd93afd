"""Which signals a node gave in a few windows, which it did not, and how to get those."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase

from stallwatch_agent.sources.source import SourceState
from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto.signals import GPU_SIGNALS, HOST_SIGNALS, WORKLOAD_SIGNALS, Signal

BROKEN: tuple[str, ...] = (SourceState.FAILED, SourceState.STALLED, SourceState.UNREAD)

_MOUNTS = "In a container, mount the host's /proc and /sys, and pass --procfs and --sysfs."
_OWN_CGROUP = "Read for a workload with a cgroup of its own, such as a pod, container or Slurm job."
# The first pattern that matches a missing signal's name speaks for it.
_SIGNAL_ADVICE = (
    ("host_*_pressure*", "Needs Linux 4.20 or newer; some distributions need psi=1 at boot."),
    ("host_nfs_*", "Measured while an NFS filesystem is mounted and in use."),
    ("host_rdma_*", "Measured on active InfiniBand, RoCE and EFA ports."),
    ("host_disk_latency_*", "Measured while a disk is in use."),
    (
        "host_network_capacity_* host_network_utilization",
        "Needs a link that states its speed; virtual ones often do not.",
    ),
    ("host_*", _MOUNTS),
    (
        "gpu_*_activity gpu_sm_occupancy",
        "Needs NVIDIA's GPM (Hopper or newer), and in some containers privileges.",
    ),
    ("gpu_nvlink_*", "Measured on GPUs with NVLink."),
    ("gpu_ecc_*", "Needs an NVIDIA GPU with ECC switched on: nvidia-smi -e 1."),
    ("gpu_processes", "Needs the host's process ids: hostPID in a pod, --pid=host in Docker."),
    ("gpu_*", "This GPU or its driver does not report it."),
    ("workload_*_limit_* workload_cpu_throttled", "Read for a workload that has such a limit."),
    (
        "workload_network_* workload_tcp_*",
        "Read for a workload with a network namespace of its own.",
    ),
    (
        "workload_*thread* workload_*worker*",
        "Read for a workload that has such processes, such as a GPU's holder.",
    ),
    ("workload_*", _OWN_CGROUP),
)
_MIG_ADVICE = "NVIDIA gives no utilization under MIG; slices report activity where there is GPM."
_GPM_REFUSED = (
    "The driver refuses the activity counters. SYS_ADMIN may not be enough: run the container "
    "privileged, as the chart's agent.privileged does."
)
_RIGHTS = (
    "Run as root, or grant SYS_PTRACE and DAC_READ_SEARCH, as the chart's agent.inspect and the "
    "systemd unit do."
)
# The source, words in its detail, and the advice.
_SOURCE_ADVICE = (
    ("nvidia", "agent.nvml", ""),  # The chart's hint, in the detail, knows better.
    ("nvidia", "nvmlgpm", _GPM_REFUSED),
    ("nvidia", "not found", "With NVIDIA GPUs: install the driver, or pass --nvml-library."),
    ("nvidia", "not loaded", "Load the driver's kernel module: modprobe nvidia."),
    ("nvidia", "mismatch", "The library and the kernel module differ in version: reboot."),
    ("nvidia", "permission", "Run as root; in a container, add the SYS_ADMIN capability."),
    ("nvidia", "no gpu is visible", "In a container, set NVIDIA_VISIBLE_DEVICES=all."),
    ("nvidia", "lost", "The GPU has left the bus: look for Xid 79 in dmesg, and reboot."),
    ("nvidia", "", "Check that nvidia-smi works here."),
    ("amd", "may not open", "In the chart, set agent.nvml=amd; in Docker, pass every --device."),
    ("waits", "is off", "Pass --inspect code to see what jobs wait in, and at which line."),
    ("waits", "is 3", "Only a reboot can lower that setting."),
    ("waits", "lacks", _RIGHTS),
    ("waits", "not installed", "Install it beside stallwatch: pip install py-spy."),
    ("waits", "process ids", "Use hostPID in a pod, or --pid=host in Docker."),
    ("serving", "is off", "Pass --serving auto to read inference servers' queues and tokens."),
    ("serving", "lacks", _RIGHTS),
    (
        "serving",
        "networkpolicy",
        "Let the agent's pods reach that port: docs/inference-servers.md.",
    ),
    ("serving", "no route", "Have it listen on 0.0.0.0, or grant the agent those rights."),
    (
        "serving",
        "names no other",
        "Name its port in that flag, or in the pod's stallwatch/serving.",
    ),
)


@dataclass(frozen=True, slots=True)
class Missing:
    signals: list[str]
    advice: str


@dataclass(frozen=True, slots=True)
class SignalsFound:
    available: list[str]
    missing: list[Missing]


@dataclass(frozen=True, slots=True)
class SourceDiagnosis:
    name: str
    state: str
    detail: str
    advice: str


@dataclass(frozen=True, slots=True)
class GpuDiagnosis:
    index: int
    uuid: str
    model: str
    state: str
    slices: list[str]
    holders: list[str]
    holders_unknown: str
    signals: SignalsFound


@dataclass(frozen=True, slots=True)
class Diagnosis:
    node: str
    healthy: bool
    sources: list[SourceDiagnosis]
    host: SignalsFound
    gpus: list[GpuDiagnosis]
    workloads: SignalsFound


def diagnose(windows: Sequence[pb.Window]) -> Diagnosis:
    longest = max(windows, key=lambda window: len(window.sample_offsets_ms))
    sources = [_source(source) for source in longest.health.sources]
    gpus = [_gpu(device, longest, windows) for device in longest.devices]
    broken = any(source.state in BROKEN for source in sources)
    return Diagnosis(
        node=longest.node,
        healthy=not broken and all(gpu.state == "ok" for gpu in gpus),
        sources=sources,
        host=_coverage(HOST_SIGNALS, (window.host for window in windows)),
        gpus=gpus,
        workloads=_coverage(WORKLOAD_SIGNALS, (w.columns for n in windows for w in n.workloads)),
    )


def _source(source: pb.SourceHealth) -> SourceDiagnosis:
    fitting = (
        advice
        for name, words, advice in _SOURCE_ADVICE
        if name == source.name and source.state != "ok" and words in source.detail.lower()
    )
    return SourceDiagnosis(source.name, source.state, source.detail, next(fitting, ""))


def _gpu(device: pb.Device, window: pb.Window, windows: Sequence[pb.Window]) -> GpuDiagnosis:
    identity = device.uuid, device.index
    columns = (d.columns for each in windows for d in each.devices if (d.uuid, d.index) == identity)
    special = [("gpu_*utilization", _MIG_ADVICE)] if device.slices else []
    if device.state != pb.DEVICE_STATE_OK:
        special = [("*", "This GPU cannot be read: see its source.")]
    holders = [window.workloads[allocation.workload] for allocation in device.allocations]
    return GpuDiagnosis(
        index=device.index,
        uuid=device.uuid,
        model=device.model,
        state=pb.DeviceState.Name(device.state).removeprefix("DEVICE_STATE_").lower(),
        slices=[each.profile for each in device.slices],
        holders=[f"{holder.kind} {holder.owner}/{holder.name}" for holder in holders],
        holders_unknown=device.holders_unknown,
        signals=_coverage(GPU_SIGNALS, columns, special),
    )


def _coverage(
    signals: Sequence[Signal],
    blocks: Iterable[pb.Columns],
    special_advice: Sequence[tuple[str, str]] = (),
) -> SignalsFound:
    given = {each for block in blocks for each in (*block.float_ids, *block.integer_ids)}
    rules = [
        (pattern, advice)
        for patterns, advice in (*special_advice, *_SIGNAL_ADVICE)
        for pattern in patterns.split()
    ]
    missing: dict[str, list[str]] = {}
    for name in (signal.name for signal in signals if signal.id not in given):
        advice = next(advice for pattern, advice in rules if fnmatchcase(name, pattern))
        missing.setdefault(advice, []).append(name)
    return SignalsFound(
        [signal.name for signal in signals if signal.id in given],
        [Missing(names, advice) for advice, names in missing.items()],
    )
