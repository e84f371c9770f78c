"""Many processes on one PostgreSQL database."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from benchmarks.soak import Soak
from tests.support.processes import BIN, run

pytestmark = [pytest.mark.postgres, pytest.mark.usefixtures("postgres")]


def test_concurrent_first_starts_migrate_once(contents):
    with ThreadPoolExecutor(8) as pool:
        results = list(
            pool.map(lambda n: run(BIN / "ace", "playbook", "add", f"No. {n}"), range(8))
        )
    assert [result.stderr for result in results if result.returncode] == []
    assert sorted(contents()) == [f"No. {number}" for number in range(8)]


def test_an_unreachable_server_gets_one_line_without_the_password(postgres_server, ace):
    assert "not-to-be-shown" not in ace("playbook", "status").out
    postgres_server.crash()
    try:
        error = ace("playbook", "status").error
    finally:
        postgres_server.start()
    assert "ACE_DATABASE_URL" in error
    assert "not-to-be-shown" not in error


def test_every_acknowledged_run_and_correction_is_learned_exactly_once_through_a_bad_week(
    postgres_server, model, tmp_path
):
    result = Soak(postgres_server, model, tmp_path, turns=240).run()
    assert result.runs >= 240 and result.corrections >= 20
    assert result.was_degraded
    assert (result.lost, result.repeated, result.given_up) == (0, 0, 0)
