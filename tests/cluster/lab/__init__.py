"""A real Kubernetes cluster on one machine, made of namespaces: no Docker engine, no registry."""
