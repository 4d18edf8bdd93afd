{{/* What each way of reaching NVML needs. `label` marks the only nodes on which it can start. */}}
{{- define "stallwatch.nvmlPresets" -}}
none: {}
default-runtime:
  toolkit: true
runtime-class:
  toolkit: true
  runtimeClass: true
  label: nvidia.com/gpu.present
nri:
  annotations:
    nvidia.cdi.k8s.io/container.agent: management.nvidia.com/gpu=all
  label: nvidia.com/gpu.present
driver-container:
  privileged: true
  # The parent, so that a driver that is mounted later shows up.
  driver: {hostPath: /run/nvidia, mountPath: /run/nvidia}
  label: nvidia.com/gpu.present
gke:
  privileged: true
  driver: {hostPath: /home/kubernetes/bin/nvidia, mountPath: /usr/local/nvidia}
  libraryPath: /usr/local/nvidia/lib64
  label: cloud.google.com/gke-accelerator
bottlerocket:
  toolkit: true
  privileged: true
{{- end }}

{{- define "stallwatch.nvmlPreset" -}}
{{- if ne .Values.agent.nvml "auto" -}}
{{ .Values.agent.nvml }}
{{- else if lookup "node.k8s.io/v1" "RuntimeClass" "" .Values.agent.runtimeClassName -}}
runtime-class
{{- else -}}
default-runtime
{{- end -}}
{{- end }}

{{/* Empty where one DaemonSet serves every node. */}}
{{- define "stallwatch.gpuNodeLabel" -}}
{{- $preset := get (include "stallwatch.nvmlPresets" . | fromYaml) (include "stallwatch.nvmlPreset" .) -}}
{{- if .Values.agent.gpuOperatorWaits -}}
nvidia.com/gpu.deploy.client
{{- else -}}
{{ .Values.agent.gpuNodeLabel | default $preset.label | default "" }}
{{- end -}}
{{- end }}
