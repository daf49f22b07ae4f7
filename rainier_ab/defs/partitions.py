"""Trading days, candidates, and the keys of both."""

from collections import defaultdict
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import dagster as dg

from rainier_ab.daily.roster import experiment_id_of
from rainier_ab.defs.batching import KEYS_A_QUERY
from rainier_ab.market.tables import BOOKS, PRICES
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

CANDIDATE_KEYS = "rainier_candidates"
YEARS_AHEAD = 2


def first_day(workspace: Workspace) -> date:
    """Of the stored data. With none, the start of last year."""
    extents = filter(None, map(workspace.store.extent, (PRICES, BOOKS)))
    return min((each.first for each in extents), default=date(datetime.now(UTC).year - 1, 1, 1))


def trading_days(workspace: Workspace) -> dg.TimeWindowPartitionsDefinition:
    """A session's key exists from its first minute, so its evening's scrape finds it."""
    calendar, first = workspace.calendar, first_day(workspace)
    last = date(datetime.now(UTC).year + YEARS_AHEAD, 12, 31)
    sessions = calendar.sessions(Window(first, last)).tolist()
    weekdays, zone = {day.weekday() for day in sessions}, ZoneInfo(calendar.timezone)
    days = {first + timedelta(offset) for offset in range((last - first).days)}
    shut = sorted(day for day in days.difference(sessions) if day.weekday() in weekdays)
    on = "1-5" if weekdays == set(range(5)) else ",".join(str((d + 1) % 7) for d in weekdays)
    return dg.TimeWindowPartitionsDefinition(
        start=str(sessions[0]),
        fmt="%Y-%m-%d",
        cron_schedule=f"0 0 * * {on}",
        timezone=calendar.timezone,
        end_offset=1,
        exclusions=[datetime.combine(day, time(), zone) for day in shut],
    )


def by_candidate(days: dg.TimeWindowPartitionsDefinition) -> dg.MultiPartitionsDefinition:
    candidates = dg.DynamicPartitionsDefinition(name=CANDIDATE_KEYS)
    return dg.MultiPartitionsDefinition({"candidate": candidates, "day": days})


def add_candidates(instance: dg.DagsterInstance, keys: Iterable[str]) -> list[str]:
    """Every candidate's key, in Dagster's order, once these are among them.

    A sensor's request to add them would take one query for each, and keep them all in its tick.
    """
    known = dict.fromkeys(instance.get_dynamic_partitions(CANDIDATE_KEYS))
    new = [key for key in dict.fromkeys(keys) if key not in known]
    for at in range(0, len(new), KEYS_A_QUERY):
        instance.add_dynamic_partitions(CANDIDATE_KEYS, new[at : at + KEYS_A_QUERY])
    return list(instance.get_dynamic_partitions(CANDIDATE_KEYS))


def partition_key(candidate_key: str, day: date) -> dg.MultiPartitionKey:
    return dg.MultiPartitionKey({"candidate": candidate_key, "day": str(day)})


def split_keys(keys: Iterable[str]) -> tuple[dict[str, list[str]], list[date]]:
    """The candidates' keys by experiment, and the days, of a block of partitions."""
    candidates, days = zip(*(key.split("|") for key in keys), strict=True)
    by_experiment = defaultdict(list)
    for key in dict.fromkeys(candidates):
        by_experiment[experiment_id_of(key)].append(key)
    return by_experiment, sorted(map(date.fromisoformat, set(days)))


def loaded_days(context: dg.SensorEvaluationContext) -> Window:
    """The days that have partitions in the code location as it was loaded."""
    assert context.repository_def
    days = context.repository_def.assets_defs_by_key[dg.AssetKey("corpus")].partitions_def
    assert days
    first, last = days.get_first_partition_key(), days.get_last_partition_key()
    return Window.parse(f"{first}..{last}")
