{{- if .Values.collector.enabled }}
apiVersion: v1
kind: Service
metadata:
  name: {{ include "stallwatch.fullname" . }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "stallwatch.labels" (list . "collector") | nindent 4 }}
spec:
  selector:
    {{- include "stallwatch.selector" (list . "collector") | nindent 4 }}
  ports:
    - {name: grpc, port: 7410, targetPort: grpc, appProtocol: {{ .Values.tls.enabled | ternary "tls" "grpc" }}}
    - {name: http, port: 7411, targetPort: http, appProtocol: {{ include "stallwatch.scheme" . }}}
{{- with .Values.collector.external }}
{{- if .enabled }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "stallwatch.metadata" (list $ "external") | nindent 2 }}
  {{- with .annotations }}
  annotations:
    {{- toYaml . | nindent 4 }}
  {{- end }}
spec:
  type: {{ .type }}
  {{- if and .sourceRanges (eq .type "LoadBalancer") }}
  loadBalancerSourceRanges: {{ toJson .sourceRanges }}
  {{- end }}
  selector:
    {{- include "stallwatch.selector" (list $ "collector") | nindent 4 }}
  ports:
    - {name: grpc, port: 7410, targetPort: grpc}
    {{- if .http }}
    - {name: https, port: 7411, targetPort: http}
    {{- end }}
{{- end }}
{{- end }}
{{- end }}
