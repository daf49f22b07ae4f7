"""Paper trading: each evening's orders are recorded, and the engine fills them. No broker."""

from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache, partial

import pyarrow.compute as pc

from rainier_ab.candidates.rules.halts import append_halts, read_halts
from rainier_ab.candidates.rules.simulator import Simulator, indicator_cache_for
from rainier_ab.candidates.rules.type import Rules
from rainier_ab.errors import RainierError
from rainier_ab.experiments.ledger import enter_reveal
from rainier_ab.experiments.plan import scoreable_days
from rainier_ab.forward import paper_log
from rainier_ab.forward.change_log import revert_losers
from rainier_ab.forward.guardrails import enforce_guardrails
from rainier_ab.forward.paper_account import PaperAccount
from rainier_ab.forward.paper_log import PAPER_DAYS, PaperStrategy
from rainier_ab.market.bars import SESSIONS_BEFORE_PAYOUT
from rainier_ab.market.changes import changes_since
from rainier_ab.market.corpus import Corpus, build_corpus
from rainier_ab.market.suspects import Looks, Suspect, find_suspects
from rainier_ab.market.tables import Action
from rainier_ab.progress import announce, track
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.search.strategy_file import StrategyFile
from rainier_ab.search.study import design_of, require_prices, terms_of
from rainier_ab.store.tables import Store
from rainier_ab.window import Window
from rainier_ab.workspace import Workspace


def first_false_move(
    store: Store, papers: Sequence[PaperStrategy], now: Corpus, corpus_at: Callable[[int], Corpus]
) -> date | None:
    """The earliest that an action or mended prices have undone since the last recorded evening.

    Only moves of names that some strategy held or ordered count. `corpus_at` takes a revision.
    """
    recorded = pc.max(store.read(PAPER_DAYS, columns=["revision"])["revision"]).as_py()
    changes = changes_since(store, recorded) if recorded else None
    last = max(paper.last_day for paper in papers)
    if not (changes and changes.prices and changes.prices.first <= last):
        return None
    then = corpus_at(recorded)
    standing = {(each.symbol, each.since) for each in find_suspects(now)}
    undone = (
        then.day(each.since)
        for each in find_suspects(then)
        if _was_acted_on(each, papers, then)
        and (now.name(each.symbol, each.date), _same_session(each, then, now)) not in standing
        and not _is_real(each, now)
    )
    # An action may explain a move that was never suspect, and an answer may be taken back.
    restated = (day for name, day in _restated(then, now) if _was_held(name, day, papers, now))
    return min([*undone, *restated], default=None)


def _restated(then: Corpus, now: Corpus) -> set[tuple[str, date]]:
    """The symbol and day of each action that only one of them has, but for dividends."""
    before, after = (
        {
            (now.name(it.symbol, it.date), it.date, it.action, it.value)
            for it in corpus.actions
            if it.action != Action.REAL
        }
        for corpus in (then, now)
    )
    return {each[:2] for each in before ^ after}


def _was_held(name: str, day: date, papers: Sequence[PaperStrategy], now: Corpus) -> bool:
    """Going into a day that has been traded. A sale at that day's open counts."""
    evenings = [now.calendar.shift(day, -back) for back in (1, 2)]
    return any(
        now.name(symbol, evening) == name
        for paper in papers
        for evening in evenings
        if evening in paper.evenings and day <= paper.last_day
        for symbol in paper.evenings[evening].symbols
    )


def _was_acted_on(suspect: Suspect, papers: Sequence[PaperStrategy], then: Corpus) -> bool:
    if (
        suspect.looks is Looks.STOPPED
        and then.last_priced - suspect.since < SESSIONS_BEFORE_PAYOUT - 1
    ):
        return False  # Its prices were only late.
    evenings = then.day(suspect.since - 1), suspect.date
    return any(
        then.name(symbol, day) == suspect.symbol
        for paper in papers
        for day in evenings
        if day in paper.evenings
        for symbol in paper.evenings[day].symbols
    )


def _same_session(suspect: Suspect, then: Corpus, now: Corpus) -> int:
    return now.session(then.day(suspect.since))


def _is_real(suspect: Suspect, now: Corpus) -> bool:
    name = now.name(suspect.symbol, suspect.date)
    return any(each[:3] == (name, suspect.date, Action.REAL) for each in now.actions)


def start_paper(workspace: Workspace, file: StrategyFile, cost_bps: float = Terms.cost_bps) -> date:
    """Start flat at the last stored close, which is given. No earlier day can count as paper."""
    store = workspace.store
    with store.locked():
        _require_new(paper_log.ever_on_paper(store), file.name)
        last = require_runnable(workspace, file, cost_bps)
        with store.transaction() as transaction:
            paper_log.append_action(transaction, "start", file.name, last, file.strategy, cost_bps)
        trade_paper(workspace)
    return last


