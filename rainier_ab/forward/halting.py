"""The operator's halts, and the only way that any halt is lifted. Neither loads the engine."""

from datetime import date
from typing import Literal

from rainier_ab.candidates.rules.halts import Halt, Reach, append_halts, is_in_force, read_halts
from rainier_ab.candidates.rules.type import Rules
from rainier_ab.errors import (
    NotFoundError,
    RainierError,
    unknown,
)
from rainier_ab.experiments.catalog import load_experiment, readable_specs
from rainier_ab.forward.paper_log import on_paper
from rainier_ab.market.columns import distinct
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import PRICES
from rainier_ab.workspace import Workspace


def halt(
    workspace: Workspace, strategy: str | None = None, symbol: str | None = None, reason: str = ""
) -> Halt:
    """Stop the orders of every rule strategy, of one, or in one symbol, pending ones included.

    It holds from the last stored close, so no loss that can already be seen is undone.
    """
    with workspace.store.transaction() as transaction:
        entry = _entry(workspace, "halt", strategy, symbol, reason or "no reason given")
        append_halts(transaction, [entry])
    return entry


def resume(
    workspace: Workspace, strategy: str | None = None, symbol: str | None = None, reason: str = ""
) -> list[Halt]:
    """Lift the halts of just that reach, and give them. A limit that had tripped counts afresh."""
    with workspace.store.transaction() as transaction:
        entry = _entry(workspace, "lift", strategy, symbol, reason)
        lifted = list(filter(entry.lifts, halts_in_force(workspace)))
        if not lifted:
            raise RainierError(
                f"There is no halt on {entry.target or 'everything'}. `rainier-ab halts` lists "
                "them. Lift each with the --strategy or --symbol that it names."
            )
        append_halts(transaction, [entry])
    return lifted


def halts_in_force(workspace: Workspace) -> list[Halt]:
    return list(filter(is_in_force, read_halts(workspace.store)))


def _entry(
    workspace: Workspace,
    action: Literal["halt", "lift"],
    strategy: str | None,
    symbol: str | None,
    reason: str,
) -> Halt:
    if strategy is not None and symbol is not None:
        raise RainierError("Name a strategy or a symbol, not both.")
    reach: Reach = "everything"
    target = settings_hash = ""
    if strategy is not None:
        reach, target, settings_hash = "strategy", strategy, _settings_hash(workspace, strategy)
    elif symbol is not None:
        reach, target = "symbol", canonical_symbol(symbol)
        if target not in (
            stored := distinct(workspace.store.read(PRICES, columns=["symbol"])["symbol"])
        ):
            raise NotFoundError(unknown("symbol", target, stored))
    prices = workspace.store.extent(PRICES)
    day = prices.last if prices else date.min
    return Halt(action, "operator", reach, target, settings_hash, reason, day, day)


def _settings_hash(workspace: Workspace, name: str) -> str:
    """Of a strategy on paper, of one that has been halted, or of `EXPERIMENT.CANDIDATE`."""
    known = {it.target: it.settings_hash for it in halts_in_force(workspace) if it.settings_hash}
    known |= {paper.name: paper.versions[-1].hash for paper in on_paper(workspace.store)}
    spec, _, candidate_id = name.partition(".")
    if name in known:
        return known[name]
    if candidate_id and spec in {header.id for _, header in readable_specs(workspace).values()}:
        candidate = load_experiment(workspace, spec).candidate(candidate_id)
        if candidate.type.name != Rules.name:
            raise RainierError(f"{name} is not a rule strategy, and places no orders to halt.")
        return candidate.hash
    raise RainierError(
        f"{unknown('strategy', name, known)} A shadow is named as EXPERIMENT.CANDIDATE."
    )
