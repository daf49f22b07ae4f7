"""A screener champion's ranked list for any day, and its settings for the live screener."""

from collections.abc import Mapping
from datetime import date
from warnings import warn

import pandas as pd
import pyarrow as pa
from pydantic import ValidationError

from rainier_ab.candidates.overrides import overridden
from rainier_ab.candidates.screener.replay import ranked_list
from rainier_ab.candidates.screener.settings import StockScreenerConfig, live_yaml, not_honoured
from rainier_ab.documents import first_fault
from rainier_ab.errors import RainierError
from rainier_ab.experiments.champion import DEFAULT_CHAMPION, Champion, load_champion
from rainier_ab.market.history import Scope
from rainier_ab.market.tables import BOOKS, PRICES
from rainier_ab.services.requests import Day, optional_day
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


def export_champion(workspace: Workspace, name: str) -> tuple[str, list[str]]:
    """YAML for the live screener, and the settings that it cannot honour."""
    champion = load_champion(workspace, name)
    settings = screener_settings(champion)
    text = f"# {champion.name}, version {champion.header.version}\n{live_yaml(settings)}"
    return text, not_honoured(settings)


def screener_settings(champion: Champion) -> StockScreenerConfig:
    if not isinstance(champion.candidate.settings, StockScreenerConfig):
        raise RainierError(f"{champion.name} is not a screener. Name one with --champion.")
    return champion.candidate.settings


def rank_days(
    workspace: Workspace,
    first: date | None = None,
    last: date | None = None,
    override: Mapping[str, object] | None = None,
    champion: str = DEFAULT_CHAMPION,
) -> tuple[pa.Table, list[str]]:
    """Each session's list as of its evening, and any warnings. By default, the latest book's."""
    settings = screener_settings(load_champion(workspace, champion))
    try:
        settings = overridden(settings, override or {})
    except ValidationError as error:
        raise RainierError(first_fault(error)[1]) from None
    window = _window(workspace, first, last)
    return ranked_list(workspace.corpus(window, Scope()), settings)


def _window(workspace: Workspace, first: date | None, last: date | None) -> Window:
    books = workspace.store.extent(BOOKS)
    if books is None:
        raise RainierError(
            "No money-flow books are stored. Add them with `rainier-ab ingest SOURCE`."
        )
    newest = max(books.last, (workspace.store.extent(PRICES) or books).last)
    if first is None and last is None:
        day = (
            books.last
            if workspace.calendar.is_session(books.last)
            else workspace.calendar.shift(books.last, 1)
        )
        return Window(day, day)
    if first and last and last < first:
        raise RainierError(f"{first}..{last} ends before it starts. Put the earlier day first.")
    window = Window(first or books.first, last or newest)
    if not window.overlaps(Window(books.first, newest)):
        raise RainierError(
            f"There is nothing to rank on {window}: the data runs from {books.first} to {newest}. "
            "Choose other days, or ingest these."
        )
    return Window(window.first, min(window.last, newest))


def rank(
    workspace: Workspace,
    first: Day | None = None,
    last: Day | None = None,
    override: Mapping[str, object] | None = None,
    champion: str = DEFAULT_CHAMPION,
) -> pd.DataFrame:
    """The champion's ranking on one day, or on each session from `first` to `last`."""
    rows, warnings = rank_days(
        workspace, optional_day(first), optional_day(last or first), override, champion
    )
    for warning in warnings:
        warn(warning, stacklevel=2)
    frame: pd.DataFrame = rows.to_pandas()
    return frame
