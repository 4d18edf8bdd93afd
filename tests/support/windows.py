"""Builds protocol windows from a few figures. A signal is one value, or a list of samples."""

from stallwatch_proto import ingest_pb2 as pb
from stallwatch_proto.columns import pack_series

START_MS = 1_767_225_600_000  # 2026-01-01T00:00:00Z
H100 = "NVIDIA H100 80GB HBM3"


def workload(name="resnet", owner="vision", kind="pod", instance=None, labels=None, **signals):
    identity = {"kind": kind, "owner": owner, "name": name, "instance": instance or f"{name}-0"}
    return {"identity": identity | {"labels": labels or {}}, "signals": signals}


def gpu(*holders, uuid=None, model=H100, shares=None, fields=None, **signals):
    """`holders` come from `workload` and split the card evenly, unless `shares` are given."""
    shares = shares or [1 / len(holders) for _ in holders]
    return {
        "uuid": uuid,
        "model": model,
        "holders": list(zip(holders, shares, strict=True)),
        "fields": fields or {},
        "signals": signals,
    }


def window(*gpus, start_ms=START_MS, seconds=10, samples=10, node="n1", host=None, **fields):
    duration_ms = round(seconds * 1000)
    built = pb.Window(
        **{"cluster": "default", "boot_id": f"boot-{node}"} | fields,
        node=node,
        start_unix_ms=start_ms,
        duration_ms=duration_ms,
        sample_offsets_ms=[duration_ms * (i + 1) // samples for i in range(samples)],
    )

    def pack(signals, into):
        series = {n: v if isinstance(v, list) else [v] * samples for n, v in signals.items()}
        pack_series(series, into)

    pack(host or {}, built.host)
    listed = []
    for index, card in enumerate(gpus):
        uuid = f"GPU-{node}-{index}" if card["uuid"] is None else card["uuid"]
        device = built.devices.add(uuid=uuid, index=index, model=card["model"], **card["fields"])
        pack(card["signals"], device.columns)
        for holder, share in card["holders"]:
            if holder not in listed:
                listed.append(holder)
                pack(holder["signals"], built.workloads.add(**holder["identity"]).columns)
            device.allocations.add(workload=listed.index(holder), share=share)
    return built
