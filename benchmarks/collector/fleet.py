"""Synthetic node-windows of eight GPUs and two workloads, with every signal and realistic noise."""

import random
import uuid

from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto.columns import pack_series
from stallwatch_proto.signals import GPU_SIGNALS, HOST_SIGNALS, WORKLOAD_SIGNALS, Kind, Signal
from stallwatch_proto.wire import encode_window

GPUS = 8
WINDOW_MS = 10_000
_SAMPLES = 10
_VARIANTS = 64
_OWNERS = 40
_TYPICAL = {"ratio": 0.1, "bytes": 4e10, "bytes/s": 5e7, "1/s": 40, "seconds": 0.001, "cores": 4}
# What a real node reports unchanged from sample to sample.
_CONSTANT = {
    "host_cpu_cores": 128,
    "host_memory_total_bytes": 2e12,
    "host_network_capacity_bytes_per_second": 1.25e10,
    "host_rdma_capacity_bytes_per_second": 4e11,
    "gpu_memory_total_bytes": 8.5e10,
    "gpu_memory_used_bytes": 6e10,
    "gpu_power_limit_watts": 700,
    "gpu_power_default_limit_watts": 700,
    "gpu_sm_clock_hertz": 1.98e9,
    "gpu_sm_clock_max_hertz": 1.98e9,
    "gpu_memory_clock_hertz": 2.6e9,
    "gpu_pcie_generation": 5,
    "gpu_pcie_max_generation": 5,
    "gpu_pcie_lanes": 16,
    "gpu_pcie_max_lanes": 16,
    "gpu_processes": 1,
    "workload_processes": 36,
    "workload_cpu_allowed_cores": 128,
    "workload_cpu_limit_cores": 32,
    "workload_memory_limit_bytes": 5e11,
}
_FED = {"gpu_utilization": 0.97, "gpu_sm_activity": 0.85, "gpu_tensor_activity": 0.55}
_STARVED = {"gpu_utilization": 0.35, "gpu_sm_activity": 0.3, "workload_cpu_throttled": 0.9}


def _fill(signals: tuple[Signal, ...], state: dict[str, float], into: pb.Columns) -> None:
    levels = {"gpu_power_watts": 500.0, "gpu_temperature_celsius": 60.0} | state
    series: dict[str, list[float]] = {}
    for signal in signals:
        if signal.name in _CONSTANT or signal.kind is not Kind.GAUGE:
            series[signal.name] = [_CONSTANT.get(signal.name, 0)] * _SAMPLES
        else:
            level = levels.get(signal.name, _TYPICAL.get(signal.unit.name, 0.1))
            series[signal.name] = [level * random.uniform(0.97, 1.03) for _ in range(_SAMPLES)]
    pack_series(series, into)


def _variant(number: int) -> pb.Window:
    window = pb.Window(cluster="bench", origin="synthetic", duration_ms=WINDOW_MS)
    window.sample_offsets_ms.extend(range(1000, WINDOW_MS + 1, 1000))
    _fill(HOST_SIGNALS, {}, window.host)
    states = [_FED, _STARVED if number % 3 else _FED]
    for state in states:
        _fill(WORKLOAD_SIGNALS, state, window.workloads.add(kind="pod").columns)
    for index in range(GPUS):
        holder = index * len(states) // GPUS
        device = window.devices.add(index=index, model="NVIDIA H100 80GB HBM3")
        _fill(GPU_SIGNALS, states[holder], device.columns)
        device.allocations.add(workload=holder, share=1, memory_bytes=6 * 10**10, processes=1)
    for name in ("cpu", "memory", "pressure", "disks", "network", "rdma", "nvidia", "workloads"):
        window.health.sources.add(name=name, state="ok")
    return window


class Fleet:
    def __init__(self) -> None:
        random.seed(0)
        self.variants = [_variant(number) for number in range(_VARIANTS)]

    def payload(self, node: int, start_ms: int) -> bytes:
        window = random.choice(self.variants)
        window.node, window.start_unix_ms = f"node-{node:05}", start_ms
        window.boot_id = str(uuid.UUID(int=node))
        for device in window.devices:
            device.uuid = f"GPU-{uuid.uuid5(uuid.NAMESPACE_OID, f'{node}/{device.index}')}"
        for place, workload in enumerate(window.workloads):
            job = node // 4 * 2 + place  # Each job spans four nodes.
            workload.owner, workload.name = f"team-{job % _OWNERS}", f"train-{job}"
            workload.instance = f"train-{job}-{node % 4}"
        return encode_window(window)
