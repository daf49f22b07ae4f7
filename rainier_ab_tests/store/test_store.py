import json
from concurrent.futures import ThreadPoolExecutor
from datetime import date
from pathlib import Path

import pandas as pd
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

import rainier_ab as ab
from rainier_ab.errors import StoreError
from rainier_ab.market.columns import row_keys
from rainier_ab.store.manifest import Part
from rainier_ab.store.tables import Store, Table

NOTES = Table("notes", pa.schema({"day": pa.date32(), "n": pa.int64()}), "day", part_rows=3)


def append(store, *groups):
    with store.transaction() as transaction:
        for numbers in groups:
            rows = {"day": [date(2024, 1, n) for n in numbers], "n": numbers}
            transaction.append(NOTES, pa.table(rows))


def numbers(store, **bounds):
    return store.read(NOTES, **bounds)["n"].to_pylist()


@pytest.fixture
def store(empty):
    append(empty.store, [1, 2])
    append(empty.store, [3, 4], [5])
    return empty.store


def test_reads_by_day_and_revision_and_with_pandas(store):
    assert numbers(store) == [1, 2, 3, 4, 5]
    assert numbers(store, revision=1) == [1, 2]
    assert numbers(store, first=date(2024, 1, 3), last=date(2024, 1, 4)) == [3, 4]
    assert pd.read_parquet(store.folder / "notes")["revision"].tolist() == [1, 1, 2, 2, 2]


def test_reads_only_what_is_new(store):
    for count in range(7):
        assert store.read_after(NOTES, count)["n"].to_pylist() == [1, 2, 3, 4, 5][count:]
    (store.folder / "notes" / "000001.parquet").write_bytes(b"never read")
    assert len(store.read_after(NOTES, 3)) == 2


def test_a_reader_sees_a_whole_state_at_every_step_of_a_commit(store, monkeypatch):
    seen, replace = [], Path.replace

    def replace_and_read(path, target):
        replace(path, target)
        # In another thread, which does not hold the writer's lock.
        seen.append(tuple(reader.submit(numbers, store).result(timeout=10)))

    monkeypatch.setattr(Path, "replace", replace_and_read)
    with ThreadPoolExecutor(1) as reader:
        append(store, [6, 7, 8, 9, 10])
    before, after = tuple(range(1, 6)), tuple(range(1, 11))
    assert seen == [before, after, after, after, after]


def test_a_reader_that_a_writer_overtakes_starts_over(store, monkeypatch):
    content = Part.content

    def overtaken(part, path):
        monkeypatch.undo()
        append(store, [6])
        return content(part, path)

    monkeypatch.setattr(Part, "content", overtaken)
    assert numbers(store, first=date(2024, 1, 4)) == [4, 5, 6]


def test_a_transaction_that_fails_leaves_no_trace(store):
    before = sorted(store.root.rglob("*"))
    with pytest.raises(RuntimeError, match="inside another"), store.transaction() as transaction:
        transaction.write_file(store.root / "file", b"x")
        append(Store(store.root), [6])
    assert (sorted(store.root.rglob("*")), store.revision) == (before, 2)
    append(store, [6])


def test_what_a_killed_writer_staged_is_cleared(store):
    leftover = store.folder / "notes" / ".000009.parquet.staged"
    leftover.write_bytes(b"half")
    append(store, [6])
    assert not leftover.exists()


@pytest.mark.parametrize(
    ("name", "content", "cause"),
    [
        ("notes/000002.parquet", b"PAR1", "is damaged"),
        ("notes/000002.parquet", None, "is missing"),
        ("notes/000003.parquet", b"mine", "is not listed"),
        ("notes/mine.csv", b"mine", "is not listed"),
        ("manifest.json", b"{", "is damaged"),
        ("manifest.json", None, "is missing"),
        (".journal", b"[", "is damaged"),
    ],
)
def test_a_damaged_or_foreign_file_is_named_and_left_alone(empty, store, cli, name, content, cause):
    path = store.folder / name
    path.write_bytes(content) if content else path.unlink()
    for use in (lambda: numbers(store), lambda: append(store, [6, 7, 8])):
        with pytest.raises(ab.RainierError) as error:
            use()
        assert f"{path} {cause}" in str(error.value)
    printed = cli(empty, "status")
    assert printed.status == 1 and f"{path} {cause}" in printed.out + printed.err
    assert (path.read_bytes() if path.exists() else None) == content


def test_a_newer_format_is_refused_and_its_journal_left(store):
    manifest = store.folder / "manifest.json"
    manifest.write_text(json.dumps({"format_version": 99}))
    (store.folder / ".journal").write_text("[]")
    with pytest.raises(StoreError, match="99"):
        ab.open_workspace(store.root)
    assert (store.folder / ".journal").exists()


@given(st.lists(st.tuples(st.sampled_from([None, "", "a"]), st.integers(0, 3)), min_size=1))
def test_keys_are_equal_just_where_rows_are(rows):
    table = pa.table({"a": pa.array([a for a, _ in rows], pa.string()), "b": [b for _, b in rows]})
    # So many columns overflow 64 bits, unless the keys are renumbered on the way.
    keys = row_keys(table, ["a"] + ["b"] * 70).tolist()
    assert [keys.index(key) for key in keys] == [rows.index(row) for row in rows]
