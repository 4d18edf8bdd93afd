"""The HTTP side: the API, the report page, /metrics and the health checks."""
