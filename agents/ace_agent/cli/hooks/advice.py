"""What a user must know once the hooks are installed."""

import json
import os
from pathlib import Path

from ace_agent.base.paths import pointer_folder, project_playbook
from ace_agent.cli.terminal import note, say
from ace_agent.hooks.pointer_notices import publish_command
from ace_agent.hooks.profile import Profile
from ace_agent.integrations.coding_agents.install import HOST_FACTS, settings_path
from ace_agent.integrations.coding_agents.install_model import describe_readers, from_this_shell
from ace_agent.settings import Settings, folders_playbook

_SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"


def advise(settings: Settings, profile: Profile, host: str, *, project: bool) -> None:
    if project:
        say("That file holds a path of this machine, so keep the change out of version control.")
    say("\n" + "\n".join(describe_readers(settings, profile, host)))
    moments = ["before compaction"]
    moments += ["at exit"] * profile.learn_on_exit + ["at /clear"] * profile.learn_on_clear
    say(f"Transcripts are taken {', '.join(moments)}.")
    own, used = project_playbook(Path.cwd()), folders_playbook(settings, Path.cwd())
    say(f"This project's playbook is {own}; `--playbook .` means it, in any `ace` command.")
    if used != own:
        say(f"Where the host has ACE_PLAYBOOK set as it is here, the hooks use {used} instead.")
    say("\n" + (_codex_steps if host == "codex" else _claude_steps)(settings.home))
    if variables := from_this_shell(settings, profile):
        note(
            f"Warning: only this shell sets {', '.join(variables)}, and {HOST_FACTS[host].title} "
            f"may be started elsewhere. Move that to {settings.home / '.env'}."
        )
    if host == "claude" and os.environ.get(_SCRUB, "0") not in ("", "0"):
        note(
            f"Warning: with {_SCRUB} set, Claude Code hides keys from hooks. "
            f"The model's key must be in {settings.home / '.env'}."
        )


def _codex_steps(home: Path) -> str:
    config = settings_path("codex", project=False).with_name("config.toml")
    return (
        "Codex skips hooks until you approve them: start it, and approve these in /hooks.\n"
        f"So that the agent can publish its task pointer, allow this folder in {config}:\n"
        "  [sandbox_workspace_write]\n"
        f"  writable_roots = {json.dumps([str(pointer_folder(home))], ensure_ascii=False)}"
    )


def _claude_steps(home: Path) -> str:
    return (
        "So that the agent can publish its task pointer unasked, allow this in /permissions:\n"
        f"  Bash({publish_command()} *)"
    )
