"""Paper trading: each evening's orders are recorded, and the engine fills them. No broker."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date
from functools import cache, partial

from rainier_ab.candidates.rules.halts import append_halts, read_halts
from rainier_ab.candidates.rules.simulator import Simulator, bank_for
from rainier_ab.candidates.rules.type import Rules
from rainier_ab.errors import RainierError
from rainier_ab.market.corpus import Corpus, build_corpus
from rainier_ab.market.window import Window
from rainier_ab.progress import announce, track
from rainier_ab.research.paper import records
from rainier_ab.research.paper.account import enforce_guardrails
from rainier_ab.research.paper.book import PaperBook
from rainier_ab.research.paper.false_moves import first_false_move
from rainier_ab.research.paper.records import OnPaper
from rainier_ab.research.strategies.strategy_file import StrategyFile
from rainier_ab.research.strategies.study import design_of, require_prices, terms_of
from rainier_ab.research.trust.reverts import revert_losers
from rainier_ab.scoring.windows import Span, Terms
from rainier_ab.trials.ledger import enter_reveal
from rainier_ab.trials.plan import scoreable_days
from rainier_ab.workspace import Workspace


def start_paper(workspace: Workspace, file: StrategyFile, cost_bps: float = Terms.cost_bps) -> date:
    """Start flat at the last stored close, which is given. No earlier day can count as paper."""
    store = workspace.store
    with store.locked():
        _require_new(records.ever_on_paper(store), file.name)
        last = require_runnable(workspace, file, cost_bps)
        with store.transaction() as transaction:
            records.append_action(transaction, "start", file.name, last, file.strategy, cost_bps)
        trade_paper(workspace)
    return last


def stop_paper(workspace: Workspace, name: str) -> None:
    """Take a strategy off paper. Its record stays, and so does its result in the account."""
    store = workspace.store
    with store.locked():
        records.find_paper(store, name)
        # Stopping it may be the cure for what stops the trading.
        with suppress(RainierError):
            trade_paper(workspace)
        with store.transaction() as transaction:
            last = records.find_paper(store, name).last_day
            records.append_action(transaction, "stop", name, last)


def trade_paper(workspace: Workspace) -> list[PaperBook]:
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
    if any(paper.last_day < records.today(store) for paper in records.on_paper(store)):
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


def _require_new(papers: Sequence[OnPaper], name: str) -> None:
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


def _trade(workspace: Workspace) -> list[PaperBook]:
    store = workspace.store
    everyone = records.ever_on_paper(store)
    if not (papers := [paper for paper in everyone if not paper.is_stopped]):
        return []
    corpus, halts, in_doubt = _corpus(workspace, papers), read_halts(store), []
    if since := first_false_move(store, papers, corpus, partial(_corpus, workspace, papers)):
        for paper in papers:
            paper.evenings = {day: it for day, it in paper.evenings.items() if day < since}
        in_doubt = [it for it in halts if it.author == "guardrail" and it.day >= since]
        halts = [it for it in halts if it not in in_doubt]
        announce(f"A move on {since} was not real, so paper trading is redone from that day.")
    bank = cache(partial(bank_for, corpus))
    books = [
        PaperBook(paper, bank(paper.strategy.universe), halts)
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
        records.append_evenings(transaction, (it for book in books for it in book.unrecorded()))
    for halt in withdrawn:
        announce(f"Withdrawn: the halt of {halt}")
    for trip in trips:
        announce(f"A guardrail has tripped. Halted: {trip}")
    return books


def _corpus(workspace: Workspace, papers: Sequence[OnPaper], revision: int | None = None) -> Corpus:
    scope = Rules().scope([version.strategy for paper in papers for version in paper.versions])
    wanted = {symbol for paper in papers for it in paper.evenings.values() for symbol in it.symbols}
    window = Window(min(paper.started for paper in papers), scoreable_days(workspace, scope).last)
    return workspace.corpus(window, replace(scope, symbols=scope.symbols | wanted), revision)
