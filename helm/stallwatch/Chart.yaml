apiVersion: v2
name: stallwatch
description: What each GPU was waiting for, whose job it was, what that cost, and whether to rent or buy.
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.27.0-0"
keywords: [gpu, nvidia, monitoring, cost, prometheus, grafana]
