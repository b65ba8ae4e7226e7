# promtool test rules job_alerts_test.yaml
rule_files: [job_alerts.yaml]
tests:
  - name: A loop outlasts a gap and a new leader. Three failures at a start, and then none, raise nothing.
    interval: 1m
    input_series:
      - series: 'steppe_group_crash_looping_allocations{instance="a",job_id="web",group="g"}'
        values: 1x3 0 1 1 stale
      - series: 'steppe_group_crash_looping_allocations{instance="b",job_id="web",group="g"}'
        values: _x8 1x5 0x10
      - series: 'steppe_group_crash_looping_allocations{instance="a",job_id="slow",group="g"}'
        values: 1x5 0x20
    alert_rule_test:
      - {eval_time: 9m, alertname: SteppeCrashLoop}
      - eval_time: 11m
        alertname: SteppeCrashLoop
        exp_alerts:
          - exp_labels: {job_id: web, group: g, severity: critical}
            exp_annotations: {summary: "web/g keeps failing; `steppe job status` says why"}
      - {eval_time: 17m, alertname: SteppeCrashLoop}

  - name: One of three instances runs, and later fails its check. A group of count 0 is in order.
    interval: 1m
    input_series:
      - {series: 'steppe_group_desired_allocations{job_id="web",group="g"}', values: 3x30}
      - {series: 'steppe_group_running_allocations{job_id="web",group="g"}', values: 1x30}
      - {series: 'steppe_group_unhealthy_allocations{job_id="web",group="g"}', values: 0x20 1x10}
      - {series: 'steppe_group_desired_allocations{job_id="off",group="g"}', values: 0x30}
      - {series: 'steppe_group_running_allocations{job_id="off",group="g"}', values: 0x30}
      - {series: 'steppe_group_unhealthy_allocations{job_id="off",group="g"}', values: 0x30}
      - {series: 'steppe_check_passing{service="shop",check="alive",alloc_id="1"}', values: 1x20 0x10}
      - {series: 'steppe_check_passing{service="shop",check="alive",alloc_id="2"}', values: 1x30}
    alert_rule_test:
      - {eval_time: 14m, alertname: SteppeGroupShort}
      - eval_time: 16m
        alertname: SteppeGroupShort
        exp_alerts:
          - exp_labels: {job_id: web, group: g, severity: warning}
            exp_annotations: {summary: "web/g lacks 2 of its instances"}
      - {eval_time: 25m, alertname: SteppeGroupDown}
      - {eval_time: 25m, alertname: SteppeCheckFailing}
      - eval_time: 27m
        alertname: SteppeGroupDown
        exp_alerts:
          - exp_labels: {job_id: web, group: g, severity: critical}
            exp_annotations: {summary: "web/g has no instance that runs and passes its checks"}
      - eval_time: 27m
        alertname: SteppeCheckFailing
        exp_alerts:
          - exp_labels: {service: shop, check: alive, severity: warning}
            exp_annotations: {summary: "Check alive of shop fails on 1 of its instances"}

  - name: A kill counts once, also before the first scrape, and not again after a gap in the scrapes.
    interval: 1m
    input_series:
      - {series: 'steppe_task_oom_kills_total{job_id="web",task="t"}', values: 0x30 1x20 _x30 1x20}
      - {series: 'steppe_task_oom_kills_total{job_id="quick",task="t"}', values: _x31 1x70}
      - {series: 'steppe_task_oom_kills_total{job_id="well",task="t"}', values: _x31 0x70}
    alert_rule_test:
      - {eval_time: 30m, alertname: SteppeTaskOutOfMemory}
      - eval_time: 32m
        alertname: SteppeTaskOutOfMemory
        exp_alerts:
          - exp_labels: {job_id: web, task: t, severity: warning}
            exp_annotations: {summary: "web/t was killed for lack of memory"}
          - exp_labels: {job_id: quick, task: t, severity: warning}
            exp_annotations: {summary: "quick/t was killed for lack of memory"}
      - {eval_time: 50m, alertname: SteppeTaskOutOfMemory}
      - {eval_time: 85m, alertname: SteppeTaskOutOfMemory}

  - name: A task fails every ten minutes, near its memory limit and far above its CPU. Another is well.
    interval: 1m
    input_series:
      - {series: 'steppe_task_failures_total{job_id="web",task="t"}', values: 0x29 1x9 2x9 3x9 4x9}
      - {series: 'steppe_task_memory_bytes{job_id="web",task="t"}', values: 95x70}
      - {series: 'steppe_task_memory_limit_bytes{job_id="web",task="t"}', values: 100x70}
      - {series: 'steppe_task_cpu_seconds_total{job_id="web",task="t"}', values: 0+60x70}
      - {series: 'steppe_task_cpu_reserved_cores{job_id="web",task="t"}', values: 0.25x70}
      - {series: 'steppe_task_failures_total{job_id="well",task="t"}', values: 9x70}
      - {series: 'steppe_task_memory_bytes{job_id="well",task="t"}', values: 85x70}
      - {series: 'steppe_task_memory_limit_bytes{job_id="well",task="t"}', values: 100x70}
      - {series: 'steppe_task_cpu_seconds_total{job_id="well",task="t"}', values: 0+60x70}
      - {series: 'steppe_task_cpu_reserved_cores{job_id="well",task="t"}', values: 1x70}
    alert_rule_test:
      - {eval_time: 59m, alertname: SteppeTaskFailsOften}
      - eval_time: 61m
        alertname: SteppeTaskFailsOften
        exp_alerts:
          - exp_labels: {job_id: web, task: t, severity: warning}
            exp_annotations: {summary: "web/t failed four times or more within an hour"}
      - eval_time: 16m
        alertname: SteppeTaskMemoryHigh
        exp_alerts:
          - exp_labels: {job_id: web, task: t, severity: warning}
            exp_annotations: {summary: "web/t uses 95% of its memory limit"}
      - eval_time: 68m
        alertname: SteppeTaskCpuHigh
        exp_alerts:
          - exp_labels: {job_id: web, task: t, severity: info}
            exp_annotations: {summary: "web/t uses more than twice the CPU that it reserved"}

  - name: Series that are left out are reported.
    interval: 1m
    input_series:
      - {series: 'steppe_metrics_hidden_namespaces{job="steppe",instance="a"}', values: 0x15 2x15}
      - {series: 'steppe_metrics_truncated{job="steppe",instance="a"}', values: 0x15 1x15}
    alert_rule_test:
      - {eval_time: 15m, alertname: SteppeMetricsHidden}
      - {eval_time: 15m, alertname: SteppeMetricsTruncated}
      - eval_time: 28m
        alertname: SteppeMetricsHidden
        exp_alerts:
          - exp_labels: {job: steppe, severity: warning}
            exp_annotations:
              summary: "The token of Prometheus lacks read-job in some namespaces, whose jobs raise no alert"
      - eval_time: 28m
        alertname: SteppeMetricsTruncated
        exp_alerts:
          - exp_labels: {job: steppe, instance: a, severity: warning}
            exp_annotations: {summary: "a has too many series, so some jobs raise no alert"}
