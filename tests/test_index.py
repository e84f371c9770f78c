"""The index and its vectors: built aside, updated in place, shared, and mended when damaged."""

import os
import random
import shutil
import sqlite3
import threading
import tracemalloc
from contextlib import closing

import numpy as np
import psutil
import pytest

from ace_agent.selection import index_keeper, matrix
from ace_agent.selection.index import Index
from ace_agent.store.playbooks import StoredPlaybook
from tests.support.chat import Chat
from tests.support.model_server import bag_of_words, reflection
from tests.support.processes import wait_until
from tests.test_selection import filler

DOG = "Walk the dog daily."


def texts(selection):
    return [bullet.content for bullet in selection.bullets]


@pytest.fixture
def written(monkeypatch):
    """The texts that have gone into an index file."""
    found, take = [], Index.take

    def noting(self, mark, page):
        found.extend(bullet.content for _, bullet in page.bullets if self.path)
        return take(self, mark, page)

    monkeypatch.setattr(Index, "take", noting)
    return found


def test_a_new_instance_answers_while_its_index_is_built(load, new_ace, home, monkeypatch, written):
    load(DOG, {"content": "Be brief.", "pinned": True}, *filler(1_200))
    shutil.rmtree(home / "index")
    written.clear()
    may_build, catch_up = threading.Event(), index_keeper.IndexKeeper._catch_up
    monkeypatch.setattr(
        index_keeper.IndexKeeper, "_catch_up", lambda *a: may_build.wait(60) and catch_up(*a)
    )
    try:
        assert texts(new_ace().select("Must dogs be walked?"))[:2] == ["Be brief.", DOG]
        assert written == []
    finally:
        may_build.set()
    wait_until(lambda: len(written) == 1_202)


def test_forgetting_updates_the_index_in_place(load, new_ace, model, ace, home, written):
    load(DOG, *filler(600))
    shop = new_ace()
    model.next("reflector", reflection("A quokka eats leaves."))
    shop.record(shop.select("Food?", user_id="u-1").id, answer="Leaves.")
    shop.drain()
    assert texts(shop.select("quokka")) == ["A quokka eats leaves."]
    written.clear()
    assert ace("forget", "--user", "u-1").code == 0
    assert not any(b"quokka" in path.read_bytes() for path in (home / "index").iterdir())
    assert texts(shop.select("quokka dog")) == [DOG]
    assert written == []


def test_a_second_replica_embeds_no_bullet_again(load, new_ace, model, env, tmp_path, database):
    load(DOG, *filler(40))
    url = os.environ.get("ACE_DATABASE_URL") or database.url
    env(ACE_EMBEDDINGS="openai/scripted", ACE_TOKEN_BUDGET=100, ACE_DATABASE_URL=url)
    for replica in ("first", "second"):
        env(ACE_HOME=tmp_path / replica)
        assert texts(new_ace().select("A hound?")) == [DOG]
    assert model.embedded.count(DOG) == 1


@pytest.mark.parametrize("seed", range(3))
def test_a_bad_byte_in_the_index_never_fails_a_question(seed, load, new_ace, env, home):
    load(DOG, *filler(60))
    env(ACE_TOKEN_BUDGET=100)
    chance = random.Random(seed)
    for attempt in range(8):
        (path,) = (home / "index").glob("*.db")
        data = bytearray(path.read_bytes())
        places = [0, 100, data.find(DOG.encode()), 4096 * chance.randrange(len(data) // 4096)]
        data[places[attempt % 4]] ^= 1 + chance.randrange(255)
        path.write_bytes(data)
        with new_ace() as shop:
            assert texts(shop.select("Dog?")) == [DOG]


def test_a_bullet_that_damage_has_moved_is_still_erased(new_ace, model, ace, home):
    model.next("reflector", reflection("A quokka eats leaves."))
    with new_ace() as shop:
        shop.record(shop.select("Food?", user_id="u-1").id, answer="Leaves.")
        shop.drain()
    with closing(sqlite3.connect(next((home / "index").glob("*.db")))) as index, index:
        index.execute("UPDATE entries SET position = 65")
    assert ace("forget", "--user", "u-1").code == 0
    assert not any(b"quokka" in path.read_bytes() for path in (home / "index").iterdir())


def test_vectors_of_another_size_under_the_same_name_replace_the_old(load, new_ace, model, env):
    load(DOG, *filler(40))
    env(ACE_EMBEDDINGS="openai/scripted", ACE_TOKEN_BUDGET=100)
    shop = new_ace()
    assert texts(shop.select("A hound?")) == [DOG]
    model.embed = lambda text: [*bag_of_words(text), 0.0]
    assert texts(shop.select("A dog?")) == [DOG]
    wait_until(lambda: texts(shop.select("My hound?")) == [DOG], 20)


def test_users_own_playbooks_leave_no_files_open(host, model, home):
    model.always["reflector"] = reflection("Be brief.")
    shop, counts = host(per_user=True), []
    for batch in range(2):
        for user in range(batch * 12, batch * 12 + 12):
            shop.run("Hello", user=f"user-{user}")
        shop.drain()
        shop.run("Hello again", user=f"user-{user}")
        assert "Be brief." in shop.root.model.prompts[-1]
        counts.append(
            [f.path for f in psutil.Process().open_files() if str(home / "index") in f.path]
        )
    assert counts == [[], []]


def test_a_small_import_reserves_little_memory(load):
    load("Warm up.")
    tracemalloc.start()
    try:
        load(DOG)
        assert tracemalloc.get_traced_memory()[1] < 20_000_000
    finally:
        tracemalloc.stop()


def test_answers_go_on_during_a_large_rollback_and_none_is_lost(
    load, start, model, ace, contents, monkeypatch, database
):
    monkeypatch.setattr("ace_agent.store.playbooks._LONG_EDIT", 2)
    load(DOG, *filler(3))
    chat, replies = Chat(start()), []
    model.next("reflector", reflection("Asked meanwhile."))
    archive = StoredPlaybook._archive_excess

    def asking_meanwhile(*arguments):
        if not replies:
            replies.append(chat.say("Dog?"))
        archive(*arguments)

    monkeypatch.setattr(StoredPlaybook, "_archive_excess", asking_meanwhile)
    assert ace("playbook", "rollback", 0).code == 0
    assert replies[0].messages == ["I do not know."]
    assert wait_until(contents) == ["Asked meanwhile."]


def test_among_many_vectors_a_shortlist_finds_what_a_scan_finds(monkeypatch):
    monkeypatch.setattr(matrix, "EXACT_UP_TO", 2_000)
    monkeypatch.setattr(matrix, "_SHORTLIST", 200)
    chance = np.random.default_rng(0)
    vectors = (chance.normal(size=(5_000, 384)) + 0.5).astype(np.float32)
    many = matrix.Matrix()
    for start in range(0, 5_000, 1_000):
        many.put({p: matrix.quantized(vectors[p]) for p in range(start, start + 1_000)})
    many.put({7: b""})
    for position in (7, *range(0, 5_000, 250)):
        query = vectors[position] + chance.normal(size=384).astype(np.float32)
        found = many.nearest(query / np.linalg.norm(query), 3).cosines
        assert (position in found) == (position != 7)
