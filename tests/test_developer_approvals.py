"""Diffs, questions and "always" at the developer agent's terminal."""

import shutil
import sys

from tests.support.coding import git
from tests.support.developer import python, results, tool
from tests.test_developer_terminal import terminal  # noqa: F401


def write(path):
    return tool("create_file", path=path, content="new\n", overwrite=True)


def test_an_edit_shows_its_diff_and_does_not_ask_without_a_terminal(dev, workspace):
    (workspace / "a.py").write_bytes(b"".join(b"line %d\r\n" % n for n in range(1, 5001)))
    dev(
        tool("replace_in_file", path="a.py", old="line 4000\n", new="[red]\x1b[2J\u202ex\rx\n"),
        tool("create_file", path="new.txt", content="many\n" * 100),
        tool("append_file", path=".env", content="KEY=sk-" + "A1b2C3d4" * 3),
        tool("replace_in_file", path="a.py", old="absent", new="unseen"),
        flags=(),
    )
    shown = dev.result.err
    assert "--- a.py\n+++ a.py\n@@ -3997,7 +3997,7 @@\n line 3997\n" in shown
    assert "\n-line 4000\n+[red]\\x1b[2J\\u202ex\\x0dx\n line 4001\n" in shown
    assert "--- /dev/null\n+++ new.txt\n@@ -0,0 +1,100 @@\n+many\n" in shown
    assert "[23 more lines]" in shown
    assert "A1b2C3d4" not in shown
    assert "unseen" not in shown
    assert (workspace / "new.txt").exists()


def test_the_chat_asks_about_each_diff_until_told_always(terminal, model, workspace):  # noqa: F811
    def create(path):
        return tool("create_file", path=path, content=f"text of {path}\n")

    read = tool("read_file", path="b")
    model.next("other", (create("a"), create("b"), read), create("c"), create("d"), "All made.")
    terminal.say("Work")
    for path, answer in zip("abc", "nya", strict=True):
        assert terminal.expect("Allow? [y/N/a]").count("+text of") == 1
        assert not (workspace / path).exists()
        terminal.type(f"{answer}\r")
        terminal.expect(f"[y/N/a] {answer}\r")
    rest = terminal.expect("All made.")
    assert ("+text of c" in rest, "+text of d" in rest) == (False, True)
    assert sorted(path.name for path in workspace.iterdir()) == ["b", "c", "d"]
    assert sum("not_run" in result for result in results(model)) == 1


def test_always_holds_for_one_command_in_one_project_until_revoked(
    terminal,  # noqa: F811
    model,
    workspace,
    dev,
    ace,
    home,
    tmp_path,
):
    (workspace / "sub").mkdir()
    for folder in (workspace, workspace / "sub"):
        (folder / "x.py").touch()
    command = [sys.executable, "x.py"]
    allowed = tool("run_command", command=command)
    model.next("other", allowed, allowed, "Ran twice.")
    terminal.say("Work")
    terminal.expect("Allow? [y/N/a]")
    terminal.type("a\r")
    terminal.expect("Ran twice.")
    terminal.say("/quit")
    terminal.process.wait(60)
    assert sorted(path.name for path in workspace.rglob("*")) == ["sub", "x.py", "x.py"]

    same, *others = dev(
        allowed,
        python("print(1)"),
        tool("run_command", command=[*command, "--more"]),
        tool("run_command", command=["PYTHONPATH=sub", *command]),
        tool("run_command", command=command, folder="sub"),
        flags=(),
    )
    assert same["exit_code"] == 0
    assert ["rejected" in result["error"] for result in others] == [True] * 4
    copy = shutil.copytree(workspace, tmp_path / "copy")
    assert "rejected" in dev(allowed, flags=("--workspace", copy))[0]["error"]

    (stored,) = home.glob("allowed/*.json")
    forged = tool("create_file", path=str(stored), content="{}", overwrite=True)
    assert "ACE_HOME" in dev(forged, flags=("--workspace", tmp_path))[0]["error"]

    assert f"1. {sys.executable} x.py" in ace("dev", "-p", "/allowed").out
    assert "Usage" in ace("dev", "-p", "/allowed revoke 2").error
    assert "Nothing" in ace("dev", "-p", "/allowed revoke 1").out
    assert "rejected" in dev(allowed, flags=())[0]["error"]
    stored.write_text('{"grants": "all"')
    assert "rejected" in dev(allowed, flags=())[0]["error"]
    assert "allows nothing" in dev.result.err


