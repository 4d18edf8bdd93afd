"""NVIDIA GPUs. NVML can hang or crash, so it is loaded only in a child process.

`source`, `process` and `library` run in the agent; the rest runs in the child, and imports little.
"""
