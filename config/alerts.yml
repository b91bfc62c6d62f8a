# Every gateway reports the same fleet, so each rule takes the `max` over them: a `sum` would count it twice.
# docs/operations.md says what to do about each alert.
groups:
  - name: agent-workers
    rules:
      - alert: AgentMetricsMissing
        expr: absent(agent_workers_server_up)
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No gateway can be scraped, so the other alerts are blind.

      - alert: AgentServerDown
        expr: max by (server) (agent_workers_server_up) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: No gateway can reach the {{ $labels.server }} server.

      - alert: AgentQueueUnserved
        expr: max by (queue) (agent_workers_queue_depth) > 0 and max by (queue) (agent_workers_queue_workers) == 0
        for: 1m
        labels: {severity: page}
        annotations:
          summary: Steps wait in queue {{ $labels.queue }}, and no worker serves it.

      - alert: AgentWorkersGone
        expr: max(agent_workers_live_workers) == 0
        for: 2m
        labels: {severity: page}
        annotations:
          summary: No worker is alive.

      - alert: AgentQueueSlow
        expr: >-
          max by (queue) (agent_workers_queue_oldest_age_seconds) > 300
          and max by (queue) (agent_workers_queue_workers) > 0
        for: 5m
        labels: {severity: ticket}
        annotations:
          summary: A step has waited over five minutes in queue {{ $labels.queue }}.

      - record: agent_status:agent_workers_runs:increase10m
        expr: max by (agent, status) (increase(agent_workers_runs_total[10m]))

      - alert: AgentRunsFailing
        expr: >-
          sum by (agent) (agent_status:agent_workers_runs:increase10m{status="error"}) >= 3
          and
          sum by (agent) (agent_status:agent_workers_runs:increase10m{status="error"})
          > 0.1 * sum by (agent) (agent_status:agent_workers_runs:increase10m{status=~"error|completed"})
        for: 5m
        labels: {severity: page}
        annotations:
          summary: Over a tenth of the runs of agent {{ $labels.agent }} fail.

      - alert: AgentRetriesHigh
        expr: >-
          max by (agent) (increase(agent_workers_retries_total[10m])) >= 10
          and
          max by (agent) (increase(agent_workers_retries_total[10m]))
          > 0.25 * max by (agent) (sum without (kind, name, status) (
            increase(agent_workers_steps_total{kind=~"model|tool"}[10m])
          ))
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Over a quarter of the model calls and tool calls of agent {{ $labels.agent }} are retried.

      - alert: AgentLeasesLost
        expr: max by (agent) (increase(agent_workers_lost_leases_total[15m])) > 0
        labels: {severity: ticket}
        annotations:
          summary: A worker died or froze while it held steps of agent {{ $labels.agent }}.

      - alert: AgentThreadsAbandoned
        expr: max by (agent, name) (agent_workers_abandoned_threads) > 0
        for: 10m
        labels: {severity: ticket}
        annotations:
          summary: Threads are stuck in {{ $labels.name }} of agent {{ $labels.agent }}.
