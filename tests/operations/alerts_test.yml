# For `promtool test rules`. The instances "a" and "b" are two gateways.
rule_files: [../../config/alerts.yml]

tests:
  - name: a server is down only when no gateway reaches it, and silence is an alert too
    interval: 1m
    input_series:
      - {series: 'agent_workers_server_up{server="redis", instance="a"}', values: 0x10 stale}
      - {series: 'agent_workers_server_up{server="redis", instance="b"}', values: 1x4 0x5 stale}
    alert_rule_test:
      - {eval_time: 4m, alertname: AgentServerDown}
      - eval_time: 7m
        alertname: AgentServerDown
        exp_alerts:
          - exp_labels: {severity: page, server: redis}
            exp_annotations: {summary: No gateway can reach the redis server.}
      - {eval_time: 10m, alertname: AgentMetricsMissing}
      - eval_time: 14m
        alertname: AgentMetricsMissing
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: "No gateway can be scraped, so the other alerts are blind."}

  - name: a queue with steps is unserved or slow, never both, and an empty one is neither
    interval: 1m
    input_series:
      - {series: 'agent_workers_queue_depth{queue="gpu"}', values: 3x20}
      - {series: 'agent_workers_queue_workers{queue="gpu"}', values: 0x20}
      - {series: 'agent_workers_queue_oldest_age_seconds{queue="gpu"}', values: 0+60x20}
      - {series: 'agent_workers_queue_depth{queue="agents"}', values: 900x20}
      - {series: 'agent_workers_queue_workers{queue="agents"}', values: 2x20}
      - {series: 'agent_workers_queue_oldest_age_seconds{queue="agents"}', values: 0+60x20}
      - {series: 'agent_workers_queue_depth{queue="idle"}', values: 0x20}
      - {series: 'agent_workers_queue_workers{queue="idle"}', values: 0x20}
    alert_rule_test:
      - eval_time: 2m
        alertname: AgentQueueUnserved
        exp_alerts:
          - exp_labels: {severity: page, queue: gpu}
            exp_annotations: {summary: "Steps wait in queue gpu, and no worker serves it."}
      - {eval_time: 8m, alertname: AgentQueueSlow}
      - eval_time: 12m
        alertname: AgentQueueSlow
        exp_alerts:
          - exp_labels: {severity: ticket, queue: agents}
            exp_annotations: {summary: A step has waited over five minutes in queue agents.}

  - name: a minute without workers is a restart, and three are an outage
    interval: 1m
    input_series:
      - {series: agent_workers_live_workers, values: 2 0 2 0 0 0 0}
    alert_rule_test:
      - {eval_time: 1m, alertname: AgentWorkersGone}
      - eval_time: 6m
        alertname: AgentWorkersGone
        exp_alerts:
          - exp_labels: {severity: page}
            exp_annotations: {summary: No worker is alive.}

  - name: failures count by their share, and two gateways don't double a few
    interval: 1m
    input_series:
      - {series: 'agent_workers_runs_total{agent="broken", status="error"}', values: 0+2x30}
      - {series: 'agent_workers_runs_total{agent="broken", status="completed"}', values: 0+8x30}
      - {series: 'agent_workers_runs_total{agent="busy", status="error"}', values: 0+2x30}
      - {series: 'agent_workers_runs_total{agent="busy", status="completed"}', values: 0+100x30}
      - {series: 'agent_workers_runs_total{agent="quiet", status="error", instance="a"}', values: 0+0.2x30}
      - {series: 'agent_workers_runs_total{agent="quiet", status="error", instance="b"}', values: 0+0.2x30}
    alert_rule_test:
      - eval_time: 20m
        alertname: AgentRunsFailing
        exp_alerts:
          - exp_labels: {severity: page, agent: broken}
            exp_annotations: {summary: Over a tenth of the runs of agent broken fail.}

  - name: retries count by their share of the calls
    interval: 1m
    input_series:
      - {series: 'agent_workers_retries_total{agent="throttled"}', values: 0+5x30}
      - {series: 'agent_workers_steps_total{agent="throttled", kind="model"}', values: 0+10x30}
      - {series: 'agent_workers_steps_total{agent="throttled", kind="persist"}', values: 0+50x30}
      - {series: 'agent_workers_retries_total{agent="busy"}', values: 0+5x30}
      - {series: 'agent_workers_steps_total{agent="busy", kind="model"}', values: 0+15x30}
      - {series: 'agent_workers_steps_total{agent="busy", kind="tool"}', values: 0+15x30}
    alert_rule_test:
      - eval_time: 25m
        alertname: AgentRetriesHigh
        exp_alerts:
          - exp_labels: {severity: ticket, agent: throttled}
            exp_annotations: {summary: Over a quarter of the model calls and tool calls of agent throttled are retried.}

  - name: one lost lease is told, and a wiped Redis isn't taken for another
    interval: 1m
    input_series:
      - {series: 'agent_workers_lost_leases_total{agent="support"}', values: 0x4 1x20 0x10}
    alert_rule_test:
      - {eval_time: 4m, alertname: AgentLeasesLost}
      - eval_time: 6m
        alertname: AgentLeasesLost
        exp_alerts:
          - exp_labels: {severity: ticket, agent: support}
            exp_annotations: {summary: A worker died or froze while it held steps of agent support.}
      - {eval_time: 30m, alertname: AgentLeasesLost}

  - name: threads that stay abandoned are told, and those that end are not
    interval: 1m
    input_series:
      - {series: 'agent_workers_abandoned_threads{agent="support",name="fetch"}', values: 0 2x20}
      - {series: 'agent_workers_abandoned_threads{agent="support",name="export"}', values: 0 3x4 0x15}
    alert_rule_test:
      - {eval_time: 5m, alertname: AgentThreadsAbandoned}
      - eval_time: 15m
        alertname: AgentThreadsAbandoned
        exp_alerts:
          - exp_labels: {severity: ticket, agent: support, name: fetch}
            exp_annotations: {summary: Threads are stuck in fetch of agent support.}
