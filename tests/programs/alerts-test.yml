# For `promtool test rules`. A healthy agent raises nothing, and each fault raises its alert.
rule_files: [../../packaging/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="scull"}', values: 1x30 0x30}
      - {series: scull_tick_period_seconds, values: 60x60}
      - {series: scull_last_tick_timestamp_seconds, values: 0+60x30 1800x30}
      - {series: 'scull_failing{task="reading sacct"}', values: 0x10 1x3 0x16 1x30}
      - {series: scull_ticks_skipped_total, values: 0x10 2x19 2+1x30}
      - {series: scull_many_sick, values: 0x30 1x30}
      - {series: 'scull_decisions_total{verdict="stop", outcome="done"}', values: 0x30 0+2x30}
      - {series: 'scull_decisions_total{verdict="stop", outcome="failed"}', values: 0x30 1x30}
      - {series: scull_levels_over_budget, values: 0x30 1x30}
      - {series: scull_models_drifting, values: 0x30 1x30}
      - {series: scull_paused, values: 0x30 1x30}
    promql_expr_test:
      - expr: ALERTS{alertstate="firing"}
        eval_time: 29m
        exp_samples: []
      - expr: count(count by (alertname) (ALERTS{alertstate="firing"}))
        eval_time: 59m
        exp_samples: [{labels: "{}", value: 9}]
