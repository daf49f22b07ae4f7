"""Which verdicts and halts are news, and their words."""

from itertools import groupby

from rainier_ab.candidates.rules.halts import HALTS
from rainier_ab.market.store import Store
from rainier_ab.trials.daily.entries import rows_since
from rainier_ab.trials.registry import Row, find_rows
from rainier_ab.trials.shadow.watches import FORMER_ID
from rainier_ab.trials.standing import verdict_of


def first_news(store: Store, after: int, until: int) -> tuple[int, str] | None:
    """The earliest of these revisions that has news, and its message."""
    halts = [
        (row["revision"], f"A guardrail halted {row['target'] or 'everything'}: {row['reason']}")
        for row in store.read(HALTS, revision=until).to_pylist()
        if row["revision"] > after and (row["action"], row["author"]) == ("halt", "guardrail")
    ]
    news = sorted(_verdict_news(store, after, until) + halts)
    for revision, of_revision in groupby(news, lambda each: each[0]):
        return revision, "\n".join(text for _, text in of_revision)
    return None


def _verdict_news(store: Store, after: int, until: int) -> list[tuple[int, str]]:
    """A message for each revision that judged a holdout, or in which a shadow came to decide."""
    rows = [row for row in rows_since(store, after, until) if row["kind"] == "verdict"]
    if not rows:
        return []
    earlier = find_rows(store, ["candidate_key", "verdict", "revision"], stage="shadow")
    told = {(row["candidate_key"], row["verdict"]) for row in earlier if row["revision"] <= after}
    news = []
    for revision, recorded in groupby(rows, lambda row: row["revision"]):
        lines = []
        for row in sorted(recorded, key=lambda row: verdict_of(row).standing):
            finding = row["candidate_key"], row["verdict"]
            if row["stage"] == "holdout":
                lines.append(_line(row))
            elif row["verdict"] != "inconclusive" and finding not in told:
                told.add(finding)
                lines.append(_line(row))
        if lines:
            news.append((revision, "\n".join(lines)))
    return news


def _line(row: Row) -> str:
    subject = f"{row['experiment_id']}, {row['candidate_id']} on the {row['stage']}"
    if (row["candidate_id"], row["stage"], row["verdict"]) == (FORMER_ID, "shadow", "promote"):
        return (
            f"ALARM from {row['experiment_id']}: the former champion now beats "
            f"{row['champion_file']}. {verdict_of(row).reason} Consider `rainier-ab rollback`."
        )
    return f"{subject}: {row['verdict']}. {verdict_of(row).reason}"
