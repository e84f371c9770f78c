"""Sharing a playbook through a Markdown file. Each clone is a playbook with a file of its own."""

import json
import random
import re
import subprocess
from functools import partial

import pytest

from tests.support.chat import Chat


class Clone:
    def __init__(self, ace, folder, name):
        self.ace, self.name, self.path = ace, name, folder / f"{name}.md"

    def __call__(self, *arguments):
        result = self.ace(*arguments, "--playbook", self.name)
        assert result.code == 0, result.err
        return result

    def add(self, *texts):
        for text in texts:
            self("playbook", "add", text)

    def sync(self, *flags):
        return self("playbook", "sync", self.path, "--json", *flags).json

    def pull(self, other):
        self.path.write_bytes(other.path.read_bytes())
        return self.sync()

    def type(self, old, new):
        assert old in self.text
        self.path.write_text(self.text.replace(old, new))

    def delete_line(self, text):
        self.type(re.search(rf"- {re.escape(text)}.*\n", self.text)[0], "")

    @property
    def text(self):
        return self.path.read_text()

    @property
    def bullets(self):
        return {b["content"]: b for b in self("playbook", "show", "--json").json}

    @property
    def shared(self):
        return {text: (b["section"], b["pinned"]) for text, b in self.bullets.items()}


@pytest.fixture
def a(ace, tmp_path):
    return Clone(ace, tmp_path, "a")


@pytest.fixture
def b(ace, tmp_path):
    return Clone(ace, tmp_path, "b")


@pytest.fixture
def synced(a):
    a.add("One.", "Two.", "Three.")
    a.sync()
    return a


def git_merge(ours, base, theirs):
    """What git makes of the two files, written to ours. Returns the number of conflicts."""
    older = ours.path.with_suffix(".base")
    older.write_text(base)
    command = ["git", "merge-file", ours.path, older, theirs.path]
    return subprocess.run(command, check=False).returncode


def test_changes_flow_both_ways_in_one_commit(database, synced):
    a = synced
    a("playbook", "edit", "general-00001", "Uno.")
    a.add("Four.")
    a.type("Two.", "Dos.")
    a.delete_line("Three.")
    a.path.write_text(a.text + "\n## Billing\n* Five.\n")
    before, text = a.shared, a.text
    assert a.sync("--dry-run")["file"] == {"added": 1, "changed": 1, "removed": 0}
    assert (a.shared, a.text) == (before, text)
    done = a.sync()
    assert done["playbook"] == {"added": 1, "rewritten": 1, "removed": 1, "marked": 0}
    assert set(a.bullets) == set(re.findall(r"^[-*] (\S+)", a.text, re.MULTILINE))
    assert set(a.bullets) == {"Uno.", "Dos.", "Four.", "Five."}
    assert (a.bullets["Dos."]["id"], a.shared["Five."]) == ("general-00002", ("Billing", False))
    text = a.text
    assert (a.sync()["version"], a.text) == (done["version"], text)
    a("playbook", "undo")
    assert a.shared == before


def test_clones_that_used_the_same_ids_converge_through_git(synced, b):
    a, others = synced, [f"Other {number}." for number in range(60)]
    a.path.write_text(a.text + "".join(f"\n- {text}\n" for text in others))
    a.sync()
    a.path.unlink()
    a.sync(), b.pull(a)
    base = a.text
    a.add("From a.", "From both.")
    b.add("From both.", "From b.")
    b("playbook", "pin", b.bullets["Two."]["id"])
    a("playbook", "edit", "general-00003", "--section", "moved")
    a.sync(), b.sync()
    assert git_merge(a, base, b) == 0
    a.sync(), b.pull(a)
    assert a.shared == b.shared and a.text == b.text
    assert set(a.shared) - {"One.", "Two.", "Three.", *others} == {
        "From a.",
        "From b.",
        "From both.",
    }
    assert (a.shared["Two."], b.shared["Three."]) == (("general", True), ("moved", False))


def test_edits_to_neighbours_merge_without_a_conflict(synced, b):
    b.pull(synced)
    base, (first, second, _) = b.text, re.findall(r"^- (\S+)", b.text, re.MULTILINE)
    synced.type(first, "First."), b.type(second, "Second.")
    assert git_merge(b, base, synced) == 0


