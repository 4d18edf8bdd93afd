"""Xid errors. The driver tells only of those raised after a card was registered."""

import ctypes
from collections import deque
from typing import Any

import pynvml as nvml

_MOST_AT_ONCE = 256


class XidListener:
    def __init__(self) -> None:
        self._events: Any = None
        self._tried: set[int] = set()
        self._indices: dict[int | None, int] = {}
        self._raised: dict[int, deque[int]] = {}

    def poll(self, handles: dict[int, Any]) -> None:
        for index in handles.keys() - self._tried:
            self._tried.add(index)
            self._register(index, handles[index])
        for _ in range(_MOST_AT_ONCE if self._indices else 0):
            try:
                event = nvml.nvmlEventSetWait_v2(self._events, 0)
            except nvml.NVMLError:  # A timeout, mostly; a lost card shows in its own calls.
                return
            if (known := self._indices.get(_address(event.device))) is not None:
                self._raised[known].append(event.eventData & 0xFFFFFFFF)

    def take(self, index: int) -> tuple[int, ...] | None:
        """What a card has raised since it was last asked; None if it cannot be listened to."""
        raised = self._raised.get(index)
        return None if raised is None else tuple(raised.popleft() for _ in range(len(raised)))

    def _register(self, index: int, handle: Any) -> None:
        try:
            if self._events is None:
                self._events = nvml.nvmlEventSetCreate()
            nvml.nvmlDeviceRegisterEvents(handle, nvml.nvmlEventTypeXidCriticalError, self._events)
        except nvml.NVMLError:
            return
        self._indices[_address(handle)] = index
        self._raised[index] = deque(maxlen=_MOST_AT_ONCE)


def _address(handle: Any) -> int | None:
    return ctypes.cast(handle, ctypes.c_void_p).value
