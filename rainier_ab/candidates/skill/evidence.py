"""All that the panel may know of one name on one evening, and warnings of what is missing."""

import time
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from datetime import date, timedelta
from functools import cache, cached_property, lru_cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import talib

from rainier_ab.candidates.screener.coverage import late_flow_warnings
from rainier_ab.candidates.screener.ranker import Ranker
from rainier_ab.candidates.skill.retrieval import DocumentIndex, Passage
from rainier_ab.candidates.skill.settings import Skill
from rainier_ab.digests import digest
from rainier_ab.llm.encoders import can_embed
from rainier_ab.market.columns import dates
from rainier_ab.market.corpus import Corpus
from rainier_ab.progress import track
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.store.tables import Store

Figures = dict[str, float | str]
# A fixed span, so that a day's figures, and so its prompts, are the same in every window.
SESSIONS_READ = 253
MIN_BARS = 61
STALE_AFTER = timedelta(125)
CHANGE_OVER = timedelta(28)
_SHOWN = ("position", "composite", "tier", "money_flow", "pattern", "status")
_LEVELS = ("entry", "stop", "target")
_MARKET_FIGURES = ("close", "sma_200", "return_5d_pct", "return_20d_pct", "return_60d_pct")


class Section(NamedTuple):
    """One part of the evidence: its figures by name, and what is missing from it."""

    figures: Figures
    gaps: list[str]


class Case(NamedTuple):
    """One name on one session of a corpus."""

    symbol: str
    session: int


@dataclass(frozen=True)
class Evidence:
    """All that the panel may know of one name: data up to and including `day`."""

    symbol: str
    day: date
    sector: str
    sections: Mapping[str, Section]
    documents: tuple[Passage, ...]
    seconds: float = field(default=0.0, compare=False)

    @property
    def close(self) -> float | None:
        """The name's latest close, or None if it has no prices."""
        close = self.sections["prices"].figures.get("close")
        return None if close is None else float(close)

    @property
    def figures(self) -> Figures:
        """The figures of every section, by name."""
        return {k: v for section in self.sections.values() for k, v in section.figures.items()}

    @property
    def gaps(self) -> list[str]:
        """What every section lacks."""
        return [gap for section in self.sections.values() for gap in section.gaps]

    @cached_property
    def content(self) -> dict[str, Any]:
        """What a model is shown."""
        documents = [
            {"date": day.isoformat(), "source_type": kind, "title": title, "text": text}
            for day, kind, title, text, _ in self.documents
        ]
        about = {"symbol": self.symbol, "date": self.day.isoformat(), "sector": self.sector}
        return about | {"figures": self.figures, "gaps": self.gaps, "documents": documents}

    def only(self, *sections: str) -> "Evidence":
        """These sections, and no documents."""
        return replace(self, sections={n: self.sections[n] for n in sections}, documents=())


class EvidenceSource:
    """Gathers evidence from one corpus, once for all the skills that would gather the same."""

    def __init__(self, corpus: Corpus, store: Store) -> None:
        self.corpus = corpus
        self.store = store
        self._series = Series(corpus.series)
        self._index = DocumentIndex(corpus.documents, store)
        ranker = Ranker(corpus, Terms())
        self._shortlist = cache(lambda screener: Shortlist(corpus, ranker.screen(screener).table()))
        self._prices = cache(lambda symbol, session: price_figures(corpus, symbol, session))
        self._gathered: dict[str, dict[Case, Evidence]] = {}

    def top_names(self, skill: Skill, sessions: Iterable[int]) -> list[Case]:
        """The cases that the skill is asked about: its screener's top names on each session."""
        shortlist, count = self._shortlist(skill.screener), skill.names_per_day
        return [Case(name, at) for at in sessions for name in shortlist.top(at, count)]

    def gather(self, skill: Skill, cases: Sequence[Case]) -> list[Evidence]:
        """Each case's evidence, from data up to and including its session."""
        settings = skill.model_dump(include={"screener", "macro", "retrieval"})
        gathered = self._gathered.setdefault(digest(settings), {})
        if missing := [case for case in cases if case not in gathered]:
            try:
                for case in track(missing, "Gathering evidence"):
                    gathered[case] = self._gather(skill, *case)
            finally:
                self._index.save()
        return [gathered[case] for case in cases]

    def _gather(self, skill: Skill, symbol: str, session: int) -> Evidence:
        started, day = time.perf_counter(), self.corpus.day(session)
        screener = self._shortlist(skill.screener).view(symbol, session)
        sector = str(screener.figures.pop("sector", "Unknown"))
        documents = self._index.retrieve(symbol, day, skill.retrieval)
        lacks_documents = skill.retrieval.token_budget and not documents
        sections = {
            "prices": self._prices(symbol, session),
            "screener": screener,
            "earnings": self._series.earnings(symbol, day),
            "macro": self._macro(skill.macro.series_for(sector), session),
            "documents": Section({}, ["no recent news or notes"] if lacks_documents else []),
        }
        return Evidence(symbol, day, sector, sections, documents, time.perf_counter() - started)

    def _macro(self, series: list[str], session: int) -> Section:
        market = self._prices(self.corpus.benchmark, session).figures
        figures = {f"market_{name}": market[name] for name in _MARKET_FIGURES if name in market}
        gaps = [] if market else [f"no prices of {self.corpus.benchmark}"]
        for name in series:
            section = self._series.macro(name, self.corpus.day(session))
            figures, gaps = figures | section.figures, gaps + section.gaps
        # They count as one, or a skill would be cancelled for asking for more series.
        return Section(figures, [", ".join(gaps)] if gaps else [])


