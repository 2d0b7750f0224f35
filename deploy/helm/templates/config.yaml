apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "oddedge.metadata" (list . dict) | nindent 2 }}
data:
  oddedge.toml: |
    {{- include "oddedge.config" . | nindent 4 }}
