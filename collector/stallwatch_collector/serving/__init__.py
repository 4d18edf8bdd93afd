"""Runs a collector: ingest in one process and HTTP in another."""
