"""`ace forget` erases what came only from one session or user."""

import hashlib
import os
import random

import pytest
import sqlalchemy as sa

from ace_agent.store import tables
from tests.support.model_server import add, delta, reflection, remove, update
from tests.support.processes import BIN, run

pytestmark = pytest.mark.usefixtures("database")


@pytest.fixture
def visit(host, model):
    """A user asks, and the Curator does this."""
    shop = host()

    def ask(user, question, *operations, tags=None, session=None, **feedback):
        model.next("reflector", reflection(question, tags))
        model.next("curator", *[delta(*operations)] * (1 + bool(operations)))
        asked = shop.run(question, user=user, session=session or f"of-{user}")
        shop.feedback(asked, **feedback or {"score": 1})
        shop.drain()
        model.unscript()

    ask.shop = shop
    return ask


@pytest.fixture
def traces(database, home):
    """Where a word still stands: in which tables, and in which files."""

    def find(word):
        with database.connect() as connection:
            dumps = {
                t.name: connection.execute(t.select()).all() for t in tables.metadata.sorted_tables
            }
        files = (path for path in home.rglob("*") if path.is_file())
        return [name for name, rows in dumps.items() if word in repr(rows)] + [
            path.name for path in files if word.encode() in path.read_bytes()
        ]

    return find


def test_nothing_of_the_user_is_left_in_tables_history_or_indexes(
    env, model, database, visit, ace, contents, traces
):
    env(ACE_EMBEDDINGS="openai/words")
    visit("u-1", "I keep a quokka", add("Quokkas eat leaves, says the quokka keeper."))
    visit("u-2", "I keep a dog", add("Dogs eat meat."), tags={"general-00001": "helpful"})
    visit("u-1", "My quokka met a dog", tags={"general-00002": "helpful"})
    ace("playbook", "search", "dog")
    assert traces("quokka")

    assert "would erase" in ace("forget", "--user", "u-1", "--dry-run").out
    assert len(contents()) == 2
    result = ace("forget", "--user", "u-1")
    assert "erased 4 experiences and 1 bullet." in result.out
    assert "ADK's own session records are separate" in result.out
    assert traces("quokka") == traces("of-u-1") == []
    with database.connect() as connection:
        kept = connection.execute(sa.select(tables.vectors.c.text)).all()
    assert kept == [(hashlib.sha256(b"Dogs eat meat.").digest()[:16],)]
    visit.shop.run("What do pets eat?", user="u-3")
    assert "Dogs eat meat." in visit.shop.root.model.instructions[-1]
    assert "okka" not in visit.shop.root.model.instructions[-1]
    ace("playbook", "rollback", 1)
    assert contents() == []
    assert "No experience matches." in ace("forget", "--user", "u-1").out


def test_another_machine_drops_its_index_at_its_next_read(visit, env, ace, home, tmp_path, traces):
    visit("u-1", "I keep a quokka", add("A quokka eats leaves."))
    ace("playbook", "search", "leaves")
    url = os.environ.get("ACE_DATABASE_URL") or f"sqlite:///{home / 'ace.db'}"
    env(ACE_HOME=tmp_path / "elsewhere", ACE_DATABASE_URL=url)
    ace("forget", "--user", "u-1")
    assert traces("quokka")
    visit.shop.run("Hello", user="u-2")
    assert traces("quokka") == []


def test_a_lesson_that_another_user_taught_too_stays(visit, ace, stored, traces):
    visit("u-1", "quokka question", add("Be brief."))
    visit("u-2", "dog question", add("Be brief."), score=0, comment="That was too long.")
    assert "Kept, since others taught them too" in ace("forget", "--user", "u-1").out
    (bullet,) = stored().values()
    assert [source["question"] for source in bullet["sources"]] == ["dog question"]
    assert traces("quokka") == []


@pytest.mark.parametrize(
    "echo", [add("A quokka eats leaves."), update("general-00001", "Any quokka eats leaves.")]
)
def test_a_run_that_only_echoed_a_served_bullet_is_no_source(echo, visit, ace, contents, traces):
    visit("u-1", "My pet is hungry", add("A quokka eats leaves."))
    visit("u-2", "What do pets eat?", echo)
    ace("forget", "--user", "u-1")
    assert contents() == traces("quokka") == []


def test_a_later_bullet_in_an_erased_ones_words_is_named(visit, ace):
    visit("u-1", "My pet is hungry", add("A quokka eats leaves."))
    visit("u-2", "What do pets eat?", add("Any quokka eats leaves."), add("A dog eats meat."))
    assert "read them: general-00002\n" in ace("forget", "--user", "u-1").out


