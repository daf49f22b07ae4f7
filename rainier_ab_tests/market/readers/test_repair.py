import shutil
from datetime import date

import pytest

import rainier_ab as ab
from rainier_ab.digests import digest_bytes
from rainier_ab.errors import StoreError
from rainier_ab.market.changes import changes_since
from rainier_ab.market.money_flow import read_backfills
from rainier_ab.market.tables import ACTIONS, ORIGINS, PRICES, SOURCES
from rainier_ab.window import Window

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")
DAYS = [f"2024-01-{day:02}" for day in (8, 9, 10, 11, 12, 16)]


def bars(*closes, symbol=None):
    rows = [f"{day},{it},{symbol}\n" for day, it in zip(DAYS, closes, strict=False) if it]
    return f"date,close,{'symbol' if symbol else 'remark'}\n" + "".join(rows)


def damage(store, name):
    content = bytearray((store.folder / name).read_bytes())
    content[len(content) // 2] ^= 1
    (store.folder / name).write_bytes(content)
    return bytes(content)


def files(store):
    paths = store.folder.glob("*/[0-9]*.parquet")
    return {path.relative_to(store.folder).as_posix(): path.read_bytes() for path in paths}


@pytest.fixture
def stored(desk):
    """Four ingests, with a split and a correction, in files of four rows."""
    object.__setattr__(PRICES, "part_rows", 4)
    desk.take(bars(98, 100, 100), "first.csv", symbol="AAA", adjusted=True)
    desk.save("more/BBB.csv", bars(1, 2, 3, 4, 5))
    desk.save("more/actions.csv", "symbol,date,action,value\nBBB,2024-01-10,dividend,0.1\n")
    desk.ingest(desk.folder / "more")
    desk.take(bars(None, 50, 50, 51, symbol="AAA"), "split.csv")
    desk.take(bars(None, 2.5, symbol="BBB"), "correction.csv")
    yield desk
    object.__setattr__(PRICES, "part_rows", 250_000)


@pytest.mark.parametrize(
    "names",
    [
        "prices/1",
        "prices/2",
        "prices/3",
        "prices/4",
        "prices/1 prices/3 actions/1",
        "adjusted_spans/1",
    ],
)
def test_files_come_back_byte_for_byte_and_the_damaged_are_kept(stored, names):
    before = files(stored.store)
    damaged = {damage(stored.store, f"{it[:-1]}00000{it[-1]}.parquet") for it in names.split()}
    reports = ab.repair(stored.workspace)
    assert set(reports.result) == {"exact"} and list(reports.lost) == list(reports.restored)
    assert files(stored.store) == before and changes_since(stored.store, 4) is None
    assert {path.read_bytes() for path in stored.store.folder.glob("damaged/*")} == damaged
    assert ab.repair(stored.workspace).empty


def test_a_source_that_has_moved_is_asked_for_and_known_by_its_content(stored, tmp_path):
    before = files(stored.store)
    moved = (stored.folder / "more/BBB.csv").rename(tmp_path / "XYZ.csv")
    shutil.rmtree(stored.store.folder / "prices")
    with pytest.raises(StoreError, match=r"BBB\.csv"):
        ab.repair(stored.workspace)
    assert not (stored.store.folder / "prices").exists() and stored.store.revision == 4
    assert ab.repair(stored.workspace, moved).result.item() == "exact"
    assert files(stored.store) == before


def test_another_source_stands_in_only_if_it_leaves_no_hole(stored):
    (stored.folder / "more/BBB.csv").unlink()
    damage(stored.store, "prices/000002.parquet")
    with pytest.raises(StoreError, match="--accept-loss"):
        ab.repair(stored.workspace, stored.save("part.csv", bars(1, 2.5, 3, symbol="BBB")))
    export = stored.save("export.csv", bars(1, 2.5, 3, 4, 5, 6, symbol="BBB"))
    assert ab.repair(stored.workspace, export).result.item() == "rebuilt"
    assert stored.closes() == [49, 50, 50, 51, 1, 2.5, 3, 4, 5, 6]
    assert changes_since(stored.store, 4).prices == Window.parse("2024-01-09..2024-01-16")


def test_a_lost_split_is_a_hole_though_no_day_is_empty(stored):
    (stored.folder / "split.csv").unlink()
    damage(stored.store, "prices/000003.parquet")
    with pytest.raises(StoreError, match=r"split\.csv"):
        ab.repair(stored.workspace, stored.save("last.csv", bars(*[None] * 3, 51, symbol="AAA")))
    report = ab.repair(stored.workspace, accept_loss=True).iloc[0]
    assert (report.result, report.lost, report.restored) == ("incomplete", 4, 0)
    stored.take(bars(49, 50, 50, 51))
    assert stored.closes() == [49, 50, 50, 51, 1, 2.5, 3, 4, 5]


def test_the_list_of_sources_is_worked_out_from_the_rows(stored):
    columns = ["source", "table", "first", "last", "added", "revised", "revision"]
    before = stored.store.read(SOURCES, columns=columns).to_pylist()
    damage(stored.store, "sources/000001.parquet")
    damage(stored.store, "origins/000001.parquet")
    ab.repair(stored.workspace)
    assert stored.store.read(SOURCES, columns=columns).to_pylist() == before
    assert stored.store.is_empty(ORIGINS) and len(stored.rows(ACTIONS)) == 1
    damage(stored.store, "prices/000003.parquet")
    assert ab.repair(stored.workspace, stored.folder / "split.csv").result.item() == "exact"


def test_a_run_replays_after_a_repair_and_its_records_are_untouched(workspace, cli):
    ab.run(workspace, "layer-weights")
    before = files(workspace.store)
    for table in ("prices", "books", "flow"):
        damage(workspace.store, f"{table}/000001.parquet")
    assert "rainier-ab repair" in cli(workspace, "run", "layer-weights").err
    assert cli(workspace, "repair").status == cli(workspace, "status").status == 0
    assert files(workspace.store) == before
    assert ab.replay_run(workspace, ab.show(workspace, "registry").run_id[0]).matches


def test_a_service_is_asked_for_the_lost_days(desk, yahoo):
    yahoo.closes = {"BRK-B": [5, 6, 7]}
    desk.ingest("yahoo:BRK.B", first=date(2024, 1, 8))
    (desk.store.folder / "prices/000001.parquet").unlink()
    with pytest.raises(StoreError, match=r"yahoo:BRK\.B"):
        ab.repair(desk.workspace)
    yahoo.closes = {"BRK-B": [5, 6, 7, 8]}
    assert ab.repair(desk.workspace, "yahoo:BRK.B").result.item() == "exact"
    assert desk.closes() == [5, 6, 7, 8]


@pytest.mark.parametrize(
    "columns", ["date=Tag,close=Wert, netto", {"date": "Tag", "close": "Wert, netto"}]
)
def test_mapped_headings_are_used_again(desk, columns):
    desk.take("Tag;Wert, netto;Ort\n2024-01-08;5;NY\n", columns=columns)
    damage(desk.store, "prices/000001.parquet")
    assert ab.repair(desk.workspace).result.item() == "exact" and desk.closes() == [5]


def test_a_files_hash_is_the_start_of_its_sha256(desk):
    # printf 'date,close\n2024-01-08,5\n' | sha256sum
    assert desk.take("date,close\n2024-01-08,5\n").source == "7dc765441361d13c"
    assert ab.show(desk.workspace, "sources").source.item() == "7dc765441361d13c"


@pytest.fixture
def format_1_hashes(monkeypatch):
    """Files are hashed as in a store of format 1, until `undo` is called."""
    with monkeypatch.context() as patch:
        patch.setattr("rainier_ab.market.readers.files.file_hash", lambda it: digest_bytes([it]))
        yield patch


@pytest.mark.parametrize("is_moved", [False, True])
def test_files_stored_under_format_1_hashes_are_found(format_1_hashes, stored, tmp_path, is_moved):
    format_1_hashes.undo()
    before, path = files(stored.store), stored.folder / "correction.csv"
    (again,) = stored.ingest(path)
    assert again.source not in set(ab.show(stored.workspace, "sources").source)
    assert not again.has_changed and files(stored.store) == before
    moved = [(stored.folder / "more").rename(tmp_path / "elsewhere")] if is_moved else []
    shutil.rmtree(stored.store.folder / "prices")
    assert ab.repair(stored.workspace, *moved).result.item() == "exact"
    assert files(stored.store) == before


def test_a_file_stored_under_a_format_1_hash_undoes_no_later_correction(format_1_hashes, stored):
    format_1_hashes.undo()
    (stored.folder / "split.csv").unlink()
    damage(stored.store, "prices/000003.parquet")
    ab.repair(stored.workspace, stored.folder / "more", accept_loss=True)
    assert stored.closes()[-5:] == [1, 2.5, 3, 4, 5]


def test_capital_flow_stored_under_a_format_1_hash_is_declared(format_1_hashes, desk):
    content = "symbol,flow_date,capital_flow_direction,captured_at\nA,2024-01-08,+,2024-03-01\n"
    old = desk.take(content, "flow.csv").source
    format_1_hashes.undo()
    assert desk.take(content, "flow.csv", backfill=True).source != old
    assert read_backfills(desk.store) == {old}
    assert ab.backfill(desk.workspace, old).name.item() == "flow.csv"
