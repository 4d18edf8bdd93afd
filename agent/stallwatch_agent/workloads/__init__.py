"""Who holds each GPU, and what that workload's own processes and cgroups are doing."""
