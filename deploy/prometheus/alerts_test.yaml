# promtool test rules alerts_test.yaml
rule_files: [alerts.yaml]
tests:
  # Server c is cut off after ten minutes.
  - interval: 1m
    input_series:
      - {series: 'steppe_leader{job="steppe",instance="a"}', values: 1x20 0x5}
      - {series: 'steppe_voters{job="steppe",instance="a"}', values: 3x25}
      - {series: 'steppe_has_leader{job="steppe",instance="a"}', values: 1x20 0x5}
      - {series: 'steppe_has_leader{job="steppe",instance="b"}', values: 1x20 0x5}
      - {series: 'steppe_has_leader{job="steppe",instance="c"}', values: 1x10 0x15}
    alert_rule_test:
      - {eval_time: 9m, alertname: SteppeNoSpareServer}
      - {eval_time: 19m, alertname: SteppeNoLeader}
      - eval_time: 19m
        alertname: SteppeNoSpareServer
        exp_alerts:
          - exp_labels: {job: steppe, severity: critical}
            exp_annotations: {summary: "One more failed server ends the majority"}
      - eval_time: 24m
        alertname: SteppeNoLeader
        exp_alerts:
          - exp_labels: {job: steppe, severity: critical}
            exp_annotations: {summary: "No server leads. Tasks run on, but nothing can change"}
