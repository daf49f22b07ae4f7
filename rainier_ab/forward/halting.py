"""The operator's halts, and the only way that any halt is lifted. Neither loads the engine."""

from dataclasses import replace
from datetime import date

from rainier_ab.candidates.rules.halts import Halt, append_halts, read_halts, same_target
from rainier_ab.errors import InvalidOptionError, NotFoundError, unknown
from rainier_ab.forward.paper_log import on_paper
from rainier_ab.market.columns import distinct
from rainier_ab.market.symbols import canonical_symbol
from rainier_ab.market.tables import PRICES
from rainier_ab.workspace import Workspace


def halt(
    workspace: Workspace, strategy: str | None = None, symbol: str | None = None, reason: str = ""
) -> Halt:
    """Stop the orders of every rule strategy, of one, or in one symbol, and give the new halt.

    It holds from the last stored close, so no loss that can already be seen is undone.
    """
    with workspace.store.transaction() as transaction:
        new = _halt_on(workspace, strategy, symbol, reason or "no reason given")
        append_halts(transaction, [new])
    return new


def resume(
    workspace: Workspace, strategy: str | None = None, symbol: str | None = None, reason: str = ""
) -> list[Halt]:
    """Lift the halts on just that target, and give them. A limit that had tripped counts afresh."""
    with workspace.store.transaction() as transaction:
        lift = replace(_halt_on(workspace, strategy, symbol, reason), action="lift")
        if not (lifted := [it for it in halts_in_force(workspace) if same_target(lift, it)]):
            raise NotFoundError(
                f"There is no halt on {lift.target or 'everything'}. `rainier-ab halts` lists "
                "them. Lift each with the --strategy or --symbol that it names."
            )
        append_halts(transaction, [lift])
    return lifted


def halts_in_force(workspace: Workspace) -> list[Halt]:
    """The halts that have not been lifted, oldest first."""
    return [it for it in read_halts(workspace.store) if it.is_in_force]


def _halt_on(workspace: Workspace, strategy: str | None, symbol: str | None, reason: str) -> Halt:
    if strategy is not None and symbol is not None:
        raise InvalidOptionError("Name a strategy or a symbol, not both.")
    prices = workspace.store.extent(PRICES)
    day = prices.last if prices else date.min
    new = Halt("halt", "operator", "everything", "", "", reason, day, day)
    if strategy is not None:
        found, is_shadow = _find_strategy(workspace, strategy)
        return replace(
            new, reach="strategy", target=strategy, settings_hash=found, is_shadow=is_shadow
        )
    if symbol is not None:
        stored = distinct(workspace.store.read(PRICES, columns=["symbol"])["symbol"])
        if (symbol := canonical_symbol(symbol)) not in stored:
            raise NotFoundError(unknown("symbol", symbol, stored))
        return replace(new, reach="symbol", target=symbol)
    return new


def _find_strategy(workspace: Workspace, name: str) -> tuple[str, bool]:
    """The settings hash of what `--strategy` names, and whether that is a shadow."""
    papers = {paper.name: paper for paper in on_paper(workspace.store)}
    if name in papers:
        return papers[name].versions[-1].hash, False
    # What is halted may since have been stopped or deleted, and must still be able to resume.
    halted = {it.target: it for it in halts_in_force(workspace) if it.reach == "strategy"}
    if name in halted:
        return halted[name].settings_hash, halted[name].is_shadow

    from rainier_ab.candidates.rules.type import Rules
    from rainier_ab.experiments.catalog import load_experiment, readable_specs

    spec, _, candidate_id = name.partition(".")
    if candidate_id and spec in {header.id for _, header in readable_specs(workspace).values()}:
        candidate = load_experiment(workspace, spec).candidate(candidate_id)
        if candidate.type.name != Rules.name:
            raise InvalidOptionError(f"{name} is not a rule strategy, so it has no orders to halt.")
        return candidate.hash, True
    raise NotFoundError(
        f"{unknown('strategy', name, {*papers, *halted})} Name a shadow as EXPERIMENT.CANDIDATE."
    )
