"""`ace playbook`."""

import json
import random
import sys

import pytest

from tests.support.model_server import reflection
from tests.support.processes import ROOT, run


@pytest.fixture
def playbook(ace):
    return lambda *arguments: ace("playbook", *arguments)


def test_add_edit_pin_remove_restore(playbook, stored):
    assert (
        playbook("add", "Fees are $5.", "--section", "Fees").out == "+ [fees-00001] Fees are $5.\n"
    )
    playbook("edit", "fees-00001", "Fees are $7.")
    playbook("pin", "fees-00001")
    assert "Fees are $7.\n    Fees: feedback, 0 helpful, 0 harmful, pinned" in playbook("show").out
    playbook("remove", "fees-00001")
    assert stored() == {} and "removed by a person" in playbook("show", "--all").out
    playbook("restore", "fees-00001")
    playbook("unpin", "fees-00001")
    assert playbook("search", "fee", "--json").json == list(stored().values())
    reasons = [commit["reason"] for commit in playbook("history", "--json").json]
    assert reasons == ["unpin", "restore", "remove", "pin", "edit", "add"]
    assert playbook("diff", 1).out == "- [fees-00001] Fees are $5.\n+ [fees-00001] Fees are $7.\n"
    assert "rewritten: Fees are $7." in playbook("history", "fees-00001").out


def test_list_and_status(playbook, load):
    load("One.", {"content": "Two.", "status": "retired"})
    playbook("add", "Three.", "--playbook", "tax")
    assert playbook("list").out == "* default: 1 bullet, version 1\n  tax: 1 bullet, version 1\n"
    status = playbook("status", "--json").json
    assert (status["bullets"], status["inactive"]) == (1, {"retired": 1})
    assert "general (1)" in playbook("status").out


@pytest.mark.parametrize(
    ("arguments", "problem"),
    [
        (("add", " "), "no content"),
        (("edit", "b-1"), "Give the new text"),
        (("edit", "b-1", "two."), "b-2 already says that"),
        (("remove", "b-1", "ghost"), "unknown bullet id ghost"),
        (("why", "ghost"), "no bullet ghost"),
        (("rollback", 9), "no version 9"),
        (("diff", 1, 0), "earlier version first"),
        (("import", "no-such-file"), "no-such-file"),
        (("export", "--format", "skill"), "--output"),
        (("export", "--output", "."), "Cannot write"),
    ],
)
def test_a_mistake_changes_nothing(playbook, load, arguments, problem):
    load("One.", "Two.")
    before = playbook("export").json
    assert problem in playbook(*arguments).error
    assert playbook("export").json == before


def test_rollback_reaches_any_version_and_can_be_undone(playbook, stored):
    def state():
        skipped = ("updated_at", "revision")
        return [{k: v for k, v in b.items() if k not in skipped} for b in stored().values()]

    chance, states = random.Random(3), {0: []}
    for step in range(50):
        bullet_id, version = f"general-{chance.randint(1, 5):05d}", chance.choice(list(states))
        text = f"Text {chance.randint(1, 6)}."
        actions = [("add", text)] * 3 + [("edit", bullet_id, text), ("rollback", version)] * 2
        actions += [(verb, bullet_id) for verb in ("remove", "restore", "pin")]
        action = ("clear",) if step == 25 else chance.choice(actions)
        playbook(*action)
        if action[0] == "rollback":
            assert state() == states[version]
        states[playbook("status", "--json").json["version"]] = state()
    assert len(states) > 20


def test_why_shows_the_experiences_and_the_record(playbook, ace, model):
    ace("ask", "Which form?", "--ground-truth", "R-17")
    model.next("reflector", reflection(tags={"general-00001": "helpful"}))
    ace("ask", "Which form, again?")
    told = playbook("why", "general-00001").out
    for part in ("question: Which form?", "correct answer: R-17", "helpful +1", "Score 1"):
        assert part in told
    assert len(playbook("why", "general-00001", "--json").json["history"]) == 2


@pytest.mark.parametrize("file_format", ["json", "jsonl"])
def test_an_export_imports_whole_and_only_once(playbook, load, tmp_path, file_format):
    sources = [{"question": "Why?", "experience_id": "e-1"}]
    load({"content": "A\n語", "helpful": 3, "pinned": True, "sources": sources}, "B.", "C.")
    playbook("remove", "b-3")
    playbook("add", "C.")
    path, original = tmp_path / "export", playbook("export").json
    playbook("export", "--format", file_format, "--output", path)
    for added in (4, 0):
        assert playbook("import", path, "--playbook", "copy", "--json").json["added"] == added
        assert playbook("export", "--playbook", "copy").json == original | {"version": 1}


def test_import_folds_repeats_and_keeps_ids_apart(playbook, load, stored, tmp_path):
    load("Ours.")
    (path := tmp_path / "paper.txt").write_text(
        "## Tips\n[b-1] Theirs.\n[b-2] theirs.\n[b-3] Ours."
    )
    assert "added 1 bullet, folded 2 repeats" in playbook("import", path).out
    assert [(i, b["content"], b["helpful"]) for i, b in stored().items()] == [
        ("b-1", "Ours.", 0),
        ("tips-00004", "Theirs.", 1),
    ]
    playbook("clear")
    assert playbook("import", path, "--json").json["added"] == 2


def test_a_real_playbook_imports(playbook):
    path = ROOT.parent / "shared" / "data" / "playbooks" / "appworld.txt"
    if not path.is_file():
        pytest.skip("the sample playbooks are not beside the checkout")
    imported = playbook("import", path, "--json").json
    assert (imported["added"], imported["folded"]) == (337, 22)


def test_a_skill_is_a_folder(playbook, load, contents, tmp_path):
    load("One.")
    playbook("export", "--format", "skill", "--output", tmp_path / "tax-tips")
    assert "tax-tips" in (tmp_path / "tax-tips" / "SKILL.md").read_text()
    playbook("import", tmp_path / "tax-tips", "--playbook", "copy")
    assert contents("--playbook", "copy") == ["One."]


def test_commands_that_call_no_model_do_not_import_adk(load):
    load("One.")
    commands = [
        ["config"],
        *(["playbook", *c.split()] for c in ("search one", "add Two", "export")),
    ]
    script = f"""
import contextlib, sys
from ace_agent.cli.main import main
for command in {json.dumps(commands)}:
    with contextlib.suppress(SystemExit):
        main(command)
sys.exit("google.adk" in sys.modules)
"""
    result = run(sys.executable, "-c", script)
    assert (result.returncode, "Two" in result.stdout) == (0, True)


def test_importing_again_respects_a_removal_and_undoes_a_clear(playbook, stored, tmp_path):
    (path := tmp_path / "list.md").write_text("- One.\n- Two.\n")
    playbook("import", path)
    playbook("remove", "general-00002")
    assert "Left out 1 bullet" in playbook("import", path).err
    playbook("clear")
    playbook("import", path)
    assert list(stored()) == ["general-00001"]
