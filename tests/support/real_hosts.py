"""The real Claude Code and Codex, each in an empty environment and a throwaway home."""

import os
import re
import shutil
import socket
import struct
import subprocess
from pathlib import Path

from tests.support.agent_model import Tool
from tests.support.processes import BIN, run

_SET_FLAGS, _UP = 0x8914, 1  # SIOCSIFFLAGS, IFF_UP
_CODEX_CONFIG = """\
model = "scripted"
model_provider = "scripted"
model_auto_compact_token_limit = 20000
check_for_update_on_startup = false
analytics.enabled = false
feedback.enabled = false
otel = {{ exporter = "none", trace_exporter = "none", metrics_exporter = "none" }}

[model_providers.scripted]
name = "scripted"
base_url = "{url}/v1"
wire_api = "responses"
env_key = "SCRIPTED_KEY"

{allowed}
# A user's ACE_HOME is not in the temporary folder, which the sandbox leaves open.
exclude_slash_tmp = true
"""


def start_loopback():
    """It is down in a new network namespace."""
    import fcntl  # which Windows lacks

    with socket.socket() as handle:
        fcntl.ioctl(handle, _SET_FLAGS, struct.pack("16sH22x", b"lo", _UP))


class RealHost:
    """It is allowed only what the installer says to allow, and `ls`."""

    def __init__(self, programs, folder, model):
        self._program, self.model = Path(programs) / self.name, model
        self.project, self.config = folder / "my project", folder / "user" / f".{self.name}"
        for path in (self.project, self.config, folder / "scratch"):
            path.mkdir(parents=True)
        self.env = {name: value for name, value in os.environ.items() if name.startswith("ACE_")}
        self.env |= {
            "PATH": f"{programs}:{Path(shutil.which('node')).parent}:/usr/bin:/bin",
            "HOME": str(self.config.parent),
            "TMPDIR": str(folder / "scratch"),
            "NO_GCE_CHECK": "true",
        }
        self._run("git", "init", "--quiet")
        self._configure(model.url, advice=self.ace("hooks", "install", self.name).stdout)

    def _run(self, *command, fails=False):
        result = run(*command, env=self.env, cwd=self.project, stdin=subprocess.DEVNULL)
        assert result.returncode == fails, result.stdout + result.stderr
        return result

    def ace(self, *arguments, fails=False):
        return self._run(BIN / "ace", *arguments, fails=fails)

    def ask(self, prompt, *replies, resume=False):
        """Returns the text of each request that the agent sent to its model."""
        self.model.requests = []
        self.model.script.extend(replies)
        output = self._run(self._program, *self._arguments(prompt, resume))
        assert not self.model.script, output
        return self.model.requests


class Claude(RealHost):
    name, transcripts = "claude", "projects"

    def _configure(self, url, advice):
        self.env |= {"ANTHROPIC_BASE_URL": url, "ANTHROPIC_API_KEY": "scripted"}
        for feature in ("NONESSENTIAL_TRAFFIC", "OFFICIAL_MARKETPLACE_AUTOINSTALL", "AUTO_MEMORY"):
            self.env[f"CLAUDE_CODE_DISABLE_{feature}"] = "1"
        self._allowed = [
            "Bash(ls *)",
            "mcp__ace-playbook__search_lessons",
            *re.findall(r"Bash\(.*\)", advice),
        ]

    def _arguments(self, prompt, resume):
        return ["-p", prompt, *["--continue"] * resume, "--allowedTools", *self._allowed]

    @staticmethod
    def shell(command, *, fills_context=False):
        return Tool("Bash", {"command": command}, 990_000 if fills_context else 100)

    @staticmethod
    def delegate(task):
        return Tool("Agent", {"description": "Help", "prompt": task, "run_in_background": False})

    @staticmethod
    def playbook_tool(name, **arguments):
        return Tool(f"mcp__ace-playbook__{name}", arguments)


class Codex(RealHost):
    name, transcripts = "codex", "sessions"
    sandbox = "workspace-write"

    def _configure(self, url, advice):
        self.env["SCRIPTED_KEY"] = "scripted"
        allowed = re.search(r"\[sandbox_workspace_write]\n.*", advice)[0]
        installed = (file := self.config / "config.toml").read_text()
        file.write_text(_CODEX_CONFIG.format(url=url, allowed=allowed) + installed)

    def _arguments(self, prompt, resume):
        # A person approves hooks in /hooks. This home is thrown away.
        options = ["--dangerously-bypass-hook-trust", "--sandbox", self.sandbox]
        return ["exec", *options, *["resume", "--last"] * resume, prompt]

    @staticmethod
    def shell(command, *, fills_context=False):
        arguments = {"cmd": command, "yield_time_ms": 30_000}
        return Tool("exec_command", arguments, 50_000 if fills_context else 100)

    @staticmethod
    def delegate(task):
        return Tool("spawn_agent", {"message": task}, namespace="multi_agent_v1")

    @staticmethod
    def playbook_tool(name, **arguments):
        return Tool(name, arguments, namespace="mcp__ace_playbook")
