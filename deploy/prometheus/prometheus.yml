global:
  scrape_interval: 30s
  evaluation_interval: 1m

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: jawnode  # the alerts and the dashboard expect this name
    static_configs:
      - targets: ["127.0.0.1:8080"]  # every host's web port, not a balancer's
