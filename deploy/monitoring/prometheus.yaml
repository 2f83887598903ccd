global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files: [alerts.yaml]

scrape_configs:
  - job_name: twinrun
    scheme: https
    tls_config:
      ca_file: /run/secrets/certificate
    authorization:
      credentials_file: /run/secrets/viewer-token
    static_configs:
      - targets: ["server:7448"]
