# Any gateway shows the whole fleet, so workers aren't scraped.
global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  - job_name: agent-workers
    authorization:
      credentials: local-metrics-key  # AGENT_WORKERS_METRICS_KEY. In production, use credentials_file
    static_configs:
      - targets: [127.0.0.1:8000]
    # In Kubernetes, instead:
    # dns_sd_configs:
    #   - {names: [agent-workers-metrics.NAMESPACE.svc.cluster.local], type: A, port: 8000}