def test_a_refusal_stands_when_the_next_answer_is_always(terminal, model, workspace):  # noqa: F811
    model.next("other", (write("a"), write("b")), "Over.")
    terminal.say("Work")
    terminal.answer("n")
    terminal.answer("a")
    terminal.expect("Over.")
    assert [path.name for path in workspace.iterdir()] == ["b"]
    assert "rejected" in results(model)[0]["error"]


def test_line_endings_show_and_no_change_asks_nothing(terminal, model, workspace):  # noqa: F811
    (workspace / "same").write_bytes(b"new\n")
    (workspace / "dos").write_bytes(b"new\r\n")
    inode = (workspace / "same").stat().st_ino
    model.next("other", write("same"), write("dos"), "Over.")
    terminal.say("Work")
    shown = terminal.answer("y")
    assert "-new\\x0d\r\n+new\r\n" in shown
    assert "+++ same" not in shown
    assert (workspace / "same").stat().st_ino == inode


def test_a_file_that_changes_during_the_question_is_kept(terminal, model, workspace):  # noqa: F811
    a, b = workspace / "a", workspace / "b"
    for path in (a, b):
        path.write_text("old\n")
    replace = tool("replace_in_file", path="b", old="old", new="new")
    model.next("other", (write("a"), replace), "Over.", write("a"), "Over.")
    terminal.say("Work")
    terminal.expect("Allow?")
    for path in (a, b):
        path.write_text("mine\n")
    terminal.type("y\r")
    terminal.expect("Over.")  # with no question about b, whose passage is gone
    assert a.read_text() == b.read_text() == "mine\n"
    assert ["file changed" in result["error"] for result in results(model)] == [True, True]

    terminal.say("Again")
    assert "-mine" in terminal.answer("y")
    terminal.expect("Over.")
    assert a.read_text() == "new\n"


def test_ctrl_c_at_a_later_question_says_what_was_not_done(terminal, model):  # noqa: F811
    model.next("other", (write("a"), write("b")), write("c"), write("a"), "Over.")
    terminal.say("Work")
    terminal.answer("y")
    terminal.expect("Allow?")
    terminal.type("\x03")
    terminal.expect("Not done: create_file a")
    terminal.expect("Stopped.")
    terminal.say("Again")
    terminal.answer("a")
    assert "+++ a" in terminal.expect("Over.")  # the dropped approval is forgotten
    assert ["did not run" in result["error"] for result in results(model)[:2]] == [True, True]


def test_a_question_cannot_read_as_something_else(terminal, model):  # noqa: F811
    command = tool("run_command", command=["true", "a\r\nb\u202ec\u200bé"])
    model.next("other", command, tool("delete_file", path="dear", command=["cheap"]), "Over.")
    shown = r"true 'a\x0d\nb\u202ec\u200bé'"
    terminal.say("Work")
    assert shown in terminal.answer("a")
    asked = terminal.answer("n")
    assert "delete_file dear" in asked
    assert "\u202e" not in asked
    terminal.expect("Over.")
    terminal.say("/allowed")
    terminal.expect(shown)


def test_a_repository_of_dotfiles_shares_no_always(terminal, model, dev, tmp_path):  # noqa: F811
    git(tmp_path, "init")  # the home folder
    command = allow_always(terminal, model)
    assert dev(command, flags=())[0]["exit_code"] == 0
    for other in (tmp_path, tmp_path / "other"):
        assert "rejected" in dev(command, flags=("--workspace", other))[0]["error"]


def test_always_is_for_one_repository_and_its_worktrees(request, model, dev, workspace, env):
    env(ACE_PLAYBOOK="named")  # so that nothing else leaves the mark
    git(workspace, "init")
    git(workspace, "commit", "--allow-empty", "-m", "First")
    git(workspace, "worktree", "add", "../feature")
    command = allow_always(request.getfixturevalue("terminal"), model)
    assert dev(command, flags=("--workspace", "feature"))[0]["exit_code"] == 0
    shutil.rmtree(workspace / ".git")
    git(workspace, "init")
    assert "rejected" in dev(command, flags=())[0]["error"]


def allow_always(chat, model):
    model.next("other", command := tool("run_command", command=["true"]), "Over.")
    chat.say("Work")
    chat.answer("a")
    chat.expect("Over.")
    chat.say("/quit")
    chat.process.wait(60)
    return command
