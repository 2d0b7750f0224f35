{{- if not (or .Values.state.url .Values.state.existingClaim) }}
apiVersion: v1
kind: PersistentVolumeClaim
metadata:
  {{- include "oddedge.metadata" (list . dict) | nindent 2 }}
  annotations:
    # Kafka remembers the name after an uninstall, and a worker without its state is refused.
    helm.sh/resource-policy: keep
spec:
  accessModes: [{{ .Values.state.accessMode }}]
  {{- with .Values.state.storageClass }}
  storageClassName: {{ quote . }}
  {{- end }}
  resources:
    requests: {storage: {{ .Values.state.size }}}
{{- end }}
