"""Logs of `nvidia-smi --query-gpu=... --format=csv`."""
