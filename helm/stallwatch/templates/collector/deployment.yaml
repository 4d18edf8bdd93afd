{{- if .Values.collector.enabled }}
{{- $collector := .Values.collector }}
{{- $postgresql := $collector.postgresql.existingSecret }}
{{- $scheme := include "stallwatch.scheme" . | upper }}
{{- $annotations := $collector.podAnnotations | default dict | deepCopy }}
{{- if .Values.pricing }}
  {{- $_ := set $annotations "checksum/pricing" (toJson .Values.pricing | sha256sum) }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "stallwatch.metadata" (list . "collector") | nindent 2 }}
spec:
  replicas: {{ $collector.replicas }}
  selector:
    matchLabels:
      {{- include "stallwatch.selector" (list . "collector") | nindent 6 }}
  strategy:
    {{- if $postgresql }}
    type: RollingUpdate
    rollingUpdate: {maxSurge: 1, maxUnavailable: 0}
    {{- else }}
    # The volume has room for one writer. Agents spool meanwhile.
    type: Recreate
    {{- end }}
  template:
    metadata:
      labels:
        {{- include "stallwatch.labels" (list . "collector") | nindent 8 }}
      {{- with $annotations }}
      annotations:
        {{- toYaml . | nindent 8 }}
      {{- end }}
    spec:
      {{- include "stallwatch.restrictedPod" . | nindent 6 }}
      automountServiceAccountToken: false
      {{- with $collector.priorityClassName }}
      priorityClassName: {{ quote . }}
      {{- end }}
      {{- with $collector.affinity }}
      affinity:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      topologySpreadConstraints:
        - topologyKey: kubernetes.io/hostname
          maxSkew: 1
          whenUnsatisfiable: ScheduleAnyway
          labelSelector:
            matchLabels:
              {{- include "stallwatch.selector" (list . "collector") | nindent 14 }}
      containers:
        - name: collector
          {{- include "stallwatch.restrictedContainer" . | nindent 10 }}
          args:
            - collector
            - --grpc=0.0.0.0:7410
            - --http=0.0.0.0:7411
            - --write-token-file=/etc/stallwatch/credentials/write-token
            - --read-token-file=/etc/stallwatch/credentials/read-token
            - --max-connection-age={{ $collector.maxConnectionAge }}
            - --log-level={{ .Values.logLevel }}
            {{- if not $postgresql }}
            {{- $size := $collector.persistence.size }}
            # The rest of the volume is for the write-ahead log and for migrations.
            - --max-size={{ regexFind "^[0-9.]+" $size | mulf 0.8 }}{{ regexFind "[A-Za-z]+$" $size }}B
            {{- end }}
            {{- if .Values.tls.enabled }}
            - --tls-cert=/etc/stallwatch/credentials/tls.crt
            - --tls-key=/etc/stallwatch/credentials/tls.key
            {{- end }}
            {{- range $collector.extraArgs }}
            - {{ quote . }}
            {{- end }}
          {{- if or $postgresql .Values.pricing $collector.extraEnv }}
          # Variables, not flags, so that `kubectl exec ... stallwatch report` has them too.
          env:
            {{- if $postgresql }}
            - name: STALLWATCH_DB
              valueFrom:
                secretKeyRef: {name: {{ quote $postgresql }}, key: {{ quote $collector.postgresql.urlKey }}}
            {{- end }}
            {{- if .Values.pricing }}
            - {name: STALLWATCH_PRICING, value: /etc/stallwatch/pricing/pricing.yaml}
            {{- end }}
            {{- with $collector.extraEnv }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          {{- end }}
          ports:
            - {name: grpc, containerPort: 7410}
            - {name: http, containerPort: 7411}
          # Leaves ten minutes for a migration.
          startupProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 300
          livenessProbe:
            httpGet: {path: /healthz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 20
            timeoutSeconds: 10
          readinessProbe:
            httpGet: {path: /readyz, port: http, scheme: {{ $scheme }}}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            {{- toYaml $collector.resources | nindent 12 }}
          volumeMounts:
            - {name: data, mountPath: /var/lib/stallwatch}
            - {name: tmp, mountPath: /tmp}
            - {name: credentials, mountPath: /etc/stallwatch/credentials, readOnly: true}
            {{- if .Values.pricing }}
            - {name: pricing, mountPath: /etc/stallwatch/pricing, readOnly: true}
            {{- end }}
            {{- with $collector.extraVolumeMounts }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
      volumes:
        - name: data
          {{- if $postgresql }}
          emptyDir: {}
          {{- else }}
          persistentVolumeClaim:
            claimName: {{ $collector.persistence.existingClaim | default (printf "%s-collector" (include "stallwatch.fullname" .)) | quote }}
          {{- end }}
        - {name: tmp, emptyDir: {}}
        - name: credentials
          projected:
            sources:
              - secret:
                  name: {{ include "stallwatch.tokenSecret" . | quote }}
                  items: [{key: write-token, path: write-token}, {key: read-token, path: read-token}]
              {{- if .Values.tls.enabled }}
              - secret:
                  name: {{ .Values.tls.existingSecret | quote }}
                  items: [{key: tls.crt, path: tls.crt}, {key: tls.key, path: tls.key}]
              {{- end }}
        {{- if .Values.pricing }}
        - {name: pricing, configMap: {name: {{ include "stallwatch.fullname" . }}-pricing}}
        {{- end }}
        {{- with $collector.extraVolumes }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
{{- end }}
