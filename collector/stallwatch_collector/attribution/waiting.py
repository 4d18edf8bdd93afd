"""Why a GPU that was not always busy waited, asked of its holder."""

from stallwatch_collector.attribution import advice
from stallwatch_collector.attribution.activity import Activity, utilization_of
from stallwatch_collector.attribution.gpu_rules import busy_line, pcie_suspect
from stallwatch_collector.attribution.host_rules import host_suspects
from stallwatch_collector.attribution.stall_rules import Diagnosis, diagnose
from stallwatch_collector.attribution.suspects import Suspect, at_most, best_explanation
from stallwatch_collector.attribution.thread_rules import thread_suspects
from stallwatch_collector.attribution.thresholds import Thresholds
from stallwatch_collector.summary import DeviceSummary, WindowSummary, WorkloadSummary
from stallwatch_collector.verdict import Verdict
from stallwatch_collector.vocabulary import Category, Confidence


class Node:
    """What the GPUs of one window share, so that each part is worked out only once."""

    def __init__(self, summary: WindowSummary, limits: Thresholds) -> None:
        self.summary = summary
        self.limits = limits
        self.host = summary.host.means
        self.host_suspects = host_suspects(self.host, limits)
        self.rdma_bytes_per_second = max(
            self.host.get("host_rdma_rx_bytes_per_second", 0.0),
            self.host.get("host_rdma_tx_bytes_per_second", 0.0),
        )
        self._diagnoses: dict[int, Diagnosis] = {}
        self._fed: dict[int, list[DeviceSummary]] | None = None

    def diagnosis(self, workload: WorkloadSummary | None) -> Diagnosis:
        key = id(workload)
        if key not in self._diagnoses:
            own = workload.readings.means if workload else {}
            self._diagnoses[key] = diagnose(own, self.host, self.host_suspects, self.limits)
        return self._diagnoses[key]

    def fed_devices(self, workload: WorkloadSummary | None) -> list[DeviceSummary]:
        """The workload's GPUs that always had a kernel resident."""
        if self._fed is None:
            self._fed = {}
            for device in self.summary.devices:
                if (utilization_of(device.readings) or 0) >= self.limits.fed_utilization:
                    for allocation in device.allocations:
                        self._fed.setdefault(id(allocation.workload), []).append(device)
        return self._fed.get(id(workload), [])


def judge_waiting(
    node: Node, device: DeviceSummary, gpu: Activity, workload: WorkloadSummary | None
) -> Verdict:
    limits, busy = node.limits, gpu.utilization
    own = workload.readings.means if workload else {}
    diagnosis = node.diagnosis(workload)
    siblings = len(node.fed_devices(workload))
    suspects = diagnosis.suspects + thread_suspects(own, node.host, busy, siblings, limits)
    if copies := pcie_suspect(device, limits):
        suspects.append(copies)
    did_nothing = busy < limits.idle_utilization
    if did_nothing:  # A neighbour's load is no reason to call a parked notebook starved.
        suspects = [suspect for suspect in suspects if suspect.confidence is not Confidence.LOW]
    cause = best_explanation(suspects, 1 - busy, limits)
    if cause is None:
        return _nothing_stalled(node, gpu, diagnosis, suspects, siblings)
    confidence = cause.confidence
    if did_nothing or (diagnosis.missing and not cause.measured):
        confidence = at_most(confidence, Confidence.MEDIUM)
    evidence = (busy_line(gpu), *cause.evidence)
    return Verdict(cause.category, confidence, evidence, cause.advice, busy)


def _nothing_stalled(
    node: Node, gpu: Activity, diagnosis: Diagnosis, suspects: list[Suspect], siblings: int
) -> Verdict:
    limits, busy = node.limits, gpu.utilization
    evidence = [busy_line(gpu)]
    blind = "CPU time" in diagnosis.missing
    confidence = Confidence.HIGH
    if blind and not node.host:
        evidence.append("no readings of the host or the workload, so a stall would not show")
        confidence = Confidence.LOW
    elif diagnosis.missing:
        evidence.append(f"no stall seen, but not its {' or '.join(diagnosis.missing)} either")
        confidence = Confidence.LOW if blind else Confidence.MEDIUM
    else:
        evidence.append("no stall on CPU, memory, storage or network accounts for the wait")
    nearest = max(suspects, key=lambda suspect: suspect.stalled, default=None)
    if nearest and nearest.stalled >= limits.explained_wait * (1 - busy) / 2:
        evidence.append(f"{nearest.category} explains a part: {nearest.evidence[0]}")
        confidence = at_most(confidence, Confidence.MEDIUM)
    if busy < limits.idle_utilization:
        fix = advice.REQUEST_FEWER_GPUS if siblings else advice.RELEASE_GPU
        confidence = Confidence.MEDIUM if confidence is Confidence.LOW else confidence
        return Verdict(Category.IDLE, confidence, tuple(evidence), fix, busy)
    fix = advice.MORE_WORK
    if blind:
        fix = advice.RUN_DOCTOR if node.host else advice.RUN_AGENT
    return Verdict(Category.UNDERUSED, confidence, tuple(evidence), fix, busy)
