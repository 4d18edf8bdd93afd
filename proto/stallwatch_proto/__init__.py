"""What agent and collector share: the protocol, the signal catalogue and their vocabulary."""

__version__ = "0.1.0"
