"""Moving a playbook from staging to production."""

import json
import random

import pytest

from tests.support.chat import Chat

STAGING = ("--playbook", "staging")


@pytest.fixture
def playbook(ace):
    def run(*arguments):
        result = ace("playbook", *arguments)
        assert result.code == 0, result.err
        return result

    return run


@pytest.fixture
def promote(playbook, tmp_path):
    def move(*flags, file_format="json"):
        playbook("export", *STAGING, "--format", file_format, "--output", tmp_path / "release")
        return playbook("import", tmp_path / "release", "--replace", *flags)

    return move


@pytest.fixture
def drifted(playbook, promote):
    """Staging has edited one bullet and removed another since production got them."""
    for text in ("Fees are $5.", "Use form R-17.", "Be brief."):
        playbook("add", text, *STAGING)
    promote()
    playbook("edit", "general-00001", "Fees are $7.", *STAGING)
    playbook("remove", "general-00002", *STAGING)
    playbook("add", "Learned live.", "--section", "live")


@pytest.mark.parametrize("file_format", ["json", "jsonl", "text", "markdown"])
def test_production_matches_staging_by_one_commit(
    drifted, playbook, promote, contents, file_format
):
    before = contents()
    assert "Now version 3." in promote(file_format=file_format).err
    assert sorted(contents()) == ["Be brief.", "Fees are $7."]
    assert "added 0, rewritten 0, removed 0, marked 0" in promote(file_format=file_format).out
    playbook("rollback", 2)
    assert contents() == before


def test_a_dry_run_shows_the_diff_and_writes_nothing(database, drifted, playbook, promote):
    before = playbook("export").out
    assert promote("--dry-run").out.splitlines() == [
        "- [general-00001] Fees are $5.",
        "+ [general-00001] Fees are $7.",
        "- [general-00002] Use form R-17.",
        "  (removed by a person)",
        "- [live-00004] Learned live.",
        "  (not in the imported file)",
        "A dry run of ACE JSON: added 0, rewritten 1, removed 2, marked 0.",
    ]
    changes = promote("--dry-run", "--json").json["changes"]
    assert [change["kind"] for change in changes] == ["update", "remove", "remove"]
    assert playbook("export").out == before


def test_a_dry_run_creates_no_playbook_and_saves_no_task(database, playbook, tmp_path):
    playbook("add", "One.", *STAGING)
    playbook("task", "--instruction", "Route it.", *STAGING)
    playbook("export", *STAGING, "--output", tmp_path / "release")
    assert "+ [general-00001] One." in playbook("import", tmp_path / "release", "--dry-run").out
    assert [found["name"] for found in playbook("list", "--json").json] == ["staging"]


def test_votes_stay_with_their_text(load, playbook, stored, tmp_path):
    load({"content": "Kept.", "helpful": 9, "evidence": "verified"}, {"content": "A", "helpful": 9})
    (tmp_path / "new").write_text("[b-1] helpful=1 harmful=2 :: Other.\n[b-2] B\n[b-9] Kept.\n")
    playbook("import", tmp_path / "new", "--replace")
    assert {b["content"]: (b["helpful"], b["evidence"]) for b in stored().values()} == {
        "Kept.": (9, "verified"),
        "B": (0, "self-judged"),
        "Other.": (1, "self-judged"),
    }
    assert (stored()["b-1"]["content"], stored()["b-2"]["content"]) == ("Kept.", "B")


def test_only_a_format_with_pins_unpins(playbook, promote, stored):
    playbook("add", "One.", *STAGING)
    playbook("add", "One.", "--pin")
    promote(file_format="markdown")
    assert stored()["general-00001"]["pinned"]
    promote()
    assert not stored()["general-00001"]["pinned"]


def test_a_replacement_is_undone_and_its_leavers_can_be_imported(
    drifted, playbook, promote, contents, tmp_path
):
    before = contents()
    promote()
    playbook("undo")
    assert contents() == before
    promote()
    (tmp_path / "more.md").write_text("- Learned live.\n- Use form R-17.\n")
    assert "Left out 1 bullet" in playbook("import", tmp_path / "more.md").err
    assert contents() == ["Fees are $7.", "Be brief.", "Learned live."]


def test_another_task_is_named_and_not_taken(playbook, promote):
    playbook("add", "One.", *STAGING)
    playbook("task", "--instruction", "Theirs.", *STAGING)
    playbook("task", "--instruction", "Ours.")
    assert "another task" in promote().err
    assert playbook("task", "--json").json["instruction"] == "Ours."


def test_any_file_is_matched_whatever_came_before(playbook, stored, tmp_path):
    rng, path = random.Random(1), tmp_path / "file.jsonl"
    for _ in range(25):
        entries = [
            {
                "id": f"b-{number}",
                "content": rng.choice([text, text.upper()]),
                "section": rng.choice("xy"),
                "pinned": rng.random() < 0.3,
                "status": rng.choice(["active", "active", "active", "removed"]),
            }
            for number, text in zip(rng.sample(range(8), 5), rng.sample("abcdefgh", 5), strict=True)
        ]
        path.write_text("\n".join(map(json.dumps, entries)))
        version = playbook("import", path, "--replace", "--json").json["version"]
        served, wanted = (
            sorted((b["content"], b["section"], b["pinned"]) for b in group)
            for group in (stored().values(), [e for e in entries if e["status"] == "active"])
        )
        assert served == wanted
        assert playbook("import", path, "--replace", "--json").json["version"] == version


def test_a_past_version_is_exported_as_it_was(playbook, ace):
    playbook("task", "--instruction", "Route it.")
    playbook("add", "Fees are $5.")
    then = playbook("export").json
    playbook("edit", "general-00001", "Fees are $7.")
    playbook("add", "Later.")
    assert playbook("export", "--version", 1).json == then | {"next_id": 2}
    assert playbook("export", "--version", 0).json["bullets"] == {}
    for missing in (4, -1):
        assert "the latest is 3" in ace("playbook", "export", "--version", missing).error


def test_no_past_version_holds_what_was_forgotten(start, ace, playbook):
    Chat(start(), user="leaver").say("Which secret form?", ground_truth="R-17")
    assert "secret form" in playbook("export", "--version", 1).out
    assert ace("forget", "--user", "leaver").code == 0
    assert "secret form" not in playbook("export", "--version", 1).out


def test_a_pin_does_not_pass_to_another_text_with_the_same_id(playbook, promote, stored):
    playbook("add", "Parcels go by rail.", *STAGING)
    playbook("add", "Never quote a fee.", "--pin")
    promote(file_format="text")
    assert [(b["content"], b["pinned"]) for b in stored().values()] == [
        ("Parcels go by rail.", False)
    ]


def test_an_empty_export_replaces_nothing(playbook, ace, contents, tmp_path):
    playbook("add", "One.")
    playbook("export", "--playbook", "stagign", "--output", tmp_path / "empty")
    assert "no active bullet" in ace("playbook", "import", tmp_path / "empty", "--replace").error
    assert contents() == ["One."]


def test_a_dry_run_says_that_a_pin_would_go(ace, load, tmp_path):
    load("One.")
    ace("playbook", "export", "--output", file := tmp_path / "release.json")
    assert "(gains a pin)" in ace("playbook", "pin", "b-1").out
    assert "(loses its pin)" in ace("playbook", "import", file, "--replace", "--dry-run").out
