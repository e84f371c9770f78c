"""The shop's tools. Like most real ones, they have rules that their descriptions leave out."""

import re
import sqlite3
import threading

_lock = threading.Lock()
_db = sqlite3.connect(":memory:", check_same_thread=False)
_db.row_factory = sqlite3.Row
_db.executescript("""
    CREATE TABLE orders (id TEXT PRIMARY KEY, item TEXT, cents INTEGER, status TEXT);
    INSERT INTO orders VALUES
        ('ORD-00017', 'kettle', 3400, 'delivered'),
        ('ORD-00042', 'desk lamp', 5900, 'shipped'),
        ('ORD-00108', 'toaster', 4500, 'delivered'),
        ('ORD-00256', 'doormat', 1900, 'packing');
""")


def find_order(order_id: str) -> dict[str, object]:
    """Look up an order: its item, price and status."""
    if not re.fullmatch(r"ORD-\d{5}", order_id):
        return {"error": "Malformed id. Expected ORD- and five digits."}
    with _lock:
        order = _db.execute("SELECT * FROM orders WHERE id = ?", (order_id,)).fetchone()
    return dict(order) if order else {"error": "No such order."}


def refund_order(order_id: str, reason: str) -> dict[str, object]:
    """Refund an order in full."""
    order = find_order(order_id)
    if "error" in order:
        return order
    if reason not in ("DAMAGED", "WRONG_ITEM", "UNWANTED"):
        return {"error": "The reason must be DAMAGED, WRONG_ITEM or UNWANTED."}
    with _lock, _db:
        refund = "UPDATE orders SET status = 'refunded' WHERE id = ? AND status = 'delivered'"
        is_refunded = _db.execute(refund, (order_id,)).rowcount
    if not is_refunded:
        return {"error": f"Only a delivered order can be refunded. This one is {order['status']}."}
    return {"refunded_cents": order["cents"]}
