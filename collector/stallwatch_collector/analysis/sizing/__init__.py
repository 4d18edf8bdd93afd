"""How much host and GPU memory a workload needs."""
