"""One collector under a synthetic fleet: its cost, its latency and its size."""
