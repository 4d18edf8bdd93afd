{{- if and .Values.collector.enabled .Values.pricing }}
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "stallwatch.metadata" (list . "pricing") | nindent 2 }}
data:
  pricing.yaml: {{ kindIs "string" .Values.pricing | ternary .Values.pricing (toYaml .Values.pricing) | quote }}
{{- end }}
