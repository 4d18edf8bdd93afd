"""dcgm-exporter's and node_exporter's history, from any server with Prometheus's query API."""
