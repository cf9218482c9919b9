apiVersion: 1
providers:
  - name: stream_ts
    type: file
    options:
      path: /etc/grafana/dashboards
