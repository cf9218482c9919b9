# Counts belong to the install, not to a worker: at a rebalance they move with their totals, and
# for a moment two workers export them, or none. These rules give each count one series. `max`
# drops the double, and the minute's look back bridges the gap.
#
# Read their growth with delta() or deriv(). rate() takes any fall, such as a repair that removes
# a bot attack, for a restart from zero, and shows the whole total as a spike.
groups:
  - name: stream-ts-counts
    rules:
      - record: arm:stream_ts_selections:max
        expr: max by (job, experiment, arm) (max_over_time(stream_ts_selections_total[1m]))
      - record: arm:stream_ts_wins:max
        expr: max by (job, experiment, arm) (max_over_time(stream_ts_wins_total[1m]))
      - record: arm:stream_ts_losses:max
        expr: max by (job, experiment, arm) (max_over_time(stream_ts_losses_total[1m]))
      - record: experiment:stream_ts_selections:sum
        expr: sum by (job, experiment) (arm:stream_ts_selections:max)
      - record: experiment:stream_ts_wins:sum
        expr: sum by (job, experiment) (arm:stream_ts_wins:max)
      - record: partition:stream_ts_events:max
        expr: max by (job, partition, outcome) (max_over_time(stream_ts_events_total[1m]))
      - record: job:stream_ts_lag_records:sum
        expr: sum by (job) (max by (job, topic, partition) (stream_ts_lag_records))