@pytest.mark.parametrize("verdict", ["approve", "reject"])
@pytest.mark.parametrize(("ours", "theirs"), [("Ours.", "Theirs."), ("Ours.", ""), ("", "Theirs.")])
def test_a_conflict_waits_for_review(synced, ours, theirs, verdict):
    a = synced
    a("playbook", "pin", "general-00001")
    a("playbook", *(("edit", "general-00001", ours) if ours else ("remove", "general-00001")))
    a.type("One.", theirs) if theirs else a.delete_line("One.")
    text, before = a.text, a.shared
    (conflict,) = a.sync()["conflicts"]
    assert (a.sync()["conflicts"], a.text, a.shared) == ([conflict], text, before)
    assert "take the file's side" in a("review", "list").out
    a("review", verdict, conflict)
    assert a.sync()["conflicts"] == []
    winner = {theirs if verdict == "approve" else ours} - {""}
    assert set(a.bullets) == {"Two.", "Three."} | winner
    assert set(re.findall(r"^- (\S+)", a.text, re.MULTILINE)) == set(a.bullets)


def test_a_conflict_that_is_settled_by_hand_leaves_review(database, synced):
    synced("playbook", "edit", "general-00001", "Ours.")
    synced.type("One.", "Theirs.")
    synced.sync()
    synced.type("Theirs.", "Ours.")
    assert synced.sync()["conflicts"] == synced("review", "list", "--json").json == []


@pytest.mark.parametrize("marker", ["<<<<<<< HEAD", "=======", ">>>>>>> theirs", "||||||| base"])
def test_merge_markers_are_refused_with_their_line(a, ace, marker):
    a.path.write_text(text := f"Lessons\n=======\n- One.\n{marker}\n- Two.\n")
    assert "line 4: this is a merge marker" in ace("playbook", "sync", a.path).error
    assert (a.text, ace("playbook", "list", "--json").json) == (text, [])


def test_another_format_is_not_overwritten(synced, ace):
    for file_format in ("json", "jsonl", "text"):
        synced("playbook", "export", "--format", file_format, "--output", synced.path)
        assert "needs a Markdown file" in ace("playbook", "sync", synced.path).error


def test_prose_order_and_line_endings_stay(a):
    typed = "# Notes\r\n\r\nRead.\r\n\r\n## general\r\n  * Zebra **z**\r\n    more\r\n  * Ant\r\n"
    a.path.write_bytes(b"\xef\xbb\xbf" + typed.encode())
    a.sync()
    assert re.sub(" <!--.*?-->", "", a.path.read_bytes().decode()) == typed
    a.add("New.")
    a.sync()
    a.type("Ant", "Ant, and")
    a.path.write_text(re.sub(r"(and <!--.*)", r"\1 so on", a.text))
    a.sync()
    assert set(a.bullets) == {"Zebra **z**\nmore", "Ant, and so on", "New."}


def test_a_lost_or_emptied_file_is_written_again(synced):
    text = synced.text
    for lose in (synced.path.unlink, lambda: synced.path.write_text("\n")):
        lose()
        assert (synced.sync()["playbook"]["removed"], synced.text) == (0, text)


def test_the_file_holds_no_votes_and_no_questions(start, ace, load, tmp_path):
    question = "Where is my parcel to 12 Elm Street?"
    load(
        {"content": f'For "{question}", answer depot', "section": "worked examples"},
        {"content": f"When asked {question} say depot.", "sources": [{"question": question}]},
        {
            "content": "For 'where is my parcel to 12 Elm street', say depot.",
            "sources": [{"question": f"Hello! {question} Thanks."}],
        },
        {"content": "Parcels wait at the depot.", "sources": [{"question": question}]},
    )
    clone = Clone(ace, tmp_path, "default")
    assert clone.sync()["private"] == 3
    text = clone.text
    assert "Elm" not in text and "Parcels wait" in text
    clone.add("Parcels wait at the depot.")
    clone.sync()
    assert clone.text == text
    Chat(start(), user="leaver").say("Which form?", ground_truth="R-17")
    assert clone.sync()["file"]["added"] == 1
    ace("forget", "--user", "leaver")
    clone.sync()
    assert clone.text == text


def test_one_clones_size_limit_removes_nothing_for_the_team(synced, b, env):
    env(ACE_MAX_BULLETS=2)
    b.pull(synced), b.sync()
    assert (len(b.bullets), b.text) == (2, synced.text)


def test_any_text_survives_the_file(a, b, tmp_path):
    texts = [
        "a <!-- ace:0123456789 pinned --> b",
        "Keep `<!-- ace:0123456789 -->` as it is.",
        "x\n<<<<<<< HEAD\n=======\n\n## h\n- y",
        "```python\nprint()\n```",
        "one\r\ntwo",
        "[ ] 日本語",
        "- dash",
    ]
    (tmp_path / "in").write_text("\n".join(json.dumps({"content": text}) for text in texts))
    a("playbook", "import", tmp_path / "in")
    a.sync(), b.pull(a)
    assert b.shared == dict.fromkeys(texts, ("general", False))
    assert a.ace("playbook", "import", a.path, "--playbook", "c").code == 0
    assert Clone(a.ace, tmp_path, "c").shared == b.shared


