"""A coding agent's session, as its hooks see it."""

import json
import re
import uuid

from filelock import FileLock

from tests.support.processes import BIN, run, wait_until


class CodingSession:
    """Writes a transcript in Claude Code's form, and fires events."""

    def __init__(self, folder, host="claude", agent_id=None):
        self._marks = {"isSidechain": True, "agentId": agent_id} if agent_id else {}
        self.folder, self.host, self.id = folder, host, str(uuid.uuid4())
        self.transcript = folder.parent / f"{self.id}.jsonl"

    def reply_to(self, event, **fields):
        fields = {
            "hook_event_name": event,
            "session_id": self.id,
            "transcript_path": str(self.transcript),
            "cwd": str(self.folder),
            **fields,
        }
        result = run(BIN / "ace-hook", self.host, input=json.dumps(fields), cwd=self.folder)
        assert (result.returncode, result.stderr) == (0, "")
        return json.loads(result.stdout or "{}")

    def fire(self, event, **fields):
        """Returns the context that the hook gives the agent."""
        if not (reply := self.reply_to(event, **fields).get("hookSpecificOutput")):
            return ""
        assert reply["hookEventName"] == event
        assert len(reply["additionalContext"]) < 9_500
        return reply["additionalContext"]

    def start(self, source="startup"):
        return bullets_in(self.fire("SessionStart", source=source))

    def prompt(self, text):
        self.row("user", text)
        return bullets_in(self.fire("UserPromptSubmit", prompt=text))

    def end(self, reason="prompt_input_exit"):
        assert self.fire("SessionEnd", reason=reason) == ""

    def says(self, text):
        self.row("assistant", [{"type": "text", "text": text}])

    def runs(self, command, output="ok", *, fails=False):
        self.uses("Bash", {"command": command}, output, fails=fails)

    def uses(self, tool, arguments, output="ok", *, fails=False):
        call = f"toolu_{uuid.uuid4().hex}"
        use = {"type": "tool_use", "id": call, "name": tool, "input": arguments}
        self.row("assistant", [use])
        result = {"type": "tool_result", "tool_use_id": call, "content": output, "is_error": fails}
        self.row("user", [result])

    def stumbles(self, tool="make"):
        self.row("user", f"Build it with {tool}")
        self.runs(f"{tool} all", "Exit code 2\nno rule for all", fails=True)
        self.runs(f"{tool} build")
        self.says("It builds.")

    def row(self, kind, content):
        row = {"type": kind, "uuid": str(uuid.uuid4()), "sessionId": self.id, **self._marks}
        row |= {"cwd": str(self.folder), "message": {"role": kind, "content": content}}
        with self.transcript.open("a") as file:
            file.write(json.dumps(row) + "\n")


def git(folder, *arguments):
    identity = ("-c", "user.name=test", "-c", "user.email=test@example.com")
    assert run("git", *identity, *arguments, cwd=folder).returncode == 0


def bullets_in(context):
    """As {id: first line}."""
    return dict(re.findall(r"^\[([\w/-]+)\] (.*)$", context, re.MULTILINE))


def wait_for_worker(home, host="claude"):
    """Until the spool is empty and the worker that emptied it has gone."""
    wait_until(lambda: not list(home.glob("hooks/spool/*.json")))
    with FileLock(home / "hooks" / f"{host}.running", timeout=120):
        pass
