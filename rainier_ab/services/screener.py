"""A screener champion's ranked list for any day, and its settings for the live screener."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date
from typing import Any

import yaml
from pydantic import ValidationError

from rainier_ab.candidates.overrides import flatten, overridden
from rainier_ab.candidates.screener.settings import StockScreenerConfig, live_settings, not_honoured
from rainier_ab.documents import first_fault
from rainier_ab.errors import InvalidOptionError, MissingDataError
from rainier_ab.experiments.champion import DEFAULT_CHAMPION, Champion, load_champion
from rainier_ab.market.history import Scope
from rainier_ab.market.tables import BOOKS, PRICES
from rainier_ab.results import Result, Rows
from rainier_ab.services.requests import Day, as_frame, optional_day, service
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


@service
def rank_days(
    workspace: Workspace,
    first: Day | None = None,
    last: Day | None = None,
    override: Mapping[str, object] | None = None,
    champion: str = DEFAULT_CHAMPION,
) -> Rows:
    """The screener's ranked names on the day `first`, or on each session from `first` to `last`.

    By default the day is that of the latest money-flow book. Each day's list uses data up to and
    including that evening. `override` changes settings of `champion`, by their dotted names.
    """
    from rainier_ab.candidates.screener.replay import ranked_list  # It loads the compiler.

    settings = _screener_settings(load_champion(workspace, champion))
    try:
        settings = overridden(settings, override or {})
    except ValidationError as error:
        raise InvalidOptionError(first_fault(error)[1]) from None
    except ValueError as error:  # One setting, given both nested and dotted.
        raise InvalidOptionError(str(error)) from None
    window = _days_to_rank(workspace, optional_day(first), optional_day(last or first))
    return Rows(*ranked_list(workspace.corpus(window, Scope()), settings))


rank = as_frame(rank_days)


@dataclass(frozen=True)
class ChampionExport(Result):
    """The settings that the live screener has. `warnings` names those that it cannot honour."""

    champion: str
    version: int
    settings: dict[str, Any]
    warnings: list[str]

    def to_yaml(self) -> str:
        """The text of the live screener's champion.yaml."""
        settings = yaml.safe_dump(self.settings, sort_keys=False)
        return f"# {self.champion}, version {self.version}\n{settings}"

    def rows(self) -> list[dict[str, object]]:
        """A row for each setting."""
        return [{"setting": name, "value": value} for name, value in flatten(self.settings).items()]


@service
def export_champion(workspace: Workspace, champion: str = DEFAULT_CHAMPION) -> ChampionExport:
    """The settings of `champion`, a file in experiments/champions/, for the live screener."""
    file = load_champion(workspace, champion)
    settings = _screener_settings(file)
    return ChampionExport(
        file.name, file.header.version, live_settings(settings), not_honoured(settings)
    )


def _screener_settings(champion: Champion) -> StockScreenerConfig:
    if not isinstance(champion.candidate.settings, StockScreenerConfig):
        raise InvalidOptionError(f"{champion.name} is not a screener. Name one with --champion.")
    return champion.candidate.settings


def _days_to_rank(workspace: Workspace, first: date | None, last: date | None) -> Window:
    books, calendar = workspace.store.extent(BOOKS), workspace.calendar
    if books is None:
        raise MissingDataError(
            "No money-flow books are stored. Add them with `rainier-ab ingest SOURCE`."
        )
    if last is None:
        day = books.last if calendar.is_session(books.last) else calendar.shift(books.last, 1)
        return Window(day, day)
    if first and last < first:
        raise InvalidOptionError(
            f"{first}..{last} ends before it starts. Put the earlier day first."
        )
    first = first or books.first
    newest = max(books.last, (workspace.store.extent(PRICES) or books).last)
    if first > newest or last < books.first:
        raise MissingDataError(
            f"There is nothing to rank on those days: the data runs from {books.first} to "
            f"{newest}. Choose other days, or ingest these."
        )
    return Window(first, min(last, newest))
