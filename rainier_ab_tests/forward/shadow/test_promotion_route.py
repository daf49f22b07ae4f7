from dataclasses import replace

import pytest

import rainier_ab as ab
from rainier_ab_tests import feed
from rainier_ab_tests.support import SMALL_MARKET


def test_a_shadow_alone_promotes_and_then_the_former_champion_is_watched(
    tmp_path, set_clock, monkeypatch
):
    tables = replace(SMALL_MARKET, edge=0.04).tables()
    monkeypatch.setattr(feed, "_tables", lambda: tables)
    workspace, days = feed.started(tmp_path), iter(feed.LATER)
    window = {"train": f"2024-10-21..{feed.START}", "embargo_days": 1}
    feed.activate(
        workspace, window=window, horizon=1, guardrails=[], gate={"min_selection_days": 10}
    )

    def live_a_day():
        feed.store_days(workspace, day := next(days))
        set_clock(feed.evening(day))
        update = ab.update_shadows(workspace)
        assert update.errors == []
        return {(row["experiment_id"], row["candidate_id"]): row["verdict"] for row in update.rows}

    assert [live_a_day() for _ in range(5)][-1]["trial", "mf80"] == "inconclusive"
    with pytest.raises(ab.RefusedError, match="inconclusive"):
        ab.promote(workspace, "trial", "mf80")
    assert any(live_a_day()["trial", "mf80"] == "promote" for _ in range(60))
    assert "on the shadow by more than luck" in ab.write_report(workspace, "trial").read_text()
    assert ab.promote(workspace, "trial", "mf80").header.version == 2

    watched = [live_a_day() for _ in range(4)][-1]
    assert watched == {
        ("trial-watch-v1", "champion"): None,
        ("trial-watch-v1", "former"): "inconclusive",
    }
    runs = (
        ab.show(workspace, "runs").query("stage == 'shadow'").groupby("experiment_id").run_id.last()
    )
    assert [ab.replay_run(workspace, run).differences for run in runs] == [[], []]
