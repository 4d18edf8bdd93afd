"""Names what limited each GPU in one window. Pure: a summary in, verdicts out."""
