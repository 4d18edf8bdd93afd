"""Answers computed from stored totals. Pure: no clock, network or database."""
