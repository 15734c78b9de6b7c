# Alerts about Nod itself, for a scrape job named "nod". Every process serves the same figures, hence max.
groups:
  - name: nod
    rules:
      - alert: NodDown
        expr: absent(up{job="nod"} == 1)
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No Nod process serves metrics. They are all down, or Redis is."}
      - alert: NodSideMissing
        expr: max by (side) (nod_processes) == 0
        for: 2m
        labels: {severity: page}
        annotations: {summary: "No {{ $labels.side }} is running."}
      - alert: NodBehind
        expr: max by (side) (nod_queue_delay_seconds) > 60
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Work waits over a minute for a {{ $labels.side }}."}
      - alert: NodRedisNearlyFull
        expr: max(nod_redis_memory_bytes / (nod_redis_memory_limit_bytes > 0)) > 0.8
        for: 10m
        labels: {severity: warning}
        annotations: {summary: "Redis is over 80% full. Run nod audit archive, or give it more memory."}
      - alert: NodOutcomeUnknown
        expr: max(increase(nod_calls_total{outcome="unknown"}[15m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A call may or may not have taken effect. Someone must check."}
      - alert: NodConversationSetAside
        expr: max(nod_set_aside_conversations) > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A conversation waits for an operator. See nod runs list --status set-aside."}
      - alert: NodModelFailing
        expr: max(increase(nod_model_errors_total{cause="final"}[15m])) >= 3
        labels: {severity: warning}
        annotations: {summary: "Requests end because the model fails. Run nod doctor."}
      - alert: NodLeftFrozen
        expr: max(nod_frozen) == 1
        for: 4h
        labels: {severity: warning}
        annotations: {summary: "Nod has been frozen for four hours."}
