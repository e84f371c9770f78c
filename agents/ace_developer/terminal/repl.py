"""The prompt, and its commands."""

import asyncio
import logging
from collections.abc import Container, Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Protocol

from google.adk.apps import App

from ace_agent import AceError
from ace_agent.base.text import count, plain
from ace_agent.models.choice import describe_models
from ace_agent.settings import Settings
from ace_developer.developer import Developer
from ace_developer.skills import slash_name
from ace_developer.terminal.approvals import Approvals
from ace_developer.terminal.screen import Screen
from ace_developer.terminal.session import LogHandler, ProgressPlugin, TerminalSession

_HELP = """Say what to build or mend. Ctrl-C stops a step.

- `/skill NAME …`, `/NAME …`: use that skill
- `/skills`, `/skills reload`: list the skills, or read them again
- `/allowed`, `/allowed revoke N`, `/allowed revoke all`: what is always allowed in this project
- `/logs`, `/logs on`, `/logs off`: show the full log as it is written, or stop showing it
- `/clear`: start a new conversation
- `/exit`, `/quit`: leave, and stop every process that the agent started
"""


class PlaybookAccess(Protocol):
    """What the prompt needs of the playbook beyond ACE's public API. `ace dev` hands it in."""

    command_names: Container[str]
    command_help: str

    def command_app(self) -> App:
        """An app that carries out those commands."""

    def version(self) -> int | None:
        """None while the store is down."""

    def lessons_since(self, version: int) -> str:
        """As a diff, which is empty if there are none."""


class Repl:
    def __init__(
        self,
        settings: Settings,
        developer: Developer,
        playbook: PlaybookAccess,
        loop: asyncio.Runner,
    ) -> None:
        self._developer, self._playbook, self._loop = developer, playbook, loop
        self._screen = Screen(settings.home)
        plugins = [*developer.app.plugins, ProgressPlugin(self._screen, developer.skills)]
        app = developer.app.model_copy(update={"plugins": plugins})
        self._approvals = Approvals(self._screen, developer.permissions, developer.files)
        self._session = TerminalSession(app, self._screen, self._approvals, loop)
        rules = developer.read_rules()
        logging.basicConfig(handlers=[LogHandler(developer.log, self._screen)], force=True)
        logging.captureWarnings(True)
        for line in [
            *describe_models(settings),
            f"Workspace: {developer.workspace.root}",
            f"Playbook: {developer.playbook}",
            f"Log: {developer.log.path}",
            *([f"Rules: {', '.join(rules.names)}"] if rules.names else []),
            *rules.problems,
            *developer.skills.problems,
        ]:
            self._screen.note(line)

    def run(self) -> None:
        self._developer.permissions.asks_before_edits = self._screen.is_interactive
        self._screen.note("Say what to build or mend, or type /help.")
        while True:
            try:
                message = self._screen.read_message().strip()
                if message.lower() in ("/exit", "/quit"):
                    return
                if message:
                    self.handle(message)
            except EOFError:
                return
            except KeyboardInterrupt:
                self._screen.note("Stopped. /retry finishes any learning, and /exit leaves.")
            except AceError as error:
                self._screen.note(f"Error: {error}", "red")

    def handle(self, message: str) -> bool:
        """False if the agent gave no proper answer."""
        word, _, argument = message.partition(" ")
        name, argument = word.lower().removeprefix("/"), argument.strip()
        own = {
            "help": self._help,
            "logs": self._logs,
            "skills": self._skills,
            "clear": self._clear,
            "allowed": self._approvals.command,
        }
        if slash_name(message) is None:
            return self._work(message)
        if name in own:
            own[name](argument)
        elif name in ("good", "bad", "correct"):
            self._give_feedback(name, argument)
        elif name in self._playbook.command_names:
            self._playbook_command(message)
        elif slash_name(message) in self._developer.skills.skills:
            return self._work(message)
        else:
            raise AceError(f"{message[:60]} names no command or skill. See /help and /skills.")
        return True

    def close(self) -> None:
        self._screen.status(None)
        self._developer.processes.close()
        self._loop.run(self._session.runner.close())

    def _work(self, message: str) -> bool:
        with self._showing_lessons():
            return self._session.say(message)

    def _help(self, _: str) -> None:
        self._screen.answer(_HELP + self._playbook.command_help)

    def _logs(self, argument: str) -> None:
        argument = argument.lower() or ("off" if self._developer.log.echo else "on")
        if argument not in ("on", "off"):
            raise AceError("Usage: /logs, /logs on, or /logs off.")
        self._developer.log.echo = self._screen.note if argument == "on" else None
        self._screen.note(f"Logs are {argument}. They always go to {self._developer.log.path}.")

    def _skills(self, argument: str) -> None:
        library = self._developer.skills
        if argument == "reload":
            library.reload()
        elif argument:
            raise AceError("Usage: /skills, or /skills reload.")
        rows = [f"- `/{s.name}`: {plain(s.description)}" for s in library.skills.values()]
        self._screen.answer("\n".join([f"{count(len(rows), 'skill')}.", "", *rows]).strip())
        for problem in library.problems:
            self._screen.note(problem, "yellow")

    def _clear(self, _: str) -> None:
        self._session.restart()
        self._screen.note("This is a new conversation. Files, processes and the playbook stay.")

    def _give_feedback(self, name: str, text: str) -> None:
        if (invocation_id := self._session.invocation_id) is None:
            raise AceError("There is no answer to give feedback on yet.")
        if name == "correct" and not text:
            raise AceError("Usage: /correct TEXT.")
        feedback = self._developer.plugin.feedback
        if name == "correct":
            giving = feedback(invocation_id, correct_answer=text)
        else:
            giving = feedback(invocation_id, score=float(name == "good"), comment=text)
        self._screen.status("Learning")
        with self._showing_lessons():
            is_duplicate = self._loop.run(giving).duplicate
            self._screen.note("That was counted already." if is_duplicate else "Noted.")

    def _playbook_command(self, message: str) -> None:
        session = self._command_session
        session.say(message)
        if session.asks == "playbook-clear" and " " not in message:
            session.say(self._screen.confirm("Clear the playbook"))

    @cached_property
    def _command_session(self) -> TerminalSession:
        return TerminalSession(
            self._playbook.command_app(), self._screen, self._approvals, self._loop
        )

    @contextmanager
    def _showing_lessons(self) -> Iterator[None]:
        before = self._playbook.version()
        try:
            yield
        finally:
            self._screen.status(None)
        if before is not None and (lessons := self._playbook.lessons_since(before)):
            self._screen.note(f"Playbook updated:\n{lessons}", "green")
