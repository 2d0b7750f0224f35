{{/* Names every object, and so the Prometheus job. */}}
{{- define "oddedge.name" -}}
{{- $release := .Release.Name -}}
{{- ternary $release (printf "%s-oddedge" $release) (contains "oddedge" $release) -}}
{{- end -}}

{{- define "oddedge.selector" -}}
app.kubernetes.io/name: oddedge
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end -}}

{{/* An object's name and labels. It takes the root context and a dict of further labels. */}}
{{- define "oddedge.metadata" -}}
{{- $root := first . -}}
name: {{ include "oddedge.name" $root }}
namespace: {{ $root.Release.Namespace | quote }}
labels:
  {{- include "oddedge.selector" $root | nindent 2 }}
  app.kubernetes.io/managed-by: {{ $root.Release.Service }}
  {{- with last . }}{{ toYaml . | nindent 2 }}{{ end }}
{{- end -}}

{{/* Not empty if workers on different nodes can reach the state. */}}
{{- define "oddedge.isShared" -}}
{{- if or .Values.state.url (eq .Values.state.accessMode "ReadWriteMany") }}yes{{ end -}}
{{- end -}}

{{- define "oddedge.config" -}}
{{- $settings := .Values.settings -}}
{{- $_ := required "set settings.bootstrap to your Kafka brokers" $settings.bootstrap -}}
{{- $_ := required "set settings.input to the topic of events" (or $settings.input $settings.inputs) -}}
{{- range $key, $_ := $settings -}}
  {{- if regexMatch "(password|secret|token|authorization|pseudonym_key|secret_webhook)$" $key -}}
    {{- fail (printf "settings.%s would be stored in a ConfigMap. Use secretFiles.%s_file" $key $key) -}}
  {{- end -}}
  {{- if has $key (list "http" "state_dir" "until_end") -}}
    {{- fail (printf "the chart decides settings.%s, so leave it out. The state's place is under state" $key) -}}
  {{- end -}}
{{- end -}}
{{- $own := dict "http" "0.0.0.0:9464" "state_dir" (.Values.state.url | default "/var/lib/oddedge") -}}
{{- toToml (merge $own $settings (dict "name" .Release.Name)) -}}
{{- end -}}
