apiVersion: 1
providers:
  - name: oddedge
    type: file
    options: {path: /etc/grafana/dashboards}
