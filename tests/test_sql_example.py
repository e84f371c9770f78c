"""examples/sql."""

import runpy
import sqlite3
from contextlib import closing

import pytest

from tests.support.model_server import ToolCall
from tests.support.processes import BIN, ROOT, run

FOLDER = ROOT / "examples" / "sql"
DATABASE = runpy.run_path(FOLDER / "database.py")


@pytest.fixture(autouse=True)
def shop(tmp_path, env):
    with closing(sqlite3.connect(path := tmp_path / "a shop?.db")) as database:
        database.executescript(
            "CREATE TABLE item (name, '{price}'); INSERT INTO item VALUES ('a', 2.504), ('b', 30.0)"
        )
    env(SQL_DATABASE=path)


def test_it_is_scored_on_the_rows_that_its_query_returns(model, tmp_path):
    (cases := tmp_path / "cases.csv").write_text("question,answer\nPrices?,30; 2.50\n")
    model.next("other", ToolCall("run_sql", {"query": 'SELECT "{price}" FROM item'}))
    metric = f"{FOLDER / 'database.py'}:same_rows"
    result = run(BIN / "ace", "eval", cases, "--agent", FOLDER, "--metric", metric)
    assert "100.0%" in result.stdout, result.stderr
    (call,) = model.calls
    assert "item(name, {price})" in call.system


def test_it_only_reads(tmp_path):
    other = tmp_path / "other.db"
    for query in ("DELETE FROM item", f"ATTACH '{other}' AS o", f"VACUUM INTO '{other}'", "?"):
        assert "error" in DATABASE["rows_of"](query)
    assert DATABASE["rows_of"]("SELECT * FROM item") == {"rows": "a, 2.5; b, 30"}
    assert not other.exists()


def test_rows_are_the_same_only_with_the_same_columns():
    assert [DATABASE["same_rows"](a, "a; b") for a in ("B; a; a", "a", "a, 1; b, 2")] == [1, 0, 0]
