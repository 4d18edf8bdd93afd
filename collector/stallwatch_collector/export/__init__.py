"""Prometheus metrics, built afresh from a snapshot of the database."""
