import os
from dataclasses import replace

import jsonschema
import pytest
import yaml

import rainier_ab as ab
from rainier_ab.market.intake import take_inbox
from rainier_ab.workspace import EXAMPLES
from rainier_ab_tests.support import SMALL_MARKET, write_spec

HOSTILE = ["../x", "a|b", "=1+1", "<script>"]


def status(cli, workspace):
    rows = cli(workspace, "status", "--format", "json").json
    return [f"{row['topic']} {row['subject']}: {row['detail']}" for row in rows]


def test_an_empty_workspace_says_what_to_ingest(empty, cli):
    assert "Add prices: rainier-ab ingest" in cli(empty, "status").out


def test_a_command_finds_the_workspace_that_it_is_run_in(empty, cli, monkeypatch):
    monkeypatch.delenv("RAINIER_AB_WORKSPACE", raising=False)
    monkeypatch.chdir(empty.champions)
    assert ab.open_workspace() == empty and empty.inbox.is_dir()
    assert "benchmark: SPY" in (empty.root / "rainier.yaml").read_text()
    monkeypatch.setattr("rainier_ab.workspace._owner", lambda folder: folder == empty.root)
    assert "is not a workspace" in cli(None, "status").err


def test_many_sources_are_totalled_but_a_refusal_stands_out(empty, cli, tmp_path):
    (folder := tmp_path / "exports").mkdir()
    for number in range(30):
        (folder / f"A{number}.csv").write_text(f"date,close\n2025-01-07,{number}\n2025-01-08,5")
    assert [line.split() for line in cli(empty, "ingest", folder).out.splitlines()[1:]] == [
        ["A0.csv", "prices", "1", "0", "0", "1", "2025-01-08", "2025-01-08"],
        ["all", "30", "sources", "prices", "59", "0", "0", "1", "2025-01-07", "2025-01-08"],
    ]


def test_status_names_a_refused_file_while_it_is_in_the_inbox(empty, cli):
    (path := empty.inbox / "oops.csv").write_text("hello,world\n")
    os.utime(path, (0, 0))
    take_inbox(empty.store, empty.calendar, empty.inbox)
    assert any(line.startswith("next inbox: Refused: oops.csv") for line in status(cli, empty))
    path.unlink()
    assert not any("oops" in line for line in status(cli, empty))


def test_status_shows_what_is_on_paper_and_what_is_halted(workspace, cli):
    assert cli(workspace, "paper", "start", "trend").status == 0
    assert cli(workspace, "halt", "--reason", "checking the data").status == 0
    found = "\n".join(status(cli, workspace))
    assert "trend: on paper, traded to 2025-12-31" in found
    assert "next halts: Halted: " in found and "checking the data" in found


def test_status_lists_gaps_and_suspect_bars(empty, cli, tmp_path):
    bars = ["A,06,9,9", "A,08,9,9", "A,09,9,9", "A,13,4,4", "B,06,9,9", "B,07,9,10", "B,08,9,9"]
    rows = [bar.replace(",", ",2025-01-", 1) for bar in bars]
    (tmp_path / "p.csv").write_text("\n".join(["symbol,date,high,close", *rows]))
    (tmp_path / "2025-01-08_top100.csv").write_text(
        "rank,symbol,long_short\n1,NA,Long In\n2,NA,Long in\n"
    )
    cli(empty, "ingest", *tmp_path.glob("*.csv"))
    findings = cli(empty, "status", "--format", "json").json
    keys = ("topic", "subject", "count", "first", "last")
    found = [" ".join(str(it[key]) for key in keys if it[key]) for it in findings]
    for expected in [
        "stored prices 7 2025-01-06 2025-01-13",
        "gaps prices 1 2025-01-10 2025-01-10",
        "gaps A 1 2025-01-07 2025-01-07",
        "gaps top100 2 2025-01-10 2025-01-13",
        "gaps books 1",
        "suspect A 1 2025-01-13 2025-01-13",
        "suspect B 1 2025-01-07 2025-01-07",
        "suspect prices 1 2025-01-09 2025-01-09",
        "next suspect moves",
        "next SPY",
        "next flow",
    ]:
        assert any(line.startswith(expected) for line in found), expected
    # One for the label's spelling, and one for the symbol that is listed twice.
    assert found.count("suspect books 1 2025-01-08 2025-01-08") == 2
    assert not any(line.startswith("gaps B") for line in found)
    details = "\n".join(finding["detail"] for finding in findings)
    assert all(value in details for value in ("2 symbols", ": NA", "-56%", "'Long In'"))


