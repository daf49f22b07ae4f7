import json
from datetime import date
from random import Random

import numpy as np
import pytest

import rainier_ab as ab
from rainier_ab.candidates.overrides import overridden
from rainier_ab.experiments.catalog import load_experiment
from rainier_ab.experiments.champion import read_subject
from rainier_ab.llm.call_log import read_calls
from rainier_ab.market.synthetic import SyntheticMarket
from rainier_ab.search.research.context import SearchContext, pin_setting
from rainier_ab.search.research.kinds import kind_of
from rainier_ab.search.research.kinds.skill import HEADING
from rainier_ab.search.research.limits import Variant, admit
from rainier_ab.search.research.proposals import Proposal
from rainier_ab.search.research.run import run_research
from rainier_ab_tests.candidates.skill.scripts import fickle, write_skill
from rainier_ab_tests.llm.stand_in import StandIn
from rainier_ab_tests.search.proposing import plan


def kind_for(workspace, file, first=None):
    champion = read_subject(workspace, file)
    lab = SearchContext(
        workspace, "test", champion, pin_setting(workspace, champion.candidate, 5, first)
    )
    return kind_of(champion.candidate)(lab), champion.candidate


@pytest.mark.parametrize("file", ["champion", "dip", "trend", "breakout", "money-flow"])
def test_mutation_and_crossover_write_valid_candidates(workspace, file):
    (kind, root), random = kind_for(workspace, file), Random(0)
    family, causes = [root], set()
    for turn in range(40):
        parent, other = random.choice(family), random.choice(family)
        proposal = kind.mutate(parent.settings, random, afresh=turn % 6 == 0)
        if turn % 4 == 3:
            proposal = kind.cross(parent.settings, other.settings, random)
        if isinstance(found := admit(kind, parent, proposal, [root]), Variant):
            family.append(found.candidate)
        else:
            causes |= {fault.kind for fault in found}
    assert len({each.hash for each in family}) > 20
    assert "invalid" not in causes


def test_the_screeners_numbers_are_chosen_inside_each_train_window(workspace):
    kind, root = kind_for(workspace, "champion")
    tuned = kind.tune(root.settings, {"basket_size": (4, 6)}, budget=400, seed=0)
    replays = [kind.replay(overridden(root.settings, {"basket_size": it})) for it in (5, 4, 6)]
    chosen = [
        max(replays, key=lambda replay, days=fold.train: replay.outcomes(days).equity.daily_sharpe)
        for fold in kind.folds
    ]
    tests = [
        it.outcomes(fold.test).equity.returns for it, fold in zip(chosen, kind.folds, strict=True)
    ]
    returns = np.concatenate(tests)
    assert tuned.evaluations == 2
    assert tuned.score == pytest.approx(returns.mean() / returns.std(ddof=1) * 252**0.5)


def test_research_on_the_screener_finds_a_planted_edge(empty, tmp_path):
    SyntheticMarket(seed=2, symbols=60, sessions=510, edge=0.006).write(tmp_path / "sources")
    ab.ingest(empty, tmp_path / "sources")
    result = run_research(empty, "champion", plan(10))
    assert result.finalist.score > result.start_score
    assert ab.judge(empty, result.finalist.experiment_id).verdicts[0].p_value is not None


def test_the_stress_test_can_fail_for_any_kind(workspace):
    kind, root = kind_for(workspace, "champion")
    tilts = [overridden(root.settings, {"layer_weight_momentum": it}) for it in (-1, 0, 0.3, 1)]
    flags = {
        flag for it in tilts for flag in kind.stress(it, {"layer_weight_momentum": (-9.0, 9.0)}, 0)
    }
    assert flags >= {"Collapse under a one-bar delay.", "Collapse under nudged parameters."}


def test_a_skill_is_rewritten_or_given_examples_and_never_just_grows(workspace):
    first = date(2025, 7, 1)
    with StandIn(fickle) as server:
        write_skill(workspace, server)
        stopped = run_research(workspace, "skill", plan(0, first=first))
        paid = sum(call.cost_usd for call in read_calls(workspace.store))
        assert stopped.cost_usd == pytest.approx(paid)
        stopped = run_research(workspace, "skill", plan(2, first=first, budget_usd=0.06))
        assert stopped.stopped_by == "cost"
        assert paid < stopped.cost_usd <= paid + 0.06
        result = run_research(workspace, "skill", plan(1, first=first))
        assert result.cost_usd == pytest.approx(
            sum(it.cost_usd for it in read_calls(workspace.store))
        )
        assert result.steps[1].change.startswith("judge.prompt")
        if result.finalist:
            assert load_experiment(workspace, result.finalist.experiment_id).layer == (
                "analysts",
                "judge",
            )
        shown = [json.loads(asked.prompt)["date"] for asked in server.requests]
        assert max(shown) <= result.train[-10:]

    kind, root = kind_for(workspace, "skill", first)
    prompt = root.settings.judge.prompt

    def tried(parent, edits):
        found = admit(kind, parent, Proposal.of("", edits), [root])
        return found.candidate if isinstance(found, Variant) else found[0].kind

    taught = tried(root, {"examples": ["1", "2"]})
    advice, _, examples = taught.settings.judge.prompt.partition(HEADING)
    assert (advice, examples.count("lost")) == (prompt, 2)
    assert "SYN" not in examples and "2025" not in examples
    assert tried(taught, {"examples": []}).hash == root.hash
    assert tried(root, {"examples": ["99"]}) == "invalid"
    assert tried(root, {"judge.prompt": f"{prompt} Also, be right."}) == "appended"
    assert tried(root, {"judge.prompt": "Doubt. " * 200}) == "too_long"
    assert tried(root, {"model": "openai:gpt-5"}) == "closed"
