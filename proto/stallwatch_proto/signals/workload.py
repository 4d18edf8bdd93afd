"""Signals of one workload instance on one node: ids 200 to 299."""

from stallwatch_proto.signals.signal import (
    BYTES,
    BYTES_PER_SECOND,
    CORES,
    NUMBER,
    PER_SECOND,
    RATIO,
    Signal,
)

WORKLOAD_SIGNALS = (
    Signal(200, "workload_processes", NUMBER, "Processes in the workload."),
    Signal(201, "workload_cpu_cores", CORES, "CPU time used by all of its processes, per second."),
    Signal(
        202,
        "workload_busiest_thread_utilization",
        RATIO,
        "Share of time that its busiest thread ran.",
    ),
    Signal(
        203,
        "workload_feeder_thread_utilization",
        RATIO,
        "The same among processes with a GPU context.",
    ),
    Signal(
        204,
        "workload_worker_thread_utilization",
        RATIO,
        "The same among processes with no GPU context.",
    ),
    Signal(
        205,
        "workload_worker_cpu_cores",
        CORES,
        "CPU time of processes with no GPU context, per second.",
    ),
    Signal(
        206,
        "workload_hot_threads",
        NUMBER,
        "Threads running or waiting for a core most of the time.",
    ),
    Signal(
        207, "workload_cpu_wait_cores", CORES, "Time its threads waited for a core, per second."
    ),
    Signal(208, "workload_cpu_allowed_cores", CORES, "Cores that it may run on."),
    Signal(209, "workload_cpu_limit_cores", CORES, "Its CPU quota; missing when it has none."),
    Signal(
        210, "workload_cpu_throttled", RATIO, "Share of CPU periods in which the quota stopped it."
    ),
    Signal(
        211,
        "workload_cpu_pressure",
        RATIO,
        "Share of time in which one of its tasks waited for a core.",
    ),
    Signal(
        212,
        "workload_memory_pressure",
        RATIO,
        "Share of time in which one of its tasks waited for memory.",
    ),
    Signal(
        213,
        "workload_io_pressure",
        RATIO,
        "Share of time in which one of its tasks waited for I/O.",
    ),
    Signal(214, "workload_blocked_threads", NUMBER, "Mean threads in uninterruptible sleep."),
    Signal(215, "workload_major_faults_per_second", PER_SECOND, "Its page faults that needed I/O."),
    Signal(
        216,
        "workload_refaults_per_second",
        PER_SECOND,
        "Its pages needed again soon after eviction.",
    ),
    Signal(
        217, "workload_memory_bytes", BYTES, "Host memory that it uses, without reclaimable cache."
    ),
    Signal(
        218, "workload_memory_limit_bytes", BYTES, "Its memory limit; missing when it has none."
    ),
    Signal(
        219,
        "workload_read_bytes_per_second",
        BYTES_PER_SECOND,
        "Read from storage by its processes.",
    ),
    Signal(
        220,
        "workload_write_bytes_per_second",
        BYTES_PER_SECOND,
        "Written to storage by its processes.",
    ),
    Signal(
        221,
        "workload_network_rx_bytes_per_second",
        BYTES_PER_SECOND,
        "Received in its own network namespace.",
    ),
    Signal(
        222,
        "workload_network_tx_bytes_per_second",
        BYTES_PER_SECOND,
        "Sent in its own network namespace.",
    ),
    Signal(
        223,
        "workload_tcp_segments_per_second",
        PER_SECOND,
        "TCP segments in its own network namespace.",
    ),
    Signal(
        224,
        "workload_tcp_losses_per_second",
        PER_SECOND,
        "Those sent again or arriving after a gap.",
    ),
    Signal(225, "workload_memory_cache_bytes", BYTES, "File cache charged to its cgroup."),
    Signal(
        226,
        "workload_memory_pressure_full",
        RATIO,
        "Share of time in which all of its active tasks waited for memory.",
    ),
    Signal(
        227,
        "workload_io_pressure_full",
        RATIO,
        "Share of time in which all of its active tasks waited for I/O.",
    ),
    Signal(228, "workload_active_workers", NUMBER, "Processes with no GPU context that ran."),
)