def test_status_leads_through_an_experiment(empty, cli, tmp_path):
    replace(SMALL_MARKET, edge=0.02).write(tmp_path / "market")
    write_spec(empty, status="active", guardrails=[])
    assert any("trial: cannot run. No prices" in line for line in status(cli, empty))
    ab.ingest(empty, tmp_path / "market")
    for step in ("run trial", "judge trial", "promote trial mf80"):
        revision = empty.store.revision
        assert any(line.endswith(f"rainier-ab {step}") for line in status(cli, empty))
        assert empty.store.revision == revision
        assert cli(empty, *step.split(), *["--yes"] * ("promote" in step)).status == 0
    assert any("champion.yaml: version 2, " in line for line in status(cli, empty))
    assert cli(empty, "validate").status == 0


@pytest.mark.parametrize(
    ("left_out", "keys", "said"),
    [
        ("SPY", {}, "no prices for the benchmark, SPY"),
        ("stock_capital_flow", {}, "capital flow"),
        ("", {"window": {"train": "2020-01-02..2025-06-30"}}, "reaches outside the data"),
        ("history", {}, "too little history"),
    ],
)
def test_a_run_says_what_its_data_lacks(empty, cli, tmp_path, left_out, keys, said):
    market = replace(SMALL_MARKET, sessions=250) if left_out == "history" else SMALL_MARKET
    for name, table in market.tables().items():
        if name != left_out:
            rows = table.to_pandas()
            rows[rows.symbol != left_out].to_parquet(tmp_path / f"{name}.parquet")
    ab.ingest(empty, *tmp_path.glob("*.parquet"))
    assert said in cli(empty, "run", write_spec(empty, **keys)).err


def test_validate_names_every_broken_file(empty, cli):
    assert cli(empty, "validate").status == 0
    write_spec(empty, horizn=5)
    (empty.champions / "other.yaml").write_text("type: rules\nnonsense: 1\n")
    (empty.root / "rainier.yaml").write_text("calendar: XNYZ\n")
    printed = cli(empty, "validate")
    assert printed.status == 1
    for expected in ("trial.yaml:", "'horizon'", "other.yaml:2", "unknown calendar 'XNYZ'"):
        assert expected in printed.err
    assert cli(empty, "validate", empty.champions / "champion.yaml").status == 0
    assert cli(empty, "validate", empty.experiments / "trial.yaml").status == 1


@pytest.mark.parametrize("name", HOSTILE)
def test_an_id_that_is_not_plain_is_refused(empty, cli, name):
    challengers = [{"id": name, "override": {"basket_size": 3}}]
    for keys in ({"id": name}, {"id": "a", "challengers": challengers}):
        (empty.experiments / "a.yaml").write_text(yaml.safe_dump(keys | {"layer": ["basket_size"]}))
        assert "must start with a letter or digit" in cli(empty, "validate").err


def test_other_text_stays_text_in_exports(empty, cli, tmp_path):
    rows = [f"{rank},A{rank},{text},{text}" for rank, text in enumerate(HOSTILE, 1)]
    path = tmp_path / "2025-01-08_top100.csv"
    path.write_text("\n".join(["rank,symbol,sector,long_short", *rows]))
    ab.ingest(empty, path)
    assert ab.show(empty, "books")["sector"].tolist() == HOSTILE
    assert ",'=1+1,'=1+1" in cli(empty, "show", "books", "--format", "csv").out


@pytest.mark.parametrize(
    ("kind", "pattern", "wrong"),
    [
        ("spec", "*.yaml", [{"horizn": 5}, {"horizon": 0}, {"gate": {"alfa": 0.1}}]),
        ("champion", "champions/*.yaml", [{"nonsense": 1}, {"type": "other"}, {"version": -1}]),
    ],
)
def test_the_schemas_accept_the_examples_and_refuse_mistakes(empty, cli, kind, pattern, wrong):
    schema = cli(empty, "schema", kind).json
    jsonschema.Draft202012Validator.check_schema(schema)
    validator = jsonschema.Draft202012Validator(schema)
    paths = sorted((EXAMPLES / "experiments").glob(pattern))
    assert len(paths) > 2
    for path in paths:
        # Editors read YAML 1.2, which has no dates.
        content = yaml.safe_load(path.read_text()) | ({"created": "x"} if kind != "spec" else {})
        validator.validate(content)
        assert not any(validator.is_valid(content | change) for change in wrong)
