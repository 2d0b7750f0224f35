{{- if .Values.prometheusRule.enabled }}
{{- $own := printf "job=%q, namespace=%q" (include "oddedge.name" .) .Release.Namespace }}
{{- $rules := .Files.Get "monitoring/rules.yml" | replace "job=\"oddedge\"" $own }}
{{- with .Values.prometheusRule.runbookUrl }}
{{- $rules = replace "runbook: docs/runbook.md" (print "runbook_url: " .) $rules }}
{{- end }}
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "oddedge.metadata" (list . .Values.prometheusRule.labels) | nindent 2 }}
spec:
  {{- $rules | nindent 2 }}
{{- end }}
