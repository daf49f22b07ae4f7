"""Trading days, candidates, and the keys of both."""

import re
from collections.abc import Iterable
from datetime import UTC, date, datetime, time, timedelta
from zoneinfo import ZoneInfo

import dagster as dg

from rainier_ab.candidates.protocol import CHAMPION_ID
from rainier_ab.defs.batching import delete_partitions
from rainier_ab.market.tables import BOOKS, PRICES
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace

CANDIDATE_KEYS = "rainier_candidates"
YEARS_AHEAD = 2
# Each candidate is a partition for every day, and Dagster's pages slow down with their product.
MOST_CANDIDATES = 100
_NAMES = [
    re.compile(r"(?P<candidate>[^:@]+):(?P<experiment>[^:@]+)@(?P<hash>\w+)"),
    re.compile(r"(?P<candidate>[^:@]+)@(?P<hash>\w+):(?P<experiment>[^:@]+)"),
    re.compile(r"(?P<experiment>[^.]+)\.(?P<candidate>[^@]+)@(?P<hash>\w+)"),
]


def first_day(workspace: Workspace) -> date:
    """The first day of the stored data. With none, the start of last year."""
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
    """A partition for each candidate on each of `days`."""
    candidates = dg.DynamicPartitionsDefinition(name=CANDIDATE_KEYS)
    return dg.MultiPartitionsDefinition({"candidate": candidates, "day": days})


def partition_name(candidate_key: str) -> str:
    """Dagster's name for the candidate whose key is `experiment.challenger@hash`.

    Its lists cut the middle out of a long name, so what tells candidates apart is at the ends:
    `challenger:experiment@hash`. Many experiments have the same champion, which is therefore
    `champion@hash:experiment`.
    """
    experiment, candidate, settings = _parts(candidate_key)
    if candidate == CHAMPION_ID:
        return f"{candidate}@{settings}:{experiment}"
    return f"{candidate}:{experiment}@{settings}"


def candidate_key(name: str) -> str:
    """The key that a partition's name stands for. A key is a name too, of the same candidate."""
    return "{}.{}@{}".format(*_parts(name))


def experiment_id(name: str) -> str:
    """The experiment of a partition's name, or of a candidate's key."""
    return _parts(name)[0]


def _parts(name: str) -> tuple[str, str, str]:
    """A name is all that Dagster tells a run of its partition, so it has to be parsed."""
    for form in _NAMES:
        if found := form.fullmatch(name):
            return found["experiment"], found["candidate"], found["hash"]
    return name, "", ""  # Someone's own key, which names no candidate.


class Candidates:
    """The candidates that have partitions. One that already has them keeps its name."""

    def __init__(self, instance: dg.DagsterInstance, preferred: Iterable[str] = ()) -> None:
        self._instance = instance
        self.names = list(instance.get_dynamic_partitions(CANDIDATE_KEYS))  # In Dagster's order.
        self._by_key = {candidate_key(name): name for name in [*self.names, *preferred]}

    def __contains__(self, key: str) -> bool:
        return key in self._by_key

    def name(self, key: str) -> str:
        """The partition name of a candidate's key."""
        return self._by_key.get(key) or partition_name(key)

    def partition(self, key: str, day: date) -> dg.MultiPartitionKey:
        """The partition of a candidate's key on one day."""
        return partition_key(self.name(key), day)

    def add(self, keys: Iterable[str]) -> None:
        """Give these candidates partitions. A sensor's request would take a query for each."""
        new = {key: partition_name(key) for key in keys if key not in self}
        if new:
            self._instance.add_dynamic_partitions(CANDIDATE_KEYS, list(new.values()))
            self._by_key |= new
            self.names = list(self._instance.get_dynamic_partitions(CANDIDATE_KEYS))

    def drop_oldest(self, keep: Iterable[str]) -> None:
        """Leave `MOST_CANDIDATES` and those to `keep`. The others' events stay in the history."""
        kept = {self.name(key) for key in keep}
        others = [name for name in self.names if name not in kept]
        if dropped := set(others[:-MOST_CANDIDATES]):
            delete_partitions(self._instance, CANDIDATE_KEYS, list(dropped))
            self.names = [name for name in self.names if name not in dropped]
            self._by_key = {candidate_key(name): name for name in self.names}


def partition_key(name: str, day: date) -> dg.MultiPartitionKey:
    """The partition of a candidate's name on one day."""
    return dg.MultiPartitionKey({"candidate": name, "day": str(day)})


def split_partitions(partitions: Iterable[str]) -> tuple[list[str], list[date]]:
    """The candidates' names, and the days in order, of a block of partitions."""
    names, days = zip(*(partition.split("|") for partition in partitions), strict=True)
    return list(dict.fromkeys(names)), sorted(map(date.fromisoformat, set(days)))


def loaded_days(context: dg.SensorEvaluationContext) -> Window:
    """The days that have partitions in the code location as it was loaded."""
    assert context.repository_def
    days = context.repository_def.assets_defs_by_key[dg.AssetKey("corpus")].partitions_def
    assert days
    first, last = days.get_first_partition_key(), days.get_last_partition_key()
    return Window.parse(f"{first}..{last}")
