global:
  scrape_interval: 15s
  scrape_timeout: 14s
  evaluation_interval: 15s

rule_files:
  - recording.yml
  - alerts.yml

scrape_configs:
  # Two alerts look for this job by its name.
  - job_name: stream-ts
    # Compose answers with an address for each replica, as does a headless Service in Kubernetes.
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 9464
        refresh_interval: 10s
