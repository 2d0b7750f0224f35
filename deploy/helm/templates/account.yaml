apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "oddedge.metadata" (list . dict) | nindent 2 }}
  annotations: {{ toJson .Values.serviceAccount.annotations }}
