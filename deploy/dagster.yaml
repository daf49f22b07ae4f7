# Dagster on PostgreSQL, with runs on Celery workers. See README.md in this folder.
storage:
  postgres:
    postgres_url: {env: RAINIER_AB_DAGSTER_URL}
run_launcher:
  module: dagster_celery.launcher
  class: CeleryRunLauncher
  config:
    broker: {env: RAINIER_AB_REDIS_URL}
    backend: {env: RAINIER_AB_REDIS_URL}
run_queue: {dequeue_interval_seconds: 1}
concurrency:
  # Set this to the sum of the workers' --runs, and the limit below to one less, so that one
  # place is always left for the shadow, which has a deadline.
  runs:
    max_concurrent_runs: 4
    # Ingest and the shadow take turns, so that no basket is decided on half of the prices.
    tag_concurrency_limits: [{key: rainier/shadow, limit: 1}]
  pools: {granularity: run, default_limit: 3}
run_monitoring: {enabled: true, start_timeout_seconds: 900}
# A sensor's run asks for one retry. Later ones, after a wait, are the scrape sensor's.
run_retries: {enabled: true}
retention:
  sensor:
    purge_after_days: {skipped: 1, failure: 30, success: -1}
python_logs: {python_log_level: WARNING}
telemetry: {enabled: false}
nux: {enabled: false}