@lru_cache(1)
def evidence_source_for(corpus: Corpus, root: Path) -> EvidenceSource:
    """The source for this corpus and workspace, which a run's estimate and its replays share."""
    return EvidenceSource(corpus, Store(root))


def price_figures(corpus: Corpus, symbol: str, session: int) -> Section:
    """Levels, ranges and returns from the symbol's own bars, up to and including `session`."""
    row, first = corpus.symbols.index(symbol), max(0, session + 1 - SESSIONS_READ)
    priced = first + np.flatnonzero(corpus.bars.close[row, first : session + 1] > 0)
    if not len(priced):
        return Section({}, [f"no prices of {symbol}"])
    _, high, low, close, volume = (values[row, priced] for values in corpus.bars)
    count, last = len(priced), close[-1]
    levels = {"close": last, "rsi_14": talib.RSI(close, 14)[-1]}
    levels |= {"atr_14": talib.ATR(high, low, close, 14)[-1]}
    levels |= {f"sma_{n}": close[-n:].mean() for n in (20, 50, 200) if count >= n}
    for name, sessions in [("20d", 20), ("52w", 252)]:
        if (is_inside := priced > session - sessions).sum() >= 0.9 * sessions:
            levels |= {f"high_{name}": high[is_inside].max(), f"low_{name}": low[is_inside].min()}
    if count > 20 and (usual := volume[-21:-1].mean()):
        levels["volume_over_20d_mean"] = volume[-1] / usual
    changes = {f"return_{n}d_pct": last / close[-1 - n] - 1 for n in (1, 5, 20, 60) if count > n}
    figures: Figures = {name: rounded(it) for name, it in levels.items() if np.isfinite(it)}
    figures |= {name: round(float(change) * 100, 2) for name, change in changes.items()}
    gaps = [f"only {count} bars of {symbol}"] if count < MIN_BARS else []
    if priced[-1] < session:
        gaps.append(f"no bar of {symbol} since {corpus.day(priced[-1])}")
    return Section(figures, gaps)


class Observation(NamedTuple):
    """One value of a series: the day that it became known, and the day that it is about."""

    published: date
    date: date
    value: float | None


class Series:
    """The corpus's outside series, read by the day of publication."""

    def __init__(self, rows: pa.Table) -> None:
        self._rows: defaultdict[tuple[str, str], list[Observation]] = defaultdict(list)
        columns = rows.select(["series", "symbol", *Observation._fields]).to_pydict().values()
        for name, symbol, *observation in zip(*columns, strict=True):
            self._rows[name, symbol or ""].append(Observation(*observation))
        self._latest: dict[tuple[str, date], Section] = {}

    def known(self, name: str, symbol: str, day: date) -> dict[date, float]:
        """Each date's value, as last published up to and including `day`."""
        rows = self._rows.get((name, symbol), [])
        rows = rows[: bisect_right(rows, day, key=lambda row: row.published)]
        values = {row.date: row.value for row in rows}
        return {when: it for when, it in values.items() if it is not None and np.isfinite(it)}

    def macro(self, name: str, day: date) -> Section:
        """The series' latest value and that of four weeks earlier, as published up to `day`."""
        if (name, day) not in self._latest:
            self._latest[name, day] = self._macro(name, day)
        return self._latest[name, day]

    def earnings(self, symbol: str, day: date) -> Section:
        """The symbol's next earnings date and its last result, as published up to `day`."""
        figures: Figures = {}
        scheduled = self.known("earnings_date", symbol, day)
        if coming := [when for when, is_on in scheduled.items() if is_on and when > day]:
            figures["next_earnings_date"] = min(coming).isoformat()
        actual = self.known("eps_actual", symbol, day)
        if (latest := _latest(actual, day)) and day - latest <= STALE_AFTER:
            figures |= {"last_earnings_date": latest.isoformat(), "eps": rounded(actual[latest])}
            if estimate := self.known("eps_estimate", symbol, day).get(latest):
                surprise = (actual[latest] - estimate) / abs(estimate) * 100
                figures |= {"eps_estimate": rounded(estimate), "eps_beat_pct": round(surprise, 2)}
        return Section(figures, [] if "eps" in figures else ["no recent earnings report"])

    def _macro(self, name: str, day: date) -> Section:
        values = self.known(name, "", day)
        if (latest := _latest(values, day)) is None or day - latest > STALE_AFTER:
            return Section({}, [f"no recent value of {name}"])
        figures: Figures = {name: rounded(values[latest]), f"{name}_date": latest.isoformat()}
        if before := _latest(values, latest - CHANGE_OVER):
            figures |= {f"{name}_earlier": rounded(values[before])}
            figures |= {f"{name}_earlier_date": before.isoformat()}
        return Section(figures, [])


