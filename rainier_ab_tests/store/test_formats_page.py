"""docs/formats.md describes every table that the package declares, and no other."""

import re
from dataclasses import replace
from importlib import import_module

import pyarrow as pa

from rainier_ab.market.tables import STOCKS
from rainier_ab.store.tables import Table
from rainier_ab_tests.support import CHECKOUT


def declared_tables():
    for path in (CHECKOUT / "rainier_ab").rglob("*.py"):
        if re.search(r"(?<![\w.])(Table|Log)[\[(]", path.read_text()):
            module = import_module(".".join(path.relative_to(CHECKOUT).with_suffix("").parts))
            yield from (value for value in vars(module).values() if isinstance(value, Table))


def differences(tables):
    """The tables and columns that are only declared, or only on the page."""
    page = (CHECKOUT / "docs/formats.md").read_text()
    described = set()
    for header, body in re.findall(r"^(\| table \|.*)\n.*\n((?:\|.*\n)+)", page, re.MULTILINE):
        for row in body.splitlines():
            cells = dict(zip(header.split("|"), row.split("|"), strict=True))
            columns = re.findall(
                r"`(\w+)`", re.sub(r"\([^()]*\)", "", _unlinked(cells[" columns "]))
            )
            described |= {f"{cells[' table '].strip(' `')}.{column}" for column in columns}
    return described ^ {f"{table.name}.{name}" for table in tables for name in table.schema.names}


def _unlinked(text):
    return re.sub(r"\]\([^()]*\)", "]", text)


def test_the_page_has_every_table_and_column():
    assert differences(declared_tables()) == set()


def test_a_new_table_or_column_is_missed():
    wider = replace(STOCKS, schema=STOCKS.schema.append(pa.field("industry", pa.string())))
    new = Table("splits", pa.schema({"symbol": pa.string()}))
    assert differences([*declared_tables(), wider, new]) == {"stocks.industry", "splits.symbol"}
