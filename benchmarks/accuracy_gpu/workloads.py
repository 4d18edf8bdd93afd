"""PyTorch workloads whose limit is fixed by design. Each runs until it is ended.

python -m benchmarks.accuracy_gpu.workloads DEVICE NAME [PARAMETER=VALUE ...]
"""

import hashlib
import mmap
import os
import random
import sys
import tempfile
import time
from collections.abc import Callable
from typing import Any

import torch

Step = Callable[[], object]
_MEBIBYTE = 2**20


def matrix_products(device: str, size: int, dtype: str) -> Step:
    left, right = torch.randn(2, size, size, device=device, dtype=getattr(torch, dtype))
    return lambda: left @ right


def training(device: str, size: int, batch: int) -> Step:
    layers = [(torch.nn.Linear(size, size), torch.nn.GELU()) for _ in range(4)]
    model = torch.nn.Sequential(*(module for layer in layers for module in layer))
    model.to(device, torch.bfloat16)
    optimizer = torch.optim.SGD(model.parameters(), lr=1e-4)
    inputs = torch.randn(batch, size, device=device, dtype=torch.bfloat16)

    def step() -> None:
        optimizer.zero_grad()
        model(inputs).square().mean().backward()
        optimizer.step()

    return step


def vector_sums(device: str, size: int) -> Step:
    left, right, result = torch.randn(3, size * size, device=device)
    return lambda: torch.add(left, right, out=result)


def token_decoding(device: str, size: int, batch: int) -> Step:
    """A few rows against weights that are far larger than the cache."""
    weights = torch.randn(8, size, size, device=device, dtype=torch.bfloat16)
    rows = torch.randn(batch, size, device=device, dtype=torch.bfloat16)
    return lambda: [rows @ layer for layer in weights]


def copies(device: str, size: int, direction: str) -> Step:
    on_host = torch.ones(size * size, pin_memory=device == "cuda")
    on_gpu = torch.ones(size * size, device=device)
    target, source = (on_gpu, on_host) if direction == "in" else (on_host, on_gpu)
    return lambda: target.copy_(source, non_blocking=True)


def tiny_kernels(device: str, elements: int) -> Step:
    values = torch.ones(elements, device=device)
    return lambda: [values.mul_(1.0) for _ in range(2000)]


def slow_loader(device: str, size: int, workers: int, decode_ms: int) -> Step:
    compute = matrix_products(device, size, "bfloat16")
    loader = (
        torch.utils.data.DataLoader(
            _Decoded(decode_ms),
            batch_size=None,
            num_workers=workers,
            multiprocessing_context="fork",
        )
        if workers
        else torch.utils.data.DataLoader(_Decoded(decode_ms), batch_size=None)
    )
    batches = iter(loader)
    return lambda: (next(batches).to(device), [compute() for _ in range(8)])


def slow_reads(device: str, size: int, reads: int) -> Step:
    """Scattered reads that bypass the page cache, as in a data set far larger than memory."""
    compute = matrix_products(device, size, "bfloat16")
    with tempfile.NamedTemporaryFile(dir="/var/tmp") as file:
        file.write(os.urandom(64 * _MEBIBYTE))
        file.flush()
        os.fsync(file.fileno())
        data = os.open(file.name, os.O_RDONLY | os.O_DIRECT)
    buffer = mmap.mmap(-1, _MEBIBYTE)

    def step() -> None:
        for _ in range(reads):
            os.preadv(data, [buffer], random.randrange(64) * _MEBIBYTE)
        compute()

    return step


def few_requests(device: str, size: int, per_second: int) -> Step:
    compute = matrix_products(device, size, "bfloat16")

    def step() -> None:
        time.sleep(random.expovariate(per_second))
        for _ in range(8):
            compute()

    return step


def stuck_kernel(device: str) -> Step:
    """Spins on the GPU without touching memory, as a collective does while a peer is missing."""
    if device != "cuda":
        return idle_hold(device, 16)
    return lambda: torch.cuda._sleep(2 * 10**9)


def idle_hold(device: str, size: int) -> Step:
    model = torch.ones(size, size, device=device)

    def step() -> object:
        time.sleep(0.5)
        return model

    return step


class _Decoded:
    def __init__(self, decode_ms: int) -> None:
        self._seconds = decode_ms / 1000

    def __len__(self) -> int:
        return 10**6

    def __getitem__(self, index: int) -> Any:
        done = time.thread_time() + self._seconds
        while time.thread_time() < done:
            hashlib.sha256(bytes(2**16)).digest()
        return torch.zeros(1024)


def main(device: str, name: str, *pairs: str) -> None:
    texts = dict(pair.split("=") for pair in pairs)
    parameters = {key: int(text) if text.isdecimal() else text for key, text in texts.items()}
    if device != "cuda":
        torch.set_num_threads(1)
        parameters |= {key: 64 for key in ("size", "batch") if key in parameters}
    step: Step = globals()[name](device, **parameters)
    synchronize = torch.cuda.synchronize if device == "cuda" else torch.cpu.synchronize
    step()
    synchronize()
    print("ready", flush=True)
    while True:
        step()
        synchronize()


if __name__ == "__main__":
    main(*sys.argv[1:])
