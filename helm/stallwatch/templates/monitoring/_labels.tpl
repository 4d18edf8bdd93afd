{{/* What Prometheus selects a ServiceMonitor or a PrometheusRule by. Takes (list $ LABELS). */}}
{{- define "stallwatch.monitoringMetadata" -}}
{{- $ = first . -}}
{{- $labels := include "stallwatch.labels" (list $ "monitoring") | fromYaml -}}
{{- if $.Values.kubePrometheusStack.enabled -}}
  {{- $_ := set $labels "release" $.Values.kubePrometheusStack.release -}}
{{- end -}}
name: {{ include "stallwatch.fullname" $ }}
namespace: {{ $.Release.Namespace | quote }}
labels:
  {{- mergeOverwrite $labels (last .) | toYaml | nindent 2 }}
{{- end }}
