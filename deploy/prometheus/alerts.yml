# These need recording.yml. docs/operations.md says what to do about each.
groups:
  - name: stream-ts-workers
    rules:
      - alert: StreamTsNoWorker
        expr: absent(up{job="stream-ts"} == 1)
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No worker answers, so requests wait and nothing is learned.

      - alert: StreamTsWorkerDown
        expr: up{job="stream-ts"} == 0
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Worker {{ $labels.instance }} does not answer.

      - alert: StreamTsWorkerStalled
        expr: time() - stream_ts_last_save_timestamp_seconds > 60 and stream_ts_ready == 1
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} has stopped saving.

      - alert: StreamTsWorkerNotReady
        expr: stream_ts_ready == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Worker {{ $labels.instance }} is still rebalancing or recovering.

      - alert: StreamTsPartitionsUnseen
        expr: |
          max by (job) (stream_ts_partitions)
          unless
          count by (job) (count by (job, partition) (stream_ts_events_read_total))
            >= max by (job) (stream_ts_partitions)
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Some partitions have no worker that Prometheus can see.

      - alert: StreamTsWindowsNotClosing
        expr: max by (job) (min by (job, partition) (stream_ts_watermark_lag_seconds)) > 120
        for: 3m
        labels: {severity: warning}
        annotations:
          summary: Windows close late, so losses go uncounted and open decisions pile up.

      - alert: StreamTsLagGrowing
        expr: job:stream_ts_lag_records:sum > 1000 and deriv(job:stream_ts_lag_records:sum[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Events come faster than the workers read them.

      - alert: StreamTsExperimentsLeftOut
        expr: sum by (job) (max by (job, partition) (stream_ts_experiments_left_out)) > 0
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: Some experiments are past the limit on series, and have no metrics or alerts.

  - name: stream-ts-traffic
    rules:
      - alert: StreamTsRejectsRising
        expr: |
          sum by (job) (delta(partition:stream_ts_events:max{outcome="rejected"}[10m]))
            > clamp_min(0.001 * sum by (job) (delta(partition:stream_ts_events:max[10m])), 10)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: More than one event in a thousand is refused.

      # Against wins, because rewards are too few to show as a share of all events.
      - alert: StreamTsUnmatchedRising
        expr: |
          sum by (job) (delta(partition:stream_ts_events:max{outcome="unmatched"}[10m]))
            > clamp_min(0.1 * sum by (job) (clamp_min(delta(experiment:stream_ts_wins:sum[10m]), 0)), 10)
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Many rewards or impressions find no open decision.

      # No win where the experiment's own rate would give 10, or none ever in 10,000 decisions.
      # It is for the textbook learner, and for tracking that never worked: others pause themselves.
      - alert: StreamTsRewardsStopped
        expr: |
          delta(experiment:stream_ts_wins:sum[15m]) == 0
          and (
            delta(experiment:stream_ts_selections:sum[15m])
              * experiment:stream_ts_wins:sum / experiment:stream_ts_selections:sum > 10
            or
            delta(experiment:stream_ts_selections:sum[15m]) > 0
              and experiment:stream_ts_selections:sum > 10000
              and experiment:stream_ts_wins:sum == 0
          )
          unless on (job, experiment) stream_ts_learning{state="paused"} == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Experiment {{ printf "%q" $labels.experiment }} makes decisions but gets no rewards.

      - alert: StreamTsLearningPaused
        expr: max by (job, experiment) (stream_ts_learning{state="paused"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Experiment {{ printf "%q" $labels.experiment }} has paused, because rewards have stopped.

      - alert: StreamTsExperimentWarning
        expr: max by (job, experiment, code) (stream_ts_warning{code!="rewards_stopped"}) == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: Experiment {{ printf "%q" $labels.experiment }} warns of {{ $labels.code }}.

      - alert: StreamTsVerdictReached
        expr: |
          max by (job, experiment, verdict) (stream_ts_verdict{verdict!="collecting"}) == 1
          unless on (job, experiment) stream_ts_learning{state="concluded"} == 1
        for: 10m
        labels: {severity: info}
        annotations:
          summary: Experiment {{ printf "%q" $labels.experiment }} has the verdict {{ $labels.verdict }}.
