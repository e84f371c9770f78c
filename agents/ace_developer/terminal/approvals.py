"""Showing the user what the agent is about to do, asking, and remembering an "always"."""

import json
from typing import Any

from google.genai import types

from ace_agent import AceError
from ace_agent.base.text import clip, fenced
from ace_developer.permissions import Permissions
from ace_developer.session_events import describe_call
from ace_developer.terminal.screen import Screen, escaped
from ace_developer.tools.edits import Edit
from ace_developer.tools.files import EDITS, FileTools


class Approvals:
    def __init__(self, screen: Screen, permissions: Permissions, files: FileTools) -> None:
        self._screen, self._permissions, self._files = screen, permissions, files
        self._approved: set[Edit] = set()  # their diffs have been shown
        files.before_edit = self._show_edit

    def ask(self, questions: list[types.FunctionCall]) -> list[types.Part]:
        """Answers ADK's requests for confirmation. No call runs until all have an answer."""
        calls = [(asked.args or {})["originalFunctionCall"] for asked in questions]
        actions = [(call["name"], call.get("args") or {}) for call in calls]
        try:
            return [
                types.Part(
                    function_response=types.FunctionResponse(
                        id=asked.id, name=asked.name, response=self._answer(*action)
                    )
                )
                for asked, action in zip(questions, actions, strict=True)
            ]
        except KeyboardInterrupt:
            for action in actions:
                self._screen.note(f"Not done: {escaped(clip(_describe(*action), 120))}", "yellow")
            raise

    def forget(self) -> None:
        """Ends a request, in which an approved edit may not have been made."""
        self._approved.clear()

    def command(self, argument: str) -> None:
        """Carries out `/allowed`."""
        always = self._permissions.always
        numbered = {str(number): grant for number, grant in enumerate(always.grants(), 1)}
        match argument.lower().split():
            case []:
                pass
            case ["revoke", "all"]:
                always.revoke(list(numbered.values()))
            case ["revoke", *numbers] if numbers and set(numbers) <= numbered.keys():
                always.revoke([numbered[number] for number in numbers])
            case _:
                raise AceError("Usage: /allowed, or /allowed revoke with a listed number or all.")
        if rows := [
            f"{number}. {escaped(str(grant))}" for number, grant in enumerate(always.grants(), 1)
        ]:
            listing = fenced("\n".join(rows), "")
            self._screen.answer(f"Always allowed in this project:\n\n{listing}")
        else:
            self._screen.answer("Nothing is always allowed in this project.")

    def _answer(self, tool: str, arguments: dict[str, Any]) -> dict[str, Any]:
        edit = self._files.planned(tool, arguments)
        is_stale = tool in EDITS and not edit  # since an earlier question; `refusal` will say so
        return {
            "confirmed": is_stale or self._is_allowed(tool, arguments, edit),
            "payload": edit.fingerprint if edit else None,
        }

    def _is_allowed(self, tool: str, arguments: dict[str, Any], edit: Edit | None) -> bool:
        grant = self._permissions.grant_for(tool, arguments)
        if grant in self._permissions.always.grants():  # since an earlier call of this reply
            return True
        # Whole: nobody can judge the half of a command, or of a diff.
        if edit:
            self._screen.diff(edit.diff(), whole=True)
        scope = "edits to files" if edit else "exactly this command"
        decision = self._screen.confirm(_describe(tool, arguments), always=scope if grant else None)
        if grant and decision == "always":
            try:
                self._permissions.always.add(grant)
            except AceError as error:
                self._screen.note(f"It is allowed only this once. {error}", "yellow")
        if edit and decision != "no":
            self._approved.add(edit)
        return decision != "no"

    def _show_edit(self, edit: Edit) -> None:
        if edit in self._approved:
            self._approved.remove(edit)
        else:
            self._screen.diff(edit.diff(), whole=False)


def _describe(tool: str, arguments: dict[str, Any]) -> str:
    action = describe_call(tool, arguments)
    if rest := {k: v for k, v in arguments.items() if k in ("folder", "headers", "body") and v}:
        action += f"  {json.dumps(rest, ensure_ascii=False)}"
    return action
