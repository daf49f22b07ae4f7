"""What a workspace holds, as the tables of `show`."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.candidates.overrides import flatten
from rainier_ab.candidates.rules.halts import HALTS
from rainier_ab.candidates.skill.decisions import THESES
from rainier_ab.daily.outcome_table import RETURN_COLUMNS, current_outcomes
from rainier_ab.errors import (
    NotFoundError,
    RainierError,
    unknown,
)
from rainier_ab.experiments.catalog import readable_specs, spec_paths
from rainier_ab.experiments.champion import champion_names, load_champion
from rainier_ab.experiments.ledger import LEDGER
from rainier_ab.experiments.registry import REGISTRY
from rainier_ab.forward.decisions import shadow_rows
from rainier_ab.forward.paper_log import PAPER_DAYS
from rainier_ab.llm.call_log import CALLS, REJECTIONS, summarize_models
from rainier_ab.market.inbox import INBOX
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import (
    ACTIONS,
    BOOKS,
    DOCUMENTS,
    FLOW,
    KEYS,
    PRICES,
    SERIES,
    SOURCES,
    STOCKS,
    read_current,
)
from rainier_ab.promotion.champion_change import version_history
from rainier_ab.promotion.eligibility import verdict_of
from rainier_ab.scoring.rewards import registered_rewards
from rainier_ab.services.requests import Day, optional_day
from rainier_ab.store.tables import Table
from rainier_ab.workspace import Workspace

Days = tuple[date | None, date | None]


def outcomes(workspace: Workspace, first: date | None, last: date | None) -> pa.Table:
    """One row for each pick."""
    rows = current_outcomes(workspace.store, first, last)
    lists = ["symbols", *RETURN_COLUMNS.values()]
    days_of_picks = pc.list_parent_indices(rows["symbols"].combine_chunks())
    picks = rows.drop_columns([*lists, "revision"]).take(days_of_picks)
    for name in lists:
        picks = picks.append_column(name.replace("symbols", "symbol"), pc.list_flatten(rows[name]))
    return picks


def runs(workspace: Workspace) -> pa.Table:
    keys = ["run_id", "experiment_id", "stage", "window", "corpus_hash"]
    rows = workspace.store.read(REGISTRY, columns=[*keys, "recorded_at"]).drop_null()
    runs = rows.group_by(keys, use_threads=False).aggregate([("recorded_at", "min")])
    return runs.rename_columns([*keys, "recorded_at"]).sort_by("recorded_at")


def verdicts(workspace: Workspace) -> pa.Table:
    """Each challenger's verdict on the latest days of its holdout, and of its shadow."""
    names = ["experiment_id", "candidate_id", "champion_version", "stage", "window", "verdict"]
    rows = workspace.store.read(REGISTRY, columns=[*names, "kind", "detail"])
    rows = rows.filter(pc.field("kind") == "verdict")
    rows = rows.take(pc.sort_indices(pc.utf8_slice_codeunits(rows["window"], -10)))
    is_latest = ~rows.select(names[:4]).to_pandas().duplicated(keep="last")
    listed = []
    for row in REGISTRY.records(rows.filter(pa.array(is_latest, pa.bool_()))):
        verdict = verdict_of(row)
        figures = {name: getattr(verdict, name) for name in ("gain", "p_value", "level", "reason")}
        days = verdict.edge and verdict.edge.days
        listed.append({name: row[name] for name in names} | {"days": days} | figures)
    numbers = {"champion_version": pa.int64(), "days": pa.int64()}
    numbers |= dict.fromkeys(["gain", "p_value", "level"], pa.float64())
    schema = pa.schema(dict.fromkeys(names, pa.string()) | numbers | {"reason": pa.string()})
    return pa.Table.from_pylist(listed, schema).sort_by([(name, "ascending") for name in names[:4]])


def rewards(workspace: Workspace) -> pa.Table:
    fields = ("name", "input_type", "role", "direction", "threshold")
    rows = [
        {name: getattr(reward, name) for name in fields}
        | {"meaning": (reward.function.__doc__ or "").strip().partition("\n")[0]}
        for reward in registered_rewards()
    ]
    return pa.Table.from_pylist(rows)


def experiments(workspace: Workspace) -> pa.Table:
    specs = readable_specs(workspace)
    rows = []
    for path in spec_paths(workspace):
        row = {"file": path.name, "status": "unreadable"}
        if path in specs:
            header = specs[path][1]
            row |= {
                "experiment_id": header.id,
                "status": header.status,
                "champion": header.champion,
            }
            row |= {"layer": ", ".join(header.layer)}
        rows.append(row)
    names = ("experiment_id", "status", "champion", "layer", "file")
    return pa.Table.from_pylist(rows, pa.schema(dict.fromkeys(names, pa.string())))


def champions(workspace: Workspace) -> pa.Table:
    rows = [
        {"file": name, "setting": setting, "value": "" if value is None else str(value)}
        for name in champion_names(workspace)
        for setting, value in flatten(load_champion(workspace, name).content).items()
    ]
    return pa.Table.from_pylist(rows)


