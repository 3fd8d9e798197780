global:
  scrape_interval: 5s
  evaluation_interval: 5s

rule_files: [alerts.yml]

scrape_configs:
  # Each replica counts for itself, so these do not go through the balancer.
  - job_name: hopdiff
    metrics_path: /_hopdiff/metrics
    authorization: { credentials_file: /run/secrets/token }
    static_configs:
      - targets: ["hopdiff-1:8787", "hopdiff-2:8787"]
