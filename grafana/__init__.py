"""The dashboards as code, the JSON built from them, and the alerts."""
