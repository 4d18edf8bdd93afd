{{- if .Values.networkPolicy.enabled }}
{{- $agents := dict
  "matchLabels" (omit (include "stallwatch.selector" (list . "agent") | fromYaml) "app.kubernetes.io/component")
  "matchExpressions" (list (dict "key" "app.kubernetes.io/component" "operator" "In" "values" (list "agent" "host-agent"))) }}
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stallwatch.metadata" (list . "agent") | nindent 2 }}
spec:
  # Nothing but the kubelet, which no policy stops, has reason to call an agent.
  podSelector:
    {{- toYaml $agents | nindent 4 }}
  policyTypes: [Ingress]
{{- if .Values.collector.enabled }}
---
apiVersion: networking.k8s.io/v1
kind: NetworkPolicy
metadata:
  {{- include "stallwatch.metadata" (list . "collector") | nindent 2 }}
spec:
  podSelector:
    matchLabels:
      {{- include "stallwatch.selector" (list . "collector") | nindent 6 }}
  policyTypes: [Ingress]
  ingress:
    - ports: [{port: 7410}]
      from:
        - podSelector:
            {{- toYaml $agents | nindent 12 }}
    - ports: [{port: 7411}]
      from:
        - podSelector: {}
        {{- if .Values.kubePrometheusStack.enabled }}
        - namespaceSelector: {}
          podSelector: {matchLabels: {app.kubernetes.io/name: prometheus}}
        {{- end }}
        {{- with .Values.networkPolicy.httpFrom }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
    {{- if .Values.collector.external.enabled }}
    # A load balancer hides the caller's address, so sourceRanges does the narrowing.
    - ports:
        - port: 7410
        {{- if .Values.collector.external.http }}
        - port: 7411
        {{- end }}
    {{- end }}
{{- end }}
{{- end }}
