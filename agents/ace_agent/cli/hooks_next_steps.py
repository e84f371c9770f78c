"""What `ace hooks install` says about the result, and about what is left for the user to do."""

import json
import os
from pathlib import Path

from ace_agent.base.paths import pointer_folder
from ace_agent.base.projects import Project
from ace_agent.cli.terminal import note, say
from ace_agent.hooks.pointer_notices import publish_command
from ace_agent.hooks.preferences import HookPreferences
from ace_agent.integrations.coding_agents.install_model import (
    describe_reading_models,
    shell_only_variables,
)
from ace_agent.integrations.coding_agents.installer import HOST_FACTS, settings_path
from ace_agent.settings import Settings, folders_playbook

_SCRUB = "CLAUDE_CODE_SUBPROCESS_ENV_SCRUB"


def say_next_steps(
    settings: Settings, preferences: HookPreferences, host: str, *, project: bool
) -> None:
    if project:
        say("The hooks name a path of this machine, so keep these changes out of version control.")
    say("\n" + "\n".join(describe_reading_models(settings, preferences, host)))
    moments = [*["after each turn"] * preferences.learns_each_turn, "before compaction"]
    moments += ["at exit"] * preferences.learn_on_exit + ["at /clear"] * preferences.learn_on_clear
    say(f"Transcripts are taken {', '.join(moments)}.")
    own = Project(settings.home, Path.cwd()).playbook
    used = folders_playbook(settings, Path.cwd(), remember=False)
    say(f"This project's playbook is {own}; `--playbook .` means it, in any `ace` command.")
    if used != own:
        say(f"If the coding agent has the same ACE_PLAYBOOK, the hooks use {used} instead.")
    if host == "codex":
        say("\nCodex skips hooks until you approve them: start it, and approve these in /hooks.")
    if preferences.pointer:
        say("\n" + (_codex_steps if host == "codex" else _claude_steps)(settings.home))
    if variables := shell_only_variables(settings, preferences):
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
        f"So that the agent can publish its task pointer, allow this folder in {config}:\n"
        "  [sandbox_workspace_write]\n"
        f"  writable_roots = {json.dumps([str(pointer_folder(home))], ensure_ascii=False)}"
    )


def _claude_steps(home: Path) -> str:
    return (
        "So that the agent can publish its task pointer unasked, allow this in /permissions:\n"
        f"  Bash({publish_command()} *)"
    )
