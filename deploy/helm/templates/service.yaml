apiVersion: v1
kind: Service
metadata:
  {{- include "oddedge.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    {{- include "oddedge.selector" . | nindent 4 }}
  ports:
    - {name: http, port: 9464, targetPort: http}
