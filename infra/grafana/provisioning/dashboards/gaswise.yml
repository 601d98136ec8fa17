apiVersion: 1
providers:
  - name: gaswise
    folder: gaswise
    type: file
    options:
      path: /etc/grafana/dashboards
