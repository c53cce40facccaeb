apiVersion: 1
providers:
  - name: jawnode
    options:
      path: /etc/grafana/jawnode
