"""How often verdicts are right on a real GPU, with PyTorch workloads of known cause."""
