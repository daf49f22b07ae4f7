"""Webhook notices of verdicts, shadow alarms, halts and failed runs.

Dagster's own sensor for failed runs moves past one whose notice fails, so this keeps its own place.
"""

import math
import time
from typing import Final

import dagster as dg
from pydantic import BaseModel

from rainier_ab.defs.resources import Root
from rainier_ab.digests import digest
from rainier_ab.report.notices import (
    WEBHOOK_VARIABLE,
    WebhookError,
    first_news,
    post_notice,
    webhook_url,
)
from rainier_ab.store.tables import Store

FAILURES_A_NOTICE = 10
_FAILURE: Final = dg.DagsterEventType.RUN_FAILURE


class _Pause(BaseModel, ser_json_inf_nan="constants"):
    url_hash: str
    until: float
    reason: str


class _Cursor(BaseModel, ser_json_inf_nan="constants"):
    """Everything up to this revision of the store, and this event of Dagster's, has been sent."""

    revision: int
    event: int
    pause: _Pause | None = None


@dg.sensor(minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING)
def notices(context: dg.SensorEvaluationContext, root: Root) -> dg.SensorResult:
    """Posts verdicts, shadows that decide, halts and failed runs to RAINIER_AB_WEBHOOK_URL."""
    url, store = webhook_url(), Store(root)
    if not (url and context.cursor):
        # What came before the first tick, or before there was a webhook, is no news.
        latest = context.instance.fetch_run_status_changes(_FAILURE, limit=1).records
        now = _Cursor(revision=store.revision, event=latest[0].storage_id if latest else 0)
        return _result(now, "There is no news." if url else f"{WEBHOOK_VARIABLE} is not set.")
    cursor = _Cursor.model_validate_json(context.cursor)
    if (pause := cursor.pause) and pause.url_hash == digest(url) and time.time() < pause.until:
        return _result(cursor, pause.reason)
    # One message a tick keeps within both services' rate limits.
    text, told = _next_notice(context, store, cursor)
    if not text:
        return _result(told, "There is no news.")
    try:
        post_notice(url, text)
    except WebhookError as error:
        is_gone = math.isinf(error.wait_seconds)
        reason = f"{error} {'Set another.' if is_gone else 'The notice will be sent again.'}"
        context.log.warning(reason)
        until = time.time() + error.wait_seconds
        cursor.pause = _Pause(url_hash=digest(url), until=until, reason=reason)
        return _result(cursor, reason)
    return _result(told, "A notice was sent.")


def _next_notice(
    context: dg.SensorEvaluationContext, store: Store, cursor: _Cursor
) -> tuple[str, _Cursor]:
    """Its text, which is empty if there is none, and the cursor once it is told."""
    revision, instance = store.revision, context.instance
    if news := first_news(store, cursor.revision, revision):
        recorded, text = news
        return text, _Cursor(revision=recorded, event=cursor.event)
    since = dg.RunStatusChangeRecordsFilter(_FAILURE, after_storage_id=cursor.event)
    failures = instance.fetch_run_status_changes(since, FAILURES_A_NOTICE, ascending=True).records
    assert context.repository_def
    lines = []
    for run in (instance.get_run_by_id(failure.run_id) for failure in failures):
        if run and context.repository_def.has_job(run.job_name):
            subject = f" of {run.tags['experiment']}" if "experiment" in run.tags else ""
            lines.append(f"Run {run.run_id[:8]} ({run.job_name}){subject} failed.")
    event = failures[-1].storage_id if failures else cursor.event
    return "\n".join(lines), _Cursor(revision=revision, event=event)


def _result(cursor: _Cursor, said: str) -> dg.SensorResult:
    return dg.SensorResult(skip_reason=said, cursor=cursor.model_dump_json())
