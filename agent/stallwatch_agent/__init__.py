"""The node agent: samples host and GPUs, spools windows and streams them to a collector."""
