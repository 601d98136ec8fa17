# For infra/compose.yml. Elsewhere, keep the job's name: the alerts and dashboards use it.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: gaswise
    authorization:
      credentials_file: /run/secrets/token
    # A stage that has stopped leaves Docker's DNS, so only a fixed target can be seen to be down.
    static_configs:
      - targets: [listener:8650, advisor:8650, resolver:8650, gateway:8650]
    # One address for each auditor, however many there are.
    dns_sd_configs:
      - names: [auditor]
        type: A
        port: 8650
