"""`ace dev` at a terminal, and with its input piped."""

import os
import pty
import re
import select
import threading
from contextlib import suppress

import pytest

from tests.support.developer import is_running, python, results, tool
from tests.support.forks import ForkedAce
from tests.support.model_server import lesson
from tests.support.processes import BIN, run, wait_until
from tests.test_developer_skills import write_skill


class Terminal:
    def __init__(self):
        self._ours, self._theirs = pty.openpty()
        env = os.environ | {"TERM": "xterm", "COLUMNS": "200", "PROMPT_TOOLKIT_NO_CPR": "1"}
        self.process = ForkedAce("dev", env=env, terminal=os.ttyname(self._theirs))
        self._unread = ""

    def close(self):
        self.process.kill()
        self.process.wait()
        os.close(self._ours)
        os.close(self._theirs)

    def type(self, keys):
        os.write(self._ours, keys.encode())

    def expect(self, text):
        """Returns what came before it."""

        def has_come():
            with suppress(OSError):
                while select.select([self._ours], [], [], 0)[0]:
                    self._unread += os.read(self._ours, 65_536).decode(errors="replace")
            self._unread = re.sub(r"\x1b\[[0-9;?]*[A-Za-z]", "", self._unread)
            return text in self._unread

        wait_until(has_come, 60)
        before, _, self._unread = self._unread.partition(text)
        return before

    def say(self, message):
        self.expect(">")
        self.type(message + "\r")

    def answer(self, key):
        """Returns what came before the question."""
        before = self.expect("Allow?")
        self.type(key + "\r")
        self.expect(f"] {key}\r")
        return before


@pytest.fixture
def terminal(workspace, model):
    opened = Terminal()
    yield opened
    opened.close()


def test_it_asks_and_ctrl_c_stops_only_the_step(terminal, model, workspace):
    slow = "import os, time; open('pid', 'w').write(str(os.getpid())); time.sleep(600)"
    model.next("other", python("open('refused', 'w')"), python(slow), "Still \x1b]0;here.")
    terminal.say("Work")
    assert "open(" in terminal.expect("Allow? [y/N/a]")
    terminal.type("\r")
    terminal.expect("rejected")
    terminal.expect("Allow? [y/N/a]")
    terminal.type("y\r")
    terminal.expect("Running run_command")
    pid = wait_until(lambda: (workspace / "pid").exists() and (workspace / "pid").read_text())
    terminal.type("\x03")
    terminal.expect("Stopped.")
    wait_until(lambda: not is_running(pid), 10)
    assert not (workspace / "refused").exists()

    terminal.say("\x1b[A again")  # the up arrow brings back the last message
    terminal.expect("Still \\x1b]0;here.")
    assert model.calls_to("other")[-1].body["messages"][-1]["content"] == "Work again"
    assert "may have run" in results(model)[-1]["error"]
    terminal.say("/quit")
    assert terminal.process.wait(60) == 0


def test_a_reply_shows_as_it_is_written_and_is_left_on_the_screen_once(terminal, model):
    may_end = threading.Event()

    def end_late(events, _):
        yield from events[:-6]
        may_end.wait(60)
        yield from events[-6:]

    model.edit_stream = end_late
    model.next("other", "First the **start**, and then the end.")
    terminal.say("Work")
    assert "the end" not in terminal.expect("First the **start**")
    may_end.set()
    terminal.expect("First the start, and then the end.")
    terminal.say("/quit")
    assert "First" not in terminal.expect("/quit")


def test_a_skill_still_binds_after_continue(workspace, model, tmp_path):
    write_skill(tmp_path / ".agents" / "skills", "audit", extra="allowed-tools: Glob")
    model.next("other", tool("list_folder"), tool("create_file", path="made", content=""))
    run(BIN / "ace", "dev", "--max-steps", 1, input="/audit this\ncontinue\n")
    assert len(model.calls_to("other")) == 2
    assert not (workspace / "made").exists()


def test_commands(workspace, model, tmp_path):
    def add_a_skill(_):
        write_skill(tmp_path / ".agents" / "skills", "late")
        return "First answer."

    model.next("other", add_a_skill, "Second answer.", "Third answer.")
    script = """/help
        /good
        Which form?
        /correct R-17
        /pbs
        /pbc
        /skills
        /skills reload
        /logs
        Remember me?
        /logs off
        /clear
        Who am I?
        /nonsense
        /exit
        Never read
    """
    result = run(BIN / "ace", "dev", input=script)
    assert result.returncode == 0
    for shown in ("/skills reload", "/playbook-search", "0 skills", "`/late`", "stays as it is"):
        assert shown in result.stdout
    assert lesson("Which form?", "R-17") in result.stdout
    assert result.stderr.count("Error: ") == 2
    assert "says: Second answer." in result.stderr
    assert "says: Third" not in result.stderr
    _, second, third = model.calls_to("other")
    assert "First answer." in second.prompt
    assert third.prompt == "Who am I?"


def test_formatting_drops_no_text(terminal, model):
    kept = ["Use List<String> in __init__.py", "<div>a block</div>", "[1]: notes.txt"]
    model.next("other", "\n\n".join([*kept, "**The** end."]))
    terminal.say("Work")
    formatted = terminal.expect("The end.").rpartition("**The** end.")[2]  # after the draft
    assert [text for text in kept if text not in formatted] == []
