# For jobs and tasks. docs/monitoring.md has the scrape settings, and the token that these need.
groups:
  - name: steppe-jobs
    rules:
      # The window bridges the start of a replacement, and a change of leader.
      - alert: SteppeCrashLoop
        expr: >-
          max by (namespace, job_id, group)
          (max_over_time(steppe_group_crash_looping_allocations[2m])) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_id }}/{{ $labels.group }} keeps failing; `steppe job status` says why"
      - alert: SteppeGroupDown
        expr: >-
          max by (namespace, job_id, group) (steppe_group_desired_allocations) > 0
          and max by (namespace, job_id, group)
          (steppe_group_running_allocations - steppe_group_unhealthy_allocations) <= 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.job_id }}/{{ $labels.group }} has no instance that runs and passes its checks"
      - alert: SteppeGroupShort
        expr: >-
          max by (namespace, job_id, group)
          (steppe_group_desired_allocations - steppe_group_running_allocations) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }}/{{ $labels.group }} lacks {{ $value }} of its instances"
      - alert: SteppeCheckFailing
        expr: count by (namespace, job_id, group, service, check) (steppe_check_passing == 0)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Check {{ $labels.check }} of {{ $labels.service }} fails on {{ $value }} of its instances"
      # A task that is killed before its first scrape shows no increase: its series begins above 0.
      - alert: SteppeTaskOutOfMemory
        expr: >-
          count by (namespace, job_id, group, task) (
            increase(steppe_task_oom_kills_total[15m]) > 0
            or (steppe_task_oom_kills_total > 0
                unless last_over_time(steppe_task_oom_kills_total[1d] offset 15m))
          )
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }}/{{ $labels.task }} was killed for lack of memory"
      # For a task that runs too long between its failures to be in a crash loop.
      - alert: SteppeTaskFailsOften
        expr: >-
          max by (namespace, job_id, group, task) (increase(steppe_task_failures_total[1h])) > 3.5
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }}/{{ $labels.task }} failed four times or more within an hour"
      - alert: SteppeTaskMemoryHigh
        expr: >-
          max by (namespace, job_id, group, task)
          (steppe_task_memory_bytes / steppe_task_memory_limit_bytes) > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.job_id }}/{{ $labels.task }} uses {{ $value | humanizePercentage }} of its memory limit"
      - alert: SteppeTaskCpuHigh
        expr: >-
          max by (namespace, job_id, group, task)
          (rate(steppe_task_cpu_seconds_total[5m]) / steppe_task_cpu_reserved_cores) > 2
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.job_id }}/{{ $labels.task }} uses more than twice the CPU that it reserved"
      - alert: SteppeMetricsHidden
        expr: max by (job) (steppe_metrics_hidden_namespaces) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The token of Prometheus lacks read-job in some namespaces, whose jobs raise no alert"
      - alert: SteppeMetricsTruncated
        expr: steppe_metrics_truncated > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has too many series, so some jobs raise no alert"
