"""From plain words to a valid rule strategy or experiment spec, which runs only when named."""

import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import Field

from rainier_ab.candidates.overrides import flat_settings
from rainier_ab.candidates.rules.search_space import language
from rainier_ab.candidates.search_space import MAX_TEXT
from rainier_ab.digests import digest
from rainier_ab.documents import Document, StrictModel, parse_document
from rainier_ab.errors import InvalidOptionError, RainierError, RefusedError
from rainier_ab.experiments.catalog import readable_specs
from rainier_ab.experiments.champion import (
    DEFAULT_CHAMPION,
    Champion,
    load_champion,
    parse_champion,
)
from rainier_ab.experiments.experiment import interpret
from rainier_ab.experiments.spec import SpecHeader
from rainier_ab.llm.gateway import Gateway
from rainier_ab.llm.questions import Fault, Question, hide_docstring
from rainier_ab.llm.settings import Limits, Model
from rainier_ab.market.tables import BOOKS
from rainier_ab.results import Result
from rainier_ab.search.research.limits import breaches
from rainier_ab.store.journal import write_atomically
from rainier_ab.workspace import Workspace

MAX_WORDS = 4_000  # Characters.
_KEYS = {
    "strategy": ("type", "universe", "side", "params", "signals", "entry", "exit", "risk"),
    "experiment": ("layer", "challengers", "grid", "primary", "horizon"),
}
_INSTRUCTIONS = """\
Write what the user's `request` asks for, and nothing more. Answer with one JSON object: kind \
(strategy or experiment) and yaml (the file's text). A strategy is a set of trading rules:
universe: all  # or top100, or a list of the tickers that the request names
params:
  n: {value: 20, range: [5, 60]}
entry:
  when: close > sma(n)
exit:
  when: close < sma(n)
risk:
  stop_loss_pct: 5
An experiment compares changes to the `champion`'s settings:
layer: [a_setting]  # every setting that is changed
challengers:
  - {id: more, override: {a_setting: 0.5}}
"""


class Draft(StrictModel, json_schema_extra=hide_docstring):
    """A model's answer: which sort of file it wrote, and the file's text."""

    kind: Literal["strategy", "experiment"]
    yaml: Annotated[str, Field(max_length=MAX_TEXT)]


@dataclass(frozen=True)
class Drafted(Result):
    """The new file, which is a `strategy` or an `experiment`. Its JSON is a list of one row."""

    kind: str
    path: Path
    text: str

    def _json_value(self) -> object:
        return [self]

    def rows(self) -> list[dict[str, object]]:
        """One row."""
        return [{"kind": self.kind, "path": str(self.path), "text": self.text}]


def write_draft(
    workspace: Workspace,
    words: str,
    model: Model,
    name: str | None = None,
    champion: str = DEFAULT_CHAMPION,
) -> Drafted:
    """Write a new file. The model sets no window, gate, guardrail, cost or status."""
    if not 0 < len(words.strip()) <= MAX_WORDS:
        raise InvalidOptionError(f"Say what you want in 1 to {MAX_WORDS:,} characters.")
    name = name or f"draft-{digest(words, model.name)[:6]}"
    header = {"id": name, "layer": "any"}
    Document("--name", header).parse(SpecHeader)
    paths = {
        "strategy": workspace.champions / f"{name}.yaml",
        "experiment": workspace.experiments / f"{name}.yaml",
    }
    ids = {each.id.lower() for _, each in readable_specs(workspace).values()}
    if name.lower() in ids or any(path.exists() for path in paths.values()):
        raise InvalidOptionError(f"The name {name} is taken. Give another with --name.")
    current = load_champion(workspace, champion)
    own = {"id": name, "status": "draft", "champion": current.name, "tuned": True}

    def content_of(answer: Draft) -> dict[str, Any]:
        stated = parse_document(answer.yaml.encode(), "yaml").content
        if closed := [key for key in stated if key not in _KEYS[answer.kind]]:
            raise _FaultyDraftError(Fault("closed", f"Leave out {closed[0]!r:.60}."))
        if answer.kind == "strategy":
            return _strategy(stated, words)
        return _experiment(own | stated, current)

    def check(answer: Draft) -> list[Fault]:
        try:
            content_of(answer)
        except _FaultyDraftError as refusal:
            return list(refusal.args)
        except RainierError as error:
            return [Fault("invalid", f"{error!s:.400}")]
        return []

    shown = {k: v for k, v in flat_settings(current.candidate.settings).items() if k != "models"}
    prompt = json.dumps({"request": words, "champion": shown})
    instructions = _INSTRUCTIONS + language(workspace.store.extent(BOOKS) is not None)
    question = Question("draft", model, instructions, prompt, Draft, 0.2, check=check)
    answer = Gateway(workspace.store, Limits()).ask(question)
    if answer.output is None:
        raise RefusedError(
            f"{model.name} wrote nothing valid in {len(answer.calls)} tries. The last fault: "
            f"{answer.rejections[-1][0].reason} Say it in other words, or use a larger model."
        )
    content = {"note": f"Drafted by {model.name} from: {words}"} | content_of(answer.output)
    text = yaml.safe_dump(_plain(content), sort_keys=False, allow_unicode=True, width=100)
    write_atomically(paths[answer.output.kind], text.encode())
    return Drafted(answer.output.kind, paths[answer.output.kind], text)


class _FaultyDraftError(Exception):
    """Its arguments are the faults."""


def _strategy(stated: dict[str, Any], words: str) -> dict[str, Any]:
    candidate = parse_champion("yaml", Document("yaml", stated | {"type": "rules"})).candidate
    named = set(re.findall(r"[A-Z0-9]+", words.upper()))
    for symbol in sorted(candidate.type.scope([candidate.settings]).symbols):
        if not named.issuperset(re.findall(r"[A-Z0-9]+", symbol)):
            raise _FaultyDraftError(Fault("symbols", f"The request does not name {symbol:.20}."))
    return {"type": "rules"} | candidate.settings.model_dump(mode="json", exclude_defaults=True)


def _experiment(content: dict[str, Any], champion: Champion) -> dict[str, Any]:
    for challenger in interpret(Document("yaml", content), champion).challengers:
        if faults := breaches(champion.candidate, challenger):
            raise _FaultyDraftError(*faults)
    return content


def _plain(value: Any) -> Any:
    """Documents keep scalars as text, which would be written back in quotes."""
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list):
        return list(map(_plain, value))
    is_number = isinstance(value, str) and re.fullmatch(r"-?(0|[1-9]\d*)(\.\d{0,8}[1-9])?", value)
    return json.loads(value) if is_number else value
