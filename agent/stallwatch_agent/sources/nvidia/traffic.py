"""PCIe and NVLink traffic of a card without GPM."""

import math
import threading
from contextlib import suppress
from queue import SimpleQueue
from typing import Any

import pynvml as nvml

from stallwatch_agent.sources.nvidia.calls import Calls, CardError, is_count
from stallwatch_agent.sources.rates import NamedRates

_ALL_LINKS = _BLANK = 0xFFFFFFFF
_PCIE = {
    nvml.NVML_PCIE_UTIL_RX_BYTES: "gpu_pcie_rx_bytes_per_second",
    nvml.NVML_PCIE_UTIL_TX_BYTES: "gpu_pcie_tx_bytes_per_second",
}
_NVLINK = {
    (nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_RX, _ALL_LINKS): "gpu_nvlink_rx_bytes_per_second",
    (nvml.NVML_FI_DEV_NVLINK_THROUGHPUT_DATA_TX, _ALL_LINKS): "gpu_nvlink_tx_bytes_per_second",
}


class PcieMeter:
    """The driver measures for 20 ms in each direction, so that happens between two samples.

    Its byte counters are no way out: they have 32 bits, and wrap several times a second.
    """

    def __init__(self) -> None:
        self._calls = Calls()
        self._orders: SimpleQueue[Any] = SimpleQueue()
        self._thread: threading.Thread | None = None
        self._measured: dict[str, float] | None = {}
        self._waits = 0

    def read(self, handle: Any) -> dict[str, float]:
        """Each measurement is handed out once, and not at all if it was long in coming."""
        measured = self._measured
        if measured is None or self._calls.unsupported:
            self._waits += 1
            return {}
        if self._thread is None:
            self._thread = threading.Thread(target=self._measure, name="pcie", daemon=True)
            self._thread.start()
        fresh = self._waits <= 1
        self._measured, self._waits = None, 0
        self._orders.put(handle)
        return measured if fresh else {}

    def _measure(self) -> None:
        while True:
            handle, measured = self._orders.get(), {}
            with suppress(CardError):  # The sampling thread sees and reports it too.
                for direction, signal in _PCIE.items():
                    rate = self._calls.get(nvml.nvmlDeviceGetPcieThroughput, handle, direction)
                    if rate is not None:
                        measured[signal] = math.inf if rate == _BLANK else rate * 1024.0
            self._measured = measured


class NvlinkMeter:
    def __init__(self) -> None:
        self._rates = NamedRates()
        self._has_links = True

    def read(self, calls: Calls, handle: Any, now: float) -> dict[str, float]:
        if not self._has_links:
            return {}
        fields = calls.get(nvml.nvmlDeviceGetFieldValues, handle, list(_NVLINK))
        if fields is None:
            return {}
        self._has_links = fields[0].nvmlReturn != nvml.NVML_ERROR_NOT_SUPPORTED
        kibibytes = {
            signal: field.value.ullVal
            for signal, field in zip(_NVLINK.values(), fields, strict=True)
            if not field.nvmlReturn
        }
        totals = {signal: count * 1024 for signal, count in kibibytes.items() if is_count(count)}
        blank = dict.fromkeys(kibibytes.keys() - totals.keys(), math.inf)
        return self._rates.update(totals, now) | blank
