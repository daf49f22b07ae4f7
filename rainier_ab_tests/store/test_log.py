from dataclasses import dataclass
from datetime import date
from typing import Literal

import pandas as pd
import pyarrow as pa
from pydantic import BaseModel

from rainier_ab.store.log import TIMESTAMP, Log, Stamped


class Limit(BaseModel):
    share: float


@dataclass(frozen=True)
class Order(Stamped):
    day: date
    side: Literal["buy", "sell"]
    symbols: list[str]
    is_filled: bool = False
    limit: Limit | None = None


ORDERS = Log("orders", Order, "day")
FIRST = Order(date(2024, 1, 2), "buy", ["A", "B"], limit=Limit(share=0.5))
SECOND = Order(date(2024, 1, 3), "sell", [], True)


def test_the_columns_follow_from_the_record():
    assert ORDERS.schema.types == [
        TIMESTAMP,
        pa.date32(),
        pa.string(),
        pa.list_(pa.string()),
        pa.bool_(),
        pa.string(),
    ]


def test_records_come_back_typed_and_can_be_chosen(empty):
    for order in (FIRST, SECOND):
        with empty.store.transaction() as transaction:
            ORDERS.append(transaction, [order])
    assert ORDERS.read(empty.store) == [FIRST, SECOND]
    assert [(it.revision, it.recorded_at) for it in ORDERS.read(empty.store, side="sell")] == [
        (2, SECOND.recorded_at)
    ]
    assert (
        ORDERS.read(empty.store, revision=1) == ORDERS.read(empty.store, last=FIRST.day) == [FIRST]
    )
    assert pd.read_parquet(empty.store.folder / "orders").limit[0] == '{"share":0.5}'
