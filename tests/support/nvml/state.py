"""The structures of state.h."""

from ctypes import Structure, c_char, c_double, c_int64
from typing import Any

MAX_GPUS, MAX_SLICES, MAX_PROCESSES, MAX_FAULTS, MAX_XIDS = 16, 8, 640, 16, 16
METERS = (
    "utilization",
    "memory_utilization",
    "sm_activity",
    "sm_occupancy",
    "tensor_activity",
    "dram_activity",
    "fp64_activity",
    "fp32_activity",
    "fp16_activity",
    "pcie_rx_bytes_per_second",
    "pcie_tx_bytes_per_second",
    "nvlink_rx_bytes_per_second",
    "nvlink_tx_bytes_per_second",
    "power_watts",
)


def _structure(*groups: tuple[Any, str]) -> Any:
    fields = [(name, kind) for kind, names in groups for name in names.split()]
    return type("Structure", (Structure,), {"_fields_": fields})


_Meters = _structure((c_double, "since"), (c_double * len(METERS), "level total"))
_Activity = _structure((c_int64, "page"), (_Meters * 2, "pages"))
_Process = _structure((c_int64, "pid memory_bytes slice"), (c_double, "utilization"))
_Slice = _structure(
    (c_char * 96, "uuid model"),
    (c_int64, "gpu_instance compute_instance gpu_slices compute_slices"),
    (c_double, "memory_used_bytes memory_total_bytes"),
    (_Activity, "activity"),
)
_Gpu = _structure(
    (c_char * 96, "uuid model"),
    (c_int64, "minor gpm nvlinks clock_event_reasons ecc_corrected_errors ecc_uncorrected_errors"),
    (c_int64, "remap_pending pcie_generation pcie_lanes pcie_max_generation pcie_max_lanes"),
    (c_double, "memory_used_bytes memory_total_bytes memory_reserved_bytes"),
    (c_double, "power_limit_watts power_default_limit_watts temperature_celsius"),
    (c_double, "sm_clock_hertz sm_clock_max_hertz memory_clock_hertz"),
    (_Activity, "activity"),
    (c_int64, "xid_count"),
    (c_int64 * MAX_XIDS, "xids"),
    (c_int64, "slice_count"),
    (_Slice * MAX_SLICES, "slices"),
    (c_int64, "process_count"),
    (_Process * MAX_PROCESSES, "processes"),
)
_Fault = _structure((c_char * 64, "function"), (c_int64, "gpu effect"))
State = _structure(
    (c_int64, "size gpu_count pcie_call_microseconds fault_count"),
    (_Fault * MAX_FAULTS, "faults"),
    (_Gpu * MAX_GPUS, "gpus"),
)
