{{- if .Values.dashboard.enabled }}
{{- $metadata := include "oddedge.metadata" (list . .Values.dashboard.labels) | fromYaml }}
apiVersion: v1
kind: ConfigMap
metadata: {{ set $metadata "name" (print $metadata.name "-dashboard") | toJson }}
data:
  oddedge.json: {{ .Files.Get "monitoring/dashboard.json" | toJson }}
{{- end }}
