global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [rules.yml, alerts.yml]

scrape_configs:
  - job_name: verifyop
    static_configs:
      - targets: ["server:9464"]
