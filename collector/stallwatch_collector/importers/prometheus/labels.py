"""What a series' labels say of its node and of who holds its GPU."""

import re

from stallwatch_collector.importers.prometheus.server import Labels
from stallwatch_collector.importers.tracks import Holder

# Inside Kubernetes, dcgm-exporter's Hostname may be the name of its own pod.
_NODE_LABELS = ("kubernetes_node", "node", "nodename", "Hostname", "hostname")
_EXPORTER_POD = re.compile(r"dcgm-exporter|nvidia-dcgm")
# Kubernetes ends the names that it generates in consonants and digits that spell no words.
_GENERATED = "[bcdfghjklmnpqrstvwxz2456789]"
_POD_SUFFIX = re.compile(rf"(?:-{_GENERATED}{{8,10}}|-\d+)?-{_GENERATED}{{5}}$|-\d+$")


def node_names(labels: Labels, node_label: str | None) -> list[str]:
    """Every name that the series' node goes by, the best first."""
    names = [labels.get(name, "") for name in (node_label or "", *_NODE_LABELS)]
    names.sort(key=lambda name: bool(_EXPORTER_POD.search(name)))
    names.append(re.sub(r":\d+$", "", labels.get("instance", "")))
    return [name for name in names if name]


def holder_of(labels: Labels, *, pod_is_exporter: bool = False) -> Holder | None:
    """Where the scrape target has `pod` and `namespace` too, the workload's are `exported_`."""
    for pod_label, namespace_labels in (
        ("exported_pod", ("exported_namespace", "namespace")),
        ("pod_name", ("pod_namespace",)),
        ("pod", ("exported_namespace", "namespace")),
    ):
        pod = labels.get(pod_label)
        if pod and not (pod_label == "pod" and (pod_is_exporter or _EXPORTER_POD.search(pod))):
            owner = next(filter(None, map(labels.get, namespace_labels)), "unknown")
            return Holder("pod", owner, _POD_SUFFIX.sub("", pod) or pod, pod)
    if job := labels.get("hpc_job"):
        return Holder("slurm", "unknown", "unknown", job)
    return None
