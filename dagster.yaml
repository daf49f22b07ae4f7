# The embedded instance of `rainier-ab ui` and `dagster dev`. Its history lasts, in data/dagster.
event_log_storage:
  module: rainier_ab.defs.batching
  class: BatchingEventLog
  config: {base_dir: data/dagster/events}
run_storage:
  module: dagster._core.storage.runs
  class: SqliteRunStorage
  config: {base_dir: data/dagster/runs}
schedule_storage:
  module: dagster._core.storage.schedules
  class: SqliteScheduleStorage
  config: {base_dir: data/dagster/sensors}
run_queue: {dequeue_interval_seconds: 1}
concurrency:
  runs:
    max_concurrent_runs: 4
    # Ingest and the shadow take turns, so that no basket is decided on half of the prices.
    tag_concurrency_limits: [{key: rainier/shadow, limit: 1}]
  # One place is always left for the shadow, which has a deadline.
  pools: {granularity: run, default_limit: 3}
run_monitoring: {enabled: true, start_timeout_seconds: 120, poll_interval_seconds: 10}
# A sensor's run asks for one retry. Later ones, after a wait, are the scrape sensor's.
run_retries: {enabled: true}
retention:
  sensor:
    purge_after_days: {skipped: 1, failure: 30, success: -1}
# The terminal would otherwise get a line for each partition.
python_logs: {python_log_level: WARNING}
telemetry: {enabled: false}
nux: {enabled: false}
