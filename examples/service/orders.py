"""The orders of two small shops, in a file. Your database goes here."""

import sqlite3
from collections.abc import Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass

SHOPS = ("beans", "books")
WITHOUT_APPROVAL = 20

_SETUP = """
CREATE TABLE IF NOT EXISTS orders (shop, id, item, cents, PRIMARY KEY (shop, id));
CREATE TABLE IF NOT EXISTS refunds (call_id PRIMARY KEY, shop, order_id, cents, approved_by);
INSERT OR IGNORE INTO orders VALUES
    ('beans', '42', 'Espresso machine', 24900),
    ('beans', '43', 'Milk jug', 1850),
    ('books', '42', 'World atlas', 6000);
"""
_FIND = """
SELECT item, orders.cents / 100.0, total(refunds.cents) / 100,
    total(refunds.cents) FILTER (WHERE approved_by IS NULL) / 100
FROM orders LEFT JOIN refunds ON (refunds.shop, order_id) = (orders.shop, id)
WHERE (orders.shop, id) = (?, ?) GROUP BY id
"""


@dataclass
class Order:
    item: str
    price: float
    refunded: float
    refunded_without_approval: float


class Orders:
    def __init__(self, path: str) -> None:
        self._path = path
        with self._transaction() as database:
            database.executescript(_SETUP)

    def find(self, shop: str, order_id: str) -> Order:
        with self._transaction() as database:
            return _find(database, shop, order_id)

    def refund(self, call_id: str, shop: str, order_id: str, amount: float, by: str | None) -> None:
        """A call that a crash cut short comes again with the same id, and is no second refund."""
        if round(amount, 2) != amount:
            raise ValueError("an amount is a whole number of cents")
        with self._transaction() as database:
            row = call_id, shop, _plain(order_id), round(amount * 100), by
            database.execute("INSERT OR IGNORE INTO refunds VALUES (?, ?, ?, ?, ?)", row)
            order = _find(database, shop, order_id)
            if order.refunded > order.price:
                raise ValueError(f"that is more than is left of the price, {order.price:.2f}")
            if order.refunded_without_approval > WITHOUT_APPROVAL:
                raise ValueError(f"an order's small refunds may add up to {WITHOUT_APPROVAL}")

    @contextmanager
    def _transaction(self) -> Iterator[sqlite3.Connection]:
        with closing(sqlite3.connect(self._path)) as database, database:
            yield database


def _find(database: sqlite3.Connection, shop: str, order_id: str) -> Order:
    if row := database.execute(_FIND, (shop, _plain(order_id))).fetchone():
        return Order(*row)
    raise LookupError(f"there is no order {order_id}")


def _plain(order_id: str) -> str:
    return order_id.strip().removeprefix("#")
