"""Ids derived from names. They are stored, so the derivation never changes."""

import hashlib
import json
from functools import lru_cache

from stallwatch_collector.model.serving import ServiceKey
from stallwatch_collector.model.window import Workload

NOBODY = 0
OTHER = "other"
"""The kind and name of the workload that stands for those which a bound has folded together."""


def hashed_id(*names: object) -> int:
    digest = hashlib.blake2b("\0".join(map(str, names)).encode(), digest_size=8).digest()
    return int.from_bytes(digest) >> 1


@lru_cache(maxsize=2**16)
def node_id(cluster: str, node: str) -> int:
    return hashed_id(cluster, node)


def host_uuid(node_id: int, boot_id: str) -> str:
    return f"host/{node_id}/{boot_id}" if boot_id else ""


def own_uuid(claimed: str, cluster: str, node: str) -> str:
    """For a card whose UUID is also that of another machine's."""
    return f"{claimed}@{node}.{cluster}"


def gpu_name(uuid: str | None, cluster: str, node: str, index: int) -> str:
    """What answers call a card."""
    return uuid or f"{cluster}/{node}/{index}"


def claimed_uuid(uuid: str) -> str:
    return uuid.partition("@")[0]


def labels_json(workload: Workload) -> str:
    return json.dumps(dict(workload.labels), sort_keys=True, ensure_ascii=False)


@lru_cache(maxsize=2**16)
def workload_id(cluster: str, workload: Workload) -> int:
    return hashed_id(cluster, workload.kind, workload.owner, workload.name, labels_json(workload))


@lru_cache(maxsize=2**10)
def advice_id(text: str) -> int:
    return hashed_id(text)


@lru_cache(maxsize=2**14)
def demand_series_id(cluster: str, gpu_model: str, owner: str, origin: str, import_id: int) -> int:
    return hashed_id(cluster, gpu_model, owner, origin, import_id)


def service_id_of(key: ServiceKey) -> int:
    return hashed_id(*key)