@pytest.mark.parametrize("seed", range(3))
def test_clones_converge_whatever_each_does(a, b, seed):
    rng, words = random.Random(seed), [f"Word{n}." for n in range(8)]

    def act(clone):
        have, text = clone.bullets, rng.choice(words)
        old = rng.choice(list(have)) if have else None
        kind = rng.choice(["add", "edit", "remove", "move", "type", "delete"]) if old else "add"
        if kind == "add":
            clone.add(text)
        elif kind == "edit" and text not in have:
            clone("playbook", "edit", have[old]["id"], text)
        elif kind == "remove":
            clone("playbook", "remove", have[old]["id"])
        elif kind == "move":
            clone("playbook", "edit", have[old]["id"], "--section", rng.choice("xyz"))
        elif f"- {old}" in clone.text:
            clone.type(old, text) if kind == "type" else clone.delete_line(old)

    def settle(clone):
        for conflict in clone.sync()["conflicts"]:
            verdict = rng.choice(["approve", "reject"])
            clone("review", verdict, conflict)
        assert clone.sync()["conflicts"] == []
        assert set(re.findall(r"^- (\S+)", clone.text, re.MULTILINE)) == set(clone.bullets)

    a.sync(), b.sync()
    for _ in range(5):
        act(a), act(a), act(b), act(b)
        settle(a)
        b.path.write_text(a.text)
        settle(b)
        a.pull(b)
        assert a.shared == b.shared and a.text == b.text


def test_a_pin_from_the_file_is_the_change_that_undo_takes_back(database, synced):
    synced.path.write_text(synced.text.replace(" -->", " pinned -->", 1))
    synced.sync()
    synced("playbook", "undo")
    assert list(synced.shared.values()) == [("general", False)] * 3


@pytest.mark.parametrize(
    ("old", "new"), [(" -->", ", pinned -->"), ("\n- ", "\n- Group\n  - x <!-- pinned -->\n  - ")]
)
def test_a_comment_that_would_become_a_lesson_is_refused(synced, ace, old, new):
    synced.type(old, new)
    assert (
        "line 5: an item takes one comment"
        in ace("playbook", "sync", synced.path, "--playbook", "a").error
    )


def test_a_moved_file_does_not_bring_an_old_text_back(synced):
    synced("playbook", "edit", "general-00001", "Uno.")
    synced.path = synced.path.rename(synced.path.with_name("moved.md"))
    assert len(synced.sync()["conflicts"]) == 1 and set(synced.bullets) == {
        "Uno.",
        "Two.",
        "Three.",
    }


@pytest.mark.parametrize("order", [1, -1], ids=["above", "below"])
def test_a_line_that_is_copied_and_typed_over_is_a_new_lesson(synced, order):
    synced("playbook", "edit", "general-00001", "Uno.")
    line = re.search(r"- One.*\n", synced.text)[0]
    synced.type(line, "".join([line.replace("One.", "Four."), line][::order]))
    assert synced.sync()["conflicts"] == []
    assert set(synced.bullets) == {"Uno.", "Two.", "Three.", "Four."}


@pytest.mark.parametrize(
    ("typed", "lesson"),
    [
        ("Run `make\n  db` first.", "Run `make\ndb` first."),
        ("Run ``make\n  db`` first.", "Run ``make\ndb`` first."),
        ("One. <!-- ask why -->", "One."),
        ("One <!-- ask\n  why --> more.", "One more."),
        ("One is\n  <!-- TODO -->\n  wrapped.", "One is\nwrapped."),
        ("One is\n  <!-- ace:0123456789 -->\n  wrapped.", "One is\nwrapped."),
        ("Write `<!-- toc -->` there.", "Write `<!-- toc -->` there."),
        ("Write\n  ```\n  <!-- toc -->\n  ```", "Write\n```\n<!-- toc -->\n```"),
    ],
)
def test_comments_stay_in_the_file_and_code_stays_in_the_lesson(a, typed, lesson):
    a.path.write_text(text := f"## general\n\n- {typed}\n")
    version, unlabelled = a.sync()["version"], partial(re.sub, r" <!-- ace:\w+ -->", "")
    assert (list(a.bullets), unlabelled(a.text)) == ([lesson], unlabelled(text))
    assert a.sync()["version"] == version and a.text.count("ace:") == 1
