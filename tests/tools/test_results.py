"""From what a tool returns to the JSON that a model reads."""

import collections
import dataclasses
import math
import threading
from decimal import Decimal
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
import pandas as pd
import pydantic
import pytest

from agentkit_client._codec import sendable

LOCK = "(The call succeeded, but this value could not be sent: lock has no JSON form.)"
PNG = {"encoding": "base64", "data": "iVBORw=="}


@dataclasses.dataclass(frozen=True)
class Held:
    item: Any


class Model(pydantic.BaseModel):
    item: Any


class Tagged(msgspec.Struct, tag=True, rename="camel"):
    the_item: Any


def table(index, columns, data, name=None):
    labels = {"index_names": [name], "column_names": [None]}
    return {"index": index, "columns": columns, "data": data} | labels


@pytest.mark.parametrize(
    ("returned", "sent"),
    [
        ({np.int64(1): np.eye(1), "b": np.bool_(True)}, {"1": [[1.0]], "b": True}),
        ([np.float32(0.5), np.float64("nan"), np.str_("a")], [0.5, None, "a"]),
        (np.array(["2030-01-02"], dtype="datetime64[D]"), ["2030-01-02"]),
        (np.datetime64("2030-01-02", "ns"), "2030-01-02T00:00:00.000000000"),
        (np.array([90], dtype="timedelta64[ns]"), ["90 nanoseconds"]),
        (np.array([("a", 2)], dtype=[("sku", "U1"), ("n", int)]), [{"sku": "a", "n": 2}]),
        ([Path("a/b"), collections.deque([1]), {"k": 1}.keys(), {2}], ["a/b", [1], ["k"], [2]]),
        (
            [Decimal("1.10"), Decimal("12345678901234567.89")],
            ["1.10", Decimal("12345678901234567.89")],
        ),
        ({"caf\udce9": Path("\udce9 \U0001f600")}, {"caf\ufffd": "\ufffd \U0001f600"}),
        (Model(item=[np.int8(1), "\ud800"]), {"item": [1, "\ufffd"]}),
        (pydantic.HttpUrl("https://a.example"), "https://a.example/"),
        ({(1, 2): 3, None: 4, Held(1): 5}, {"[1,2]": 3, "null": 4, '{"item":1}': 5}),
        (Held({(1, 2): 3}), {"item": {"[1,2]": 3}}),
        ({1: "a", "1": "b"}, [[1, "a"], ["1", "b"]]),
        ({"paid": True, "held": Held(threading.Lock())}, {"paid": True, "held": {"item": LOCK}}),
        ({"rows": 3, "type": np.dtype("int64")}, {"rows": 3, "type": "int64"}),
        (b"in stock", "in stock"),
        (Tagged([bytearray(b"a"), b"\x89PNG"]), {"type": "Tagged", "theItem": ["a", PNG]}),
        (Model(item=b"\x89PNG"), {"item": PNG}),
        (pd.Series([1, 2], ["a", "a"], name="n"), table(["a", "a"], ["n"], [[1], [2]])),
        (pd.DataFrame([[1, 2]], columns=["n", "n"]), table([0], ["n", "n"], [[1, 2]])),
        (
            pd.DataFrame({"k": ["a", "a"], "n": [1, 2]}).groupby("k").sum(),
            table(["a"], ["n"], [[3]], "k"),
        ),
        (
            pd.DataFrame({"at": pd.to_datetime(["2030-01-02", None]), "n": pd.array([1, None])}),
            table([0, 1], ["at", "n"], [["2030-01-02T00:00:00", 1], [None, None]]),
        ),
        ([pd.Period("2030-01"), pd.NA], ["2030-01", None]),
    ],
)
def test_nothing_of_a_result_is_lost(returned, sent):
    assert sendable(returned) == sent


def test_an_integer_too_long_for_json_is_sent_as_text():
    assert Decimal(sendable(math.factorial(2000))) == math.factorial(2000)


def test_a_result_that_contains_itself_is_not_called_a_failure():
    circle = []
    circle.append(circle)
    told = "The call succeeded, but its result could not be sent: it contains itself"
    assert sendable(circle) == told