class Shortlist:
    """The screener's ranking of each session, as it was known on that evening."""

    def __init__(self, corpus: Corpus, ranking: pa.Table) -> None:
        self._corpus = corpus
        self._ranking = ranking
        self._days = dates(ranking["date"])
        self._ranked = cache(self._read)

    def top(self, session: int, count: int) -> list[str]:
        """The session's first `count` names. There are none if its latest scrape is too old."""
        return list(self._ranked(session))[:count] if self._corpus.top.is_fresh[session] else []

    def view(self, symbol: str, session: int) -> Section:
        """The symbol's place in the session's books, and the screener's scores for it."""
        if not self._corpus.top.is_fresh[session]:
            return Section({}, ["no recent money-flow book"])
        figures: Figures = {"book": "unlisted"}
        for name, book in [("bottom100", self._corpus.bottom), ("top100", self._corpus.top)]:
            for row in range(book.starts[session], book.starts[session + 1]):
                if book.is_fresh[session] and book.names[book.name[row]] == symbol:
                    figures = {
                        "book": name,
                        "book_rank": int(book.rank[row]),
                        "book_label": book.labels[book.label[row]],
                        "sector": book.sectors[book.sector[row]],
                    }
        ranked = self._ranked(session).get(symbol, {})
        for name in (*_SHOWN, *_LEVELS):
            if (value := ranked.get(name)) is not None:
                key = f"{'pattern' if name in _LEVELS else 'screener'}_{name}"
                figures[key] = rounded(value) if isinstance(value, float) else value
        return Section(figures, [])

    def _read(self, session: int) -> dict[str, dict[str, Any]]:
        day = self._corpus.sessions[session]
        start, end = np.searchsorted(self._days, [day, day + 1])
        return {row["symbol"]: row for row in self._ranking[start:end].to_pylist()}


def rounded(value: float) -> float:
    """`value` to cents, or to four digits if it is below 10."""
    return round(float(value), 2) if abs(value) >= 10 else float(f"{value:.4g}")


def _latest(values: dict[date, float], day: date) -> date | None:
    return max((when for when in values if when <= day), default=None)


def coverage_warnings(
    corpus: Corpus, span: Span, skills: Sequence[Skill], hindsight_until: date
) -> list[str]:
    """Warnings of missing evidence or benchmark prices, and of days that a model may remember."""
    warnings = evidence_warnings(corpus, skills) + hindsight_warnings(
        corpus.day(span.first), hindsight_until
    )
    for benchmark in sorted({skill.trading.benchmark for skill in skills}):
        if np.isnan(corpus.bars.close[corpus.symbols.index(benchmark), span.first :]).any():
            warnings.append(
                f"{benchmark} lacks prices on some of these days, so the comparison with holding "
                "it (tqqq_bh_R) may be blank. Ingest them, or set trading.benchmark."
            )
    return warnings


def evidence_warnings(corpus: Corpus, skills: Sequence[Skill]) -> list[str]:
    """Warnings of the series, documents and capital flow that the skills read but lack."""
    wanted = {"eps_actual"} | {
        name
        for skill in skills
        for sector in corpus.top.sectors or ["Unknown"]
        for name in skill.macro.series_for(sector)
    }
    missing = sorted(wanted - set(corpus.series["series"].unique().to_pylist()))
    searching = [skill.retrieval for skill in skills if skill.retrieval.token_budget]
    missing += ["news or notes"] if searching and not len(corpus.documents) else []
    warnings = []
    if missing:
        warnings.append(
            f"The skill reads data that is not stored: {', '.join(missing)}. The models are told "
            "that it is missing. Add it with `rainier-ab ingest`."
        )
    if len(corpus.documents) and any(it.embedding_model for it in searching) and not can_embed():
        warnings.append(
            "News and notes were searched by keyword only. Install the `embeddings` extra to "
            "search by meaning too."
        )
    return warnings + late_flow_warnings(corpus, Span(corpus.first, corpus.last))


def hindsight_warnings(first: date, hindsight_until: date) -> list[str]:
    """A warning if a model may remember what happened on or after the day `first`."""
    if hindsight_until == date.max:
        return [
            "A model has no knowledge_cutoff stated, so it may remember what happened on any of "
            "these days. Only its results on the paper shadow can show skill."
        ]
    if first <= hindsight_until:
        return [
            f"A model may remember what happened up to {hindsight_until}, so good results on those "
            "days do not show skill."
        ]
    return []
