{{- if .Values.collector.enabled }}
apiVersion: v1
kind: Pod
metadata:
  {{- include "stallwatch.metadata" (list . "test") | nindent 2 }}
    sidecar.istio.io/inject: "false"
  annotations:
    linkerd.io/inject: disabled
    helm.sh/hook: test
    helm.sh/hook-delete-policy: before-hook-creation
spec:
  {{- include "stallwatch.restrictedPod" . | nindent 2 }}
  automountServiceAccountToken: false
  restartPolicy: Never
  containers:
    - name: check-release
      {{- include "stallwatch.scriptContainer" (list . "check_release") | nindent 6 }}
      env:
        - name: URL
          value: {{ include "stallwatch.scheme" . }}://{{ include "stallwatch.host" . }}:7411
        - name: SERVER_NAME
          value: {{ .Values.tls.serverName | default (include "stallwatch.host" .) | quote }}
        {{- if .Values.agent.enabled }}
        - name: CLUSTER
          value: {{ .Values.clusterName | quote }}
        {{- end }}
      volumeMounts:
        - {name: credentials, mountPath: /etc/stallwatch, readOnly: true}
  volumes:
    - {{ include "stallwatch.clientCredentials" (list . "read-token") | indent 6 | trim }}
{{- end }}
