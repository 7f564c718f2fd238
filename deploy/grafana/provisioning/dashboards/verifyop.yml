apiVersion: 1
providers:
  - name: verifyop
    type: file
    options: {path: /etc/grafana/dashboards}
