"""Signals of the whole host: ids 1 to 99."""

from stallwatch_proto.signals.signal import (
    BYTES,
    BYTES_PER_SECOND,
    CORES,
    NUMBER,
    PER_SECOND,
    RATIO,
    SECONDS,
    Signal,
)

HOST_SIGNALS = (
    Signal(1, "host_cpu_utilization", RATIO, "Share of all cores' time spent working."),
    Signal(2, "host_cpu_busiest_core_utilization", RATIO, "Utilization of the busiest core."),
    Signal(3, "host_cpu_iowait", RATIO, "Share of all cores' time idle with I/O outstanding."),
    Signal(4, "host_cpu_steal", RATIO, "Share of all cores' time taken by the hypervisor."),
    Signal(5, "host_cpu_cores", CORES, "Logical cores online."),
    Signal(6, "host_memory_total_bytes", BYTES, "Installed memory."),
    Signal(7, "host_memory_available_bytes", BYTES, "Memory that can be used without swapping."),
    Signal(8, "host_swap_used_bytes", BYTES, "Swap in use."),
    Signal(9, "host_swap_in_bytes_per_second", BYTES_PER_SECOND, "Read back from swap."),
    Signal(10, "host_swap_out_bytes_per_second", BYTES_PER_SECOND, "Written to swap."),
    Signal(11, "host_major_faults_per_second", PER_SECOND, "Page faults that needed I/O."),
    Signal(12, "host_refaults_per_second", PER_SECOND, "Pages needed again soon after eviction."),
    Signal(13, "host_cpu_pressure", RATIO, "Share of time in which some task waited for a core."),
    Signal(
        14, "host_memory_pressure", RATIO, "Share of time in which some task waited for memory."
    ),
    Signal(
        15,
        "host_memory_pressure_full",
        RATIO,
        "Share of time in which all tasks waited for memory.",
    ),
    Signal(16, "host_io_pressure", RATIO, "Share of time in which some task waited for I/O."),
    Signal(17, "host_io_pressure_full", RATIO, "Share of time in which all tasks waited for I/O."),
    Signal(18, "host_disk_read_bytes_per_second", BYTES_PER_SECOND, "Read from physical disks."),
    Signal(19, "host_disk_write_bytes_per_second", BYTES_PER_SECOND, "Written to physical disks."),
    Signal(20, "host_disk_reads_per_second", PER_SECOND, "Read operations on physical disks."),
    Signal(21, "host_disk_writes_per_second", PER_SECOND, "Write operations on physical disks."),
    Signal(
        22,
        "host_disk_latency_seconds",
        SECONDS,
        "Mean time of a disk operation, queueing included.",
    ),
    Signal(23, "host_disk_queue_depth", NUMBER, "Mean operations outstanding on the busiest disk."),
    Signal(
        24, "host_disk_utilization", RATIO, "Share of time the busiest disk had work outstanding."
    ),
    Signal(25, "host_nfs_read_bytes_per_second", BYTES_PER_SECOND, "Read from NFS servers."),
    Signal(26, "host_nfs_write_bytes_per_second", BYTES_PER_SECOND, "Written to NFS servers."),
    Signal(27, "host_nfs_operations_per_second", PER_SECOND, "NFS operations completed."),
    Signal(
        28, "host_nfs_latency_seconds", SECONDS, "Mean time of an NFS operation, queueing included."
    ),
    Signal(
        29, "host_network_rx_bytes_per_second", BYTES_PER_SECOND, "Received on physical interfaces."
    ),
    Signal(
        30, "host_network_tx_bytes_per_second", BYTES_PER_SECOND, "Sent on physical interfaces."
    ),
    Signal(
        31,
        "host_network_capacity_bytes_per_second",
        BYTES_PER_SECOND,
        "Summed link speeds, each way.",
    ),
    Signal(
        32,
        "host_network_utilization",
        RATIO,
        "Share of its speed used by the busiest link and direction.",
    ),
    Signal(
        33, "host_network_drops_per_second", PER_SECOND, "Packets dropped on physical interfaces."
    ),
    Signal(34, "host_tcp_sent_segments_per_second", PER_SECOND, "TCP segments sent."),
    Signal(35, "host_tcp_retransmits_per_second", PER_SECOND, "TCP segments sent again."),
    Signal(36, "host_tcp_received_segments_per_second", PER_SECOND, "TCP segments received."),
    Signal(
        37, "host_tcp_out_of_order_per_second", PER_SECOND, "TCP segments that arrived after a gap."
    ),
    Signal(38, "host_rdma_rx_bytes_per_second", BYTES_PER_SECOND, "Received on RDMA ports."),
    Signal(39, "host_rdma_tx_bytes_per_second", BYTES_PER_SECOND, "Sent on RDMA ports."),
    Signal(
        40,
        "host_rdma_capacity_bytes_per_second",
        BYTES_PER_SECOND,
        "Summed RDMA port rates, each way.",
    ),
)