def stop_paper(workspace: Workspace, name: str) -> None:
    """Take a strategy off paper. Its record stays, and so does its result in the account."""
    store = workspace.store
    with store.locked():
        paper_log.find_paper(store, name)
        # Stopping it may be the cure for what stops the trading.
        with suppress(RainierError):
            trade_paper(workspace)
        with store.transaction() as transaction:
            last = paper_log.find_paper(store, name).last_day
            paper_log.append_action(transaction, "stop", name, last)


def trade_paper(workspace: Workspace) -> list[PaperAccount]:
    """Bring every paper strategy up to the last stored close. Calling it again changes nothing.

    An evening's orders may be decided again until later prices arrive, and after that only
    if a suspect move that they followed turns out not to be real.
    """
    # The lock is held throughout, so that a halt comes either before all of this or after it.
    with workspace.store.locked():
        books = _trade(workspace)
        is_reverted = revert_losers(workspace.store, {it.paper.name: it.run for it in books})
        return _trade(workspace) if is_reverted else books


def catch_up(workspace: Workspace) -> None:
    """Trade, if some strategy has not yet come to the last stored close."""
    store = workspace.store
    if any(paper.last_day < paper_log.today(store) for paper in paper_log.on_paper(store)):
        trade_paper(workspace)


def require_runnable(workspace: Workspace, file: StrategyFile, cost_bps: float) -> date:
    """Give the last stored close. What cannot run on it would stop the others every evening."""
    scope = Rules().scope([file.strategy])
    last = scoreable_days(workspace, scope).last
    history = workspace.history(Window(last, last), scope)
    require_prices(file, history, scope, last)
    corpus = build_corpus(history, Window(last, last), scope)
    Simulator.of(file.strategy, corpus, terms_of(cost_bps)).run(Span(corpus.last, corpus.last))
    return last


def _require_new(papers: Sequence[PaperStrategy], name: str) -> None:
    if "." in name:
        raise RainierError(f"A name with a dot, as {name} has, means a shadow. Give a --name.")
    for paper in papers:
        if paper.name == name and paper.is_stopped:
            raise RainierError(f"{name} has been on paper before. Give this one a new --name.")
        if paper.name == name:
            raise RainierError(
                f"{name} is on paper already, since {paper.started}. To trade a second book beside "
                "it, give a new --name."
            )


def _trade(workspace: Workspace) -> list[PaperAccount]:
    store = workspace.store
    everyone = paper_log.ever_on_paper(store)
    if not (papers := [paper for paper in everyone if not paper.is_stopped]):
        return []
    corpus, halts, in_doubt = _corpus(workspace, papers), read_halts(store), []
    if since := first_false_move(store, papers, corpus, partial(_corpus, workspace, papers)):
        for paper in papers:
            paper.evenings = {day: it for day, it in paper.evenings.items() if day < since}
        in_doubt = [it for it in halts if it.author == "guardrail" and it.day >= since]
        halts = [it for it in halts if it not in in_doubt]
        announce(f"A move on {since} was not real, so paper trading is redone from that day.")
    indicators = cache(partial(indicator_cache_for, corpus))
    books = [
        PaperAccount(paper, indicators(paper.strategy.universe), halts)
        for paper in track(papers, "Trading on paper")
    ]
    due = enforce_guardrails(books, [paper for paper in everyone if paper.is_stopped], in_doubt)
    trips = [halt for halt in due if halt not in in_doubt]
    withdrawn = [replace(halt, action="withdraw") for halt in in_doubt if halt not in due]
    for paper, book in zip(papers, books, strict=True):
        if (last := corpus.day(book.run.span.last)) > paper.last_day:
            design = design_of(paper.strategy, paper.strategy, {"cost_bps": paper.cost_bps})
            days = Window(paper.last_day, last)
            enter_reveal(store, f"paper-{paper.name}", design, "paper", days)
    with store.transaction() as transaction:
        append_halts(transaction, withdrawn + trips)
        paper_log.append_evenings(transaction, (it for book in books for it in book.unrecorded()))
    for halt in withdrawn:
        announce(f"Withdrawn: the halt of {halt}")
    for trip in trips:
        announce(f"A guardrail has tripped. Halted: {trip}")
    return books


def _corpus(
    workspace: Workspace, papers: Sequence[PaperStrategy], revision: int | None = None
) -> Corpus:
    scope = Rules().scope([version.strategy for paper in papers for version in paper.versions])
    wanted = {symbol for paper in papers for it in paper.evenings.values() for symbol in it.symbols}
    window = Window(min(paper.started for paper in papers), scoreable_days(workspace, scope).last)
    return workspace.corpus(window, replace(scope, symbols=scope.symbols | wanted), revision)
