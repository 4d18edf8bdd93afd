{{- if and .Values.collector.enabled (gt (int .Values.collector.replicas) 1) }}
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  {{- include "stallwatch.metadata" (list . "collector") | nindent 2 }}
spec:
  maxUnavailable: 1
  # While the database is down no replica is ready, and that must not block a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      {{- include "stallwatch.selector" (list . "collector") | nindent 6 }}
{{- end }}