def versions(workspace: Workspace) -> pa.Table:
    rows = [
        {"file": name}
        | version.header.model_dump(include={"version", "parent", "created", "note"})
        | {"change": "; ".join(f"{key}: {old} -> {new}" for key, (old, new) in changes.items())}
        for name in champion_names(workspace)
        for version, changes in version_history(workspace, name)
    ]
    return pa.Table.from_pylist(rows)


@dataclass(frozen=True)
class View:
    # A stored table, or a function of a workspace and, if it is dated, a first and last day.
    source: Table | Callable[..., pa.Table]
    is_dated: bool = False
    brief: tuple[str, ...] = ()  # The columns that fit a terminal, where not all do.

    def rows(self, workspace: Workspace, days: Days, symbol: str | None) -> pa.Table:
        """`symbol` only saves reading: rows of others may remain."""
        table = self.source
        if not isinstance(table, Table):
            return table(workspace, *days if self.is_dated else ())
        if table.name not in KEYS:
            return workspace.store.read(table, *days)
        symbol = symbol if "symbol" in table.schema.names else None
        rows = read_current(workspace.store, table, *days, symbol=symbol)
        order = KEYS[table.name] + (["rank"] if table is BOOKS else [])
        rows = rows.drop_columns(["source", "revision"])
        return rows.sort_by([(name, "ascending") for name in order])


def view_rows(
    workspace: Workspace,
    what: str,
    days: Days = (None, None),
    symbol: str | None = None,
    experiment: str | None = None,
) -> pa.Table:
    if what not in VIEWS:
        raise NotFoundError(unknown("table", what, VIEWS))
    if any(days) and not VIEWS[what].is_dated:
        raise RainierError(f"{what} cannot be chosen by date. Leave the dates out.")
    symbol = symbol and canonical_symbol(symbol)
    rows = VIEWS[what].rows(workspace, days, symbol)
    for column, value in [("symbol", symbol), ("experiment_id", experiment)]:
        if value is not None and column not in rows.column_names:
            raise RainierError(f"{what} has no {column} column to choose by.")
        if value is not None:
            rows = rows.filter(pc.equal(rows[column], value))
    return rows


VIEWS = {
    "prices": View(PRICES, is_dated=True),
    "books": View(BOOKS, is_dated=True),
    "flow": View(FLOW, is_dated=True),
    "actions": View(ACTIONS, is_dated=True),
    "stocks": View(STOCKS),
    "sources": View(SOURCES),
    "registry": View(
        REGISTRY,
        brief=(
            "row_id",
            "kind",
            "experiment_id",
            "candidate_id",
            "stage",
            "window",
            "corpus_hash",
            "n_challengers",
            "primary",
            "score",
            "verdict",
            "run_id",
        ),
    ),
    "ledger": View(
        LEDGER,
        brief=("recorded_at", "action", "experiment_id", "design", "stage", "first", "last"),
    ),
    "shadow": View(
        lambda workspace, *days: shadow_rows(workspace.store, *days),
        is_dated=True,
        brief=(
            "date",
            "experiment_id",
            "candidate_id",
            "decided_at",
            "caught_up",
            "final",
            "symbols",
        ),
    ),
    "outcomes": View(
        outcomes,
        is_dated=True,
        brief=("date", "experiment_id", "candidate_id", "symbol", *RETURN_COLUMNS.values()),
    ),
    "series": View(SERIES, is_dated=True),
    "documents": View(
        DOCUMENTS,
        is_dated=True,
        brief=("date", "document_id", "tickers", "source_type", "title"),
    ),
    "inbox": View(INBOX, brief=("read_at", "name", "size", "error")),
    "paper": View(PAPER_DAYS, is_dated=True),
    "halts": View(HALTS),
    "theses": View(
        THESES,
        is_dated=True,
        brief=("date", "symbol", "direction", "confidence", "cancelled", "skill_yaml_sha"),
    ),
    "calls": View(
        CALLS,
        brief=("recorded_at", "prompt_hash", "model", "purpose", "seconds", "cost_usd", "failure"),
    ),
    "rejections": View(REJECTIONS, brief=("recorded_at", "model", "purpose", "kind", "reason")),
    "models": View(lambda workspace: pa.Table.from_pylist(summarize_models(workspace.store))),
    "runs": View(runs),
    "verdicts": View(
        verdicts,
        brief=(
            "experiment_id",
            "candidate_id",
            "stage",
            "window",
            "verdict",
            "days",
            "gain",
            "p_value",
            "level",
        ),
    ),
    "rewards": View(rewards),
    "experiments": View(experiments),
    "champions": View(champions),
    "versions": View(versions),
}


def show(
    workspace: Workspace,
    what: str,
    first: Day | None = None,
    last: Day | None = None,
    symbol: str | None = None,
    experiment: str | None = None,
) -> pd.DataFrame:
    """A stored table, such as "prices" or "registry"."""
    rows = view_rows(workspace, what, (optional_day(first), optional_day(last)), symbol, experiment)
    frame: pd.DataFrame = rows.to_pandas()
    return frame
