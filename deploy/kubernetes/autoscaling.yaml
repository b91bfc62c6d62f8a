# Needs KEDA, and a Prometheus that scrapes the gateway. KEDA's Redis scaler would see one of a queue's four lists.
apiVersion: keda.sh/v1alpha1
kind: ScaledObject
metadata:
  name: agent-workers-worker
spec:
  scaleTargetRef:
    name: agent-workers-worker
  minReplicaCount: 2  # never 0: workers are also what ends backoffs and takes lost steps back
  maxReplicaCount: 20  # each takes up to 8 database connections
  triggers:
    - type: prometheus
      metadata:
        serverAddress: http://prometheus.monitoring.svc:9090
        # Running steps count too, or a fleet that had just caught up would be scaled away.
        query: >-
          max(agent_workers_queue_depth{queue="agents"})
          + (max(agent_workers_open_steps{queue="agents", status="running"}) or vector(0))
        threshold: "48"  # for each worker: three quarters of its slots
        ignoreNullValues: "false"  # no metrics doesn't mean no work
