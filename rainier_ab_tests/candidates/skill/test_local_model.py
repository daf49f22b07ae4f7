"""The whole path on a real model. It is far too small to trade: this proves only the plumbing."""

import json

import pytest
import yaml

from rainier_ab.candidates.skill.answers import Thesis, View
from rainier_ab.llm.call_log import CALLS
from rainier_ab_tests.llm.stand_in import local_model_url


@pytest.mark.local_model
def test_a_real_model_ends_in_a_thesis_or_a_cancellation_and_replays_free(real, cli):
    url = local_model_url()
    # To save minutes, three analysts are cut off at once, and so end as rejections.
    analysts = {name: {"max_tokens": 4} for name in ("bull", "bear", "technical")}
    skill = {
        "type": "skill",
        "analysts": analysts | {"macro": {"temperature": 0}},
        "judge": {"temperature": 0},
        "limits": {"timeout_seconds": 600},
    }
    (real.champions / "skill.yaml").write_text(yaml.safe_dump(skill))
    command = "thesis", "AAPL", "--date", "2017-03-14", "--model", "smol", "--base-url", url

    result = cli(real, *command, "--format", "json").json
    calls = CALLS.read(real.store)
    assert (result["thesis"] is None) != (result["cancelled"] is None)
    assert all(call.input_tokens > 200 and call.output_tokens for call in calls)
    assert result["stages"]["bull.rejected"] == 4
    for call in calls:
        if schema := {"macro": View, "judge": Thesis}.get(call.purpose):
            assert json.loads(call.answer).keys() == schema.model_fields.keys()
    # Whether so small a model quotes its figures rightly may turn on the processor's rounding.
    assert any(call.purpose == "judge" for call in calls) == ("macro" in result["views"])

    assert cli(real, *command, "--format", "json").json == result
    assert CALLS.read(real.store) == calls
