# Alert rules for the scull agent. They expect a scrape job named "scull".
groups:
  - name: scull
    rules:
      - alert: ScullDown
        expr: up{job="scull"} == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The scull agent doesn't answer. Jobs run as if it weren't there.
      - alert: ScullTicksStopped
        expr: time() - scull_last_tick_timestamp_seconds > 5 * scull_tick_period_seconds + 30
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: scull has stopped watching running jobs. See its log.
      - alert: ScullTicksOverrun
        expr: increase(scull_ticks_skipped_total[1h]) > 10
        labels: {severity: warning}
        annotations:
          summary: Ticks overrun, so hangs are seen late. Suspect slurmctld or the power source.
      - alert: ScullTaskFailing
        expr: scull_failing == 1
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "scull fails at {{ $labels.task }}. Run scull check."
      - alert: ScullManyJobsSick
        expr: scull_many_sick == 1
        labels: {severity: critical}
        annotations:
          summary: Many jobs look hung at once. Suspect the file system or the sensors.
      - alert: ScullStopsMany
        expr: sum by (job, instance) (increase(scull_decisions_total{verdict="stop", outcome="done"}[1h])) > 40
        labels: {severity: warning}
        annotations:
          summary: scull has stopped over 40 jobs in an hour. See scull decisions, or run scull pause.
      - alert: ScullCancelFailed
        expr: sum by (job, instance) (increase(scull_decisions_total{outcome="failed"}[1h])) > 0
        labels: {severity: warning}
        annotations:
          summary: Slurm did not carry out a stop. Run scull check.
      - alert: ScullReloadRefused
        expr: scull_reload_refused == 1
        labels: {severity: warning}
        annotations:
          summary: The agent refused a new config or model, and runs on the old one. See scull status.
      - alert: ScullCannotStop
        expr: scull_can_stop == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: scull is in enforce mode, but nothing may stop a job. See scull status.
      - alert: ScullLevelOverBudget
        expr: scull_levels_over_budget > 0
        labels: {severity: warning}
        annotations:
          summary: A level stopped too much good work, and now only notifies. See scull status.
      - alert: ScullModelDrifting
        expr: scull_models_drifting > 0
        labels: {severity: info}
        annotations:
          summary: A model in force has drifted. See scull models.
      - alert: ScullLeftPaused
        expr: scull_paused == 1
        for: 24h
        labels: {severity: info}
        annotations:
          summary: scull has been paused for a day.
