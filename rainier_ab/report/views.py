"""What a workspace holds, as tables."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import date

import pyarrow as pa
import pyarrow.compute as pc

from rainier_ab.candidates.rules.halts import HALTS
from rainier_ab.candidates.skill.decisions import THESES
from rainier_ab.errors import RainierError, unknown
from rainier_ab.llm.records import CALLS, REJECTIONS, summarize_models
from rainier_ab.market.inbox import INBOX
from rainier_ab.market.store import Table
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
from rainier_ab.report import listings
from rainier_ab.research.paper.records import PAPER_DAYS
from rainier_ab.trials.daily.outcome_table import RETURN_COLUMNS
from rainier_ab.trials.ledger import LEDGER
from rainier_ab.trials.registry import REGISTRY
from rainier_ab.trials.shadow.decisions import shadow_rows
from rainier_ab.workspace import Workspace

Days = tuple[date | None, date | None]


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
        raise RainierError(unknown("table", what, VIEWS))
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
        listings.outcomes,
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
    "runs": View(listings.runs),
    "verdicts": View(
        listings.verdicts,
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
    "rewards": View(listings.rewards),
    "experiments": View(listings.experiments),
    "champions": View(listings.champions),
    "versions": View(listings.versions),
}
