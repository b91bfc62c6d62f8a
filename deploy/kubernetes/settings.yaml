# URLs and keys go in the Secret "agent-workers", which docs/operations.md shows how to make.
apiVersion: v1
kind: ConfigMap
metadata:
  name: agent-workers
data:
  AGENT_WORKERS_AGENTS: examples/keyless.py
  AGENT_WORKERS_DRAIN_SECONDS: "25"
  AGENT_WORKERS_HEALTH_FILE: /tmp/healthy
  AGENT_WORKERS_LOG_FORMAT: json
