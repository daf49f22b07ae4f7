"""Commands that propose, decide and undo changes to strategies on paper."""

from typing import TYPE_CHECKING, Annotated

import typer

from rainier_ab.cli.app import Format, FormatOption, WorkspaceOption, app, opened
from rainier_ab.cli.output import cell, print_json, print_rows, print_text
from rainier_ab.cli.paper import ReasonOption
from rainier_ab.cli.skills import BaseUrlOption, ModelOption

if TYPE_CHECKING:
    from rainier_ab.forward.change_log import Change

ChangeArgument = Annotated[str, typer.Argument(help="Such as c1. `changes` lists them.")]


@app.command()
def propose(
    context: typer.Context,
    strategy: Annotated[str, typer.Argument(help="A strategy on paper.")],
    model: ModelOption = None,
    base_url: BaseUrlOption = None,
    candidate: Annotated[
        str | None, typer.Option(help="Propose one from the registry, such as RUN.sN.")
    ] = None,
    trigger: Annotated[str, typer.Option(help="What prompted this.")] = "The operator asked.",
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """Put a change to a paper strategy before the jury. trust.yaml says what may follow."""
    place = opened(context, workspace)

    from rainier_ab.forward.jury import propose_change
    from rainier_ab.search.research.run import chosen_model

    juror = chosen_model(model, base_url, None)
    _print_change(propose_change(place, strategy, juror, candidate, trigger), style)


@app.command()
def changes(
    context: typer.Context,
    change: Annotated[str | None, typer.Argument(help="One to show in full.")] = None,
    style: FormatOption = Format.TABLE,
    workspace: WorkspaceOption = None,
) -> None:
    """List the changes to paper strategies that were proposed, queued or made."""
    store = opened(context, workspace).store

    from rainier_ab.forward.change_log import find_change, read_changes

    if change is None:
        print_rows(list(map(_row, read_changes(store))), style)
    else:
        _print_change(find_change(store, change), style)


@app.command()
def approve(
    context: typer.Context,
    change: ChangeArgument,
    edits: Annotated[
        list[str] | None, typer.Option("--set", metavar="KEY=VALUE", help="An edit of your own.")
    ] = None,
    workspace: WorkspaceOption = None,
) -> None:
    """Apply a queued change."""
    place, pairs = opened(context, workspace), [edit.partition("=") for edit in edits or []]
    if not all(equals for _, equals, _ in pairs):
        raise typer.BadParameter("write it as params.fast=12.", param_hint="--set")

    from rainier_ab.forward import approvals

    _print_made(approvals.approve(place, change, {key.strip(): value for key, _, value in pairs}))


@app.command()
def reject(
    context: typer.Context,
    change: ChangeArgument,
    reason: ReasonOption = "",
    workspace: WorkspaceOption = None,
) -> None:
    """Turn down a queued change."""
    from rainier_ab.forward import approvals

    print_text(f"{approvals.reject(opened(context, workspace), change, reason).id} is rejected.")


@app.command()
def undo(context: typer.Context, change: ChangeArgument, workspace: WorkspaceOption = None) -> None:
    """Put back the settings that a change moved."""
    from rainier_ab.forward import approvals

    _print_made(approvals.undo(opened(context, workspace), change))


def _row(change: "Change") -> dict[str, object]:
    from rainier_ab.search.research.proposals import describe

    names = ("id", "strategy", "status", "author", "decided_by", "day")
    return {name: getattr(change, name) for name in names} | {"change": describe(change.diff)}


def _print_made(change: "Change") -> None:
    print_text(
        f"{change.strategy}, from the close of {change.day}: {_row(change)['change']}\n"
        f"To go back: rainier-ab undo {change.id}"
    )


def _print_change(change: "Change", style: Format) -> None:
    if style is Format.JSON:
        print_json(change.model_dump() | {"diff": change.diff})
        return
    if style is Format.CSV:
        print_rows([_row(change)], style)
        return
    lines = [
        f"{change.id} on {change.strategy}, by {change.author}: {change.status}",
        f"Trigger: {change.trigger}",
        *([f"Reason: {change.reason}"] if change.reason else []),
        *(f"  {name}: {old} -> {new}" for name, (old, new) in change.diff.items()),
        *(f"On train, {k}: {cell(old)} -> {cell(new)}" for k, (old, new) in change.effect.items()),
        *(["The effect is of the proposal, before your edits."] if change.edits else []),
    ]
    if critic := change.jury.critic:
        lines += [f"Critic, {issue.severity}: {issue.text}" for issue in critic.issues]
        lines += [f"The critic's confidence: {critic.confidence:.2f}"]
    if judge := change.jury.judge:
        ruling = "approves" if judge.approve else "does not approve"
        lines += [f"The judge {ruling}, with confidence {judge.confidence:.2f}"]
    lines += [f"Refused ({cause}): {reason}" for cause, reason in change.refusals]
    lines += [f"For a person: {reason}" for reason in change.held_because]
    next_steps = {
        "reported": "Nothing was changed or queued: that needs `mode: 2` or 3 in trust.yaml.",
        "queued": f"Decide with `rainier-ab approve {change.id}` or `reject {change.id}`.",
        "applied": f"To go back: rainier-ab undo {change.id}",
    }
    print_text("\n".join([*lines, next_steps.get(change.status, "")]).rstrip())
