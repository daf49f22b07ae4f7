"""Files and folders. A file's content says what it is, whatever its name."""

import gzip
import hashlib
import io
import re
import zlib
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from zipfile import BadZipFile, ZipFile

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from python_calamine import CalamineError

from rainier_ab.digests import HASH_LENGTH
from rainier_ab.errors import RainierError
from rainier_ab.market.calendar import Calendar
from rainier_ab.market.readers.batch import Batch, Options
from rainier_ab.market.readers.file_names import fold_named, symbol_in_name
from rainier_ab.market.readers.grids import NoHeaderError, read_delimited
from rainier_ab.market.readers.kinds import read_sheet
from rainier_ab.market.readers.records import read_json
from rainier_ab.market.readers.sheet import Sheet
from rainier_ab.market.readers.texts import read_markdown
from rainier_ab.market.readers.workbooks import read_workbook
from rainier_ab.progress import track

MARKDOWN = (".md", ".markdown")
SUFFIXES = (
    *(".csv", ".tsv", ".txt", ".parquet", ".pq", ".json", ".jsonl", ".ndjson", ".gz"),
    *(".xlsx", ".xlsm", ".xlsb", ".xls", ".ods", *MARKDOWN),
)
MAX_BYTES = 1_000_000_000  # Also once unpacked.
MAX_ROWS = 50_000_000
_NOT_DATA = re.compile(
    r"(?i)[.]|~\$|__macosx|_success|_\w*metadata|(readme|licen[cs]e)(\.|$)|thumbs\.db|desktop\.ini"
)


def read_path(path: Path, calendar: Calendar, options: Options) -> list[Batch]:
    if not path.exists():
        raise RainierError(f"{path}: there is no such file or folder.")
    if not path.is_dir():
        return _read_file(path, path.name, calendar, options)
    found = [file for file in path.rglob("*") if file.is_symlink() or not file.is_dir()]
    names = sorted(file.relative_to(path) for file in found)
    names = [name for name in names if not any(map(_NOT_DATA.match, name.parts))]
    if not any(name.suffix.lower() in SUFFIXES for name in names):
        raise RainierError(f"{path} has no data files. They end in {', '.join(SUFFIXES)}.")
    batches = []
    for name in track(names, f"Reading {path.name}"):
        if name.suffix.lower() in SUFFIXES:
            batches += _read_file(path / name, name.as_posix(), calendar, options, in_folder=True)
        else:
            batches += [
                Batch(name.as_posix(), "", notes=["Passed over: not a known type of file."])
            ]
    fold_named(batches)
    return batches


def file_hash(content: bytes) -> str:
    """The hash that a file's rows carry: the start of what `sha256sum` prints for it."""
    return hashlib.sha256(content).hexdigest()[:HASH_LENGTH]


def _read_file(
    path: Path, name: str, calendar: Calendar, options: Options, in_folder: bool = False
) -> list[Batch]:
    blank = replace(Sheet.of(name, "", options, pa.table({}), "line"), path=path.absolute())
    try:
        _check_size(blank, path.stat().st_size)
        with path.open("rb") as file:
            content = file.read() if path.is_file() else file.read(MAX_BYTES + 1)
        blank = replace(blank, source=file_hash(content))
        if content.startswith(b"\x1f\x8b"):
            content = gzip.GzipFile(fileobj=io.BytesIO(content)).read(MAX_BYTES + 1)
            blank = replace(blank, path=blank.path.with_suffix(""))
        _check_size(blank, len(content))
        batches = _read_content(blank, content, calendar, in_folder)
    except (OSError, EOFError, zlib.error, pa.ArrowException) as error:
        raise blank.error(None, f"it cannot be read, or is damaged: {error}") from None
    for batch in batches:
        batch.saved_at = datetime.fromtimestamp(path.stat().st_mtime, UTC)
    return batches


def _read_content(blank: Sheet, content: bytes, calendar: Calendar, in_folder: bool) -> list[Batch]:
    if content.startswith(b"PAR1"):
        return [read_sheet(_read_parquet(blank, content), calendar)]
    if content.startswith((b"PK\x03\x04", b"\xd0\xcf\x11\xe0")):
        return _read_sheets(blank, content, calendar)
    try:
        text = content.decode(blank.options.encoding)
        if text[1:8:2] == "\0" * 4:
            raise UnicodeError
    except UnicodeError:
        raise blank.error(
            None,
            f"it is not text in {blank.options.encoding.removesuffix('-sig').upper()}. Save it as "
            "UTF-8, or name its encoding, as in --encoding cp1252 or --encoding utf-16.",
        ) from None
    start = text[:2000].lstrip().lower()
    if blank.path.suffix.lower() in MARKDOWN:
        if (note := read_markdown(blank, text)) is not None:
            return [read_sheet(note, calendar)]
        if in_folder:
            return [Batch(blank.name, blank.source, notes=["Passed over: no front matter."])]
        raise blank.error(None, "it has no front matter. Start it with ---, `date:` and ---.")
    if not start and not text.strip():
        raise blank.error(None, "it is empty. The export may have failed: repeat it.")
    if start.startswith("<") and re.search(r"<(!doctype|html|head|body|table|h1|\?xml)", start):
        raise blank.error(
            None, "it is HTML, a web page, and not data. The download may have failed: repeat it."
        )
    if not re.match(r"\{|\[\s*[\[\]{]", start):
        return [read_sheet(read_delimited(blank, text), calendar)]
    if not len(records := read_json(blank, text)):
        return [Batch(blank.name, blank.source, notes=["Nothing to store: its data is empty."])]
    return [read_sheet(records, calendar)]


def _read_parquet(blank: Sheet, content: bytes) -> Sheet:
    file = pq.ParquetFile(pa.BufferReader(content))
    if file.metadata.num_rows > MAX_ROWS:
        raise blank.error(None, f"over the limit of {MAX_ROWS:,} rows. Split it.")
    cells = file.read()
    return replace(blank, cells=cells, lines=np.arange(1, len(cells) + 1), unit="row")


def _read_sheets(blank: Sheet, content: bytes, calendar: Calendar) -> list[Batch]:
    """Every sheet of a workbook. One with no header, such as a cover, is passed over."""
    try:
        if content.startswith(b"PK"):
            _check_size(blank, sum(m.file_size for m in ZipFile(io.BytesIO(content)).infolist()))
        pages = dict(read_workbook(content))
    except (CalamineError, BadZipFile) as error:
        remedy = "Save it again, or unpack it if it is an archive."
        raise blank.error(
            None, f"it is not a workbook that can be read ({error}). {remedy}"
        ) from None
    sheets, passed_over = [], []
    for title, text in pages.items():
        path = blank.path / f"{title.replace('/', '.')}.sheet"
        page = replace(blank, name=f"{blank.name} [{title}]", unit="row", path=path)
        try:
            sheets.append(read_delimited(page, text))
        except NoHeaderError:
            passed_over.append(Batch(page.name, page.source, notes=["Passed over: no header."]))
    if not sheets:
        raise blank.error(None, "no sheet has a header with a known column, such as date or close.")
    if len(sheets) == 1 and (symbol_in_name(blank.path) or not symbol_in_name(sheets[0].path)):
        sheets = [replace(sheets[0], path=blank.path)]
    return [read_sheet(sheet, calendar) for sheet in sheets] + passed_over


def _check_size(blank: Sheet, size: int) -> None:
    if size > MAX_BYTES:
        raise blank.error(None, f"over the limit of {MAX_BYTES:,} bytes for one file. Split it.")