def test_a_rewrite_and_a_removal_are_undone(visit, ace, contents, traces):
    visit("u-2", "pets", add("Pets need water."), add("Tax is due in May."))
    changes = update("general-00001", "Pets like my quokka need water."), remove("general-00002")
    visit("u-1", "pets tax", *changes)
    ace("playbook", "rollback", 1)
    ace("playbook", "rollback", 2)
    assert ace("forget", "--user", "u-1", "--json").json[0]["reverted"]
    assert contents()[0] == "Pets need water."
    assert traces("quokka") == []


def test_a_text_that_was_rewritten_since_goes_from_history_only(visit, ace, contents, traces):
    visit("u-1", "pets", add("My quokka needs water."))
    ace("playbook", "edit", "general-00001", "Pets need water.")
    ace("forget", "--user", "u-1")
    assert contents() == ["Pets need water."]
    assert traces("quokka") == []


def test_a_bullet_merged_into_an_erased_one_comes_back(visit, model, ace, contents, traces):
    visit("u-1", "one", add("Pets like my quokka need water daily."))
    visit("u-2", "two", add("Pets need water daily."))
    merge = remove("general-00002", merged_into="general-00001")
    model.next("curator", delta(update("general-00001", "A quokka needs water daily."), merge))
    ace("playbook", "refine")
    assert contents() == ["A quokka needs water daily."]
    ace("forget", "--user", "u-1")
    assert contents() == ["Pets need water daily."]
    assert traces("quokka") == []


def test_a_session_goes_with_its_pending_and_held_work(host, model, ace, traces):
    model.always["reflector"] = lambda c: reflection(f"Remember {c.question}.")
    shop = host(playbook="shop", review=True)
    shop.run("my quokka", user="one@example.com", session="s-1")
    shop.drain()
    shop.run("that quokka again", user="one@example.com", session="s-1")
    shop.run("my wombat", user="one@example.com", session="s-2")
    assert traces("example.com") == []
    ace("forget", "--session", "s-1")
    assert traces("quokka") == []
    assert traces("wombat")
    ace("forget", "--user", "one@example.com")
    assert traces("wombat") == []


def test_a_users_own_playbook_and_others_reflections_keep_no_trace(host, model, ace, traces):
    model.next("reflector", reflection("Leaves are food."))
    own = host(playbook="own", per_user=True)
    own.run("Food?", user="quokka-keeper")
    own.drain()
    shared = host()
    model.next("reflector", reflection("A quokka eats leaves."))
    shared.run("Food?", user="quokka-keeper")
    shared.drain()
    model.next("reflector", reflection(error="It ignored what a quokka eats."))
    shared.run("Food?", user="u-2")
    shared.drain()
    ace("forget", "--user", "quokka-keeper")
    assert traces("quokka") == []


def test_learning_that_is_under_way_commits_nothing(host, model, ace, traces):
    def slow_curator(_):
        assert run(BIN / "ace", "forget", "--user", "u-1").returncode == 0
        return delta(add("A quokka eats leaves."))

    model.next("curator", slow_curator)
    shop = host()
    shop.run("my quokka", user="u-1")
    shop.drain()
    assert traces("quokka") == []


@pytest.mark.parametrize("seed", range(3))
def test_history_stays_whole_after_any_mix_of_changes(seed, visit, ace, stored, traces):
    chance = random.Random(seed)
    for step in range(14):
        user, ids = chance.choice(["quokka", "dog"]), list(stored())
        target, text = chance.choice(ids or ["none"]), f"Lesson {step} of the {user}."
        operation = chance.choice([add(text), add(text), update(target, text), remove(target)])
        visit(user, f"{user} lesson {step}", operation, tags={target: "helpful"})
        if chance.random() < 0.2:
            ace("playbook", "rollback", chance.randrange(2))
    ace("forget", "--user", "quokka")
    assert traces("quokka") == []
    status, after = ace("playbook", "status", "--json").json, stored()
    assert status["bullets"] == len(after)
    rebuilt = ace("playbook", "diff", 0, "--json").json
    assert {c["after"]["id"] for c in rebuilt if c["after"]["status"] == "active"} == set(after)
    assert all(change["before"] is None for change in rebuilt)
    for version in range(status["version"]):
        assert ace("playbook", "diff", 0, version).code == 0


@pytest.mark.parametrize("flags", [[], ["--user", ""], ["--user", "u-1", "--session", ""]])
def test_forget_needs_a_name(flags, ace):
    assert "session" in ace("forget", *flags).error
