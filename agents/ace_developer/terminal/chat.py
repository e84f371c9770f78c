"""The prompt, and its commands."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property

from google.adk.apps import App

from ace_agent.agent import build_cycle
from ace_agent.base.text import count, plain
from ace_agent.chat.commands import COMMANDS
from ace_agent.core import Core
from ace_agent.errors import AceError, InputError, StoreError
from ace_agent.models.choice import describe_models
from ace_agent.playbook.changes import diff_text
from ace_agent.settings import Settings
from ace_agent.store.playbooks import StoredPlaybook
from ace_developer.developer import Developer
from ace_developer.skills.use import forced_name
from ace_developer.terminal.conversation import Conversation
from ace_developer.terminal.progress import LogHandler, Progress
from ace_developer.terminal.screen import Screen

_HELP = """Say what to build or mend. Ctrl-C stops a step.

- `/skill NAME …`, `/NAME …`: use that skill
- `/skills`, `/skills reload`: list the skills, or read them again
- `/logs on`, `/logs off`: show the full log as it is written
- `/clear`: start a new conversation
- `/exit`, `/quit`: leave, and stop every process that the agent started
"""
_SHARED = {name: command for command in COMMANDS for name in command.names}


class Chat:
    def __init__(self, settings: Settings, developer: Developer, loop: asyncio.Runner) -> None:
        self._settings = settings.model_copy(update={"playbook": developer.playbook})
        self._developer, self._loop = developer, loop
        self._screen = Screen(settings.home)
        self._stored = StoredPlaybook.of(self._settings)
        plugins = [*developer.app.plugins, Progress(self._screen, developer.skills)]
        app = developer.app.model_copy(update={"plugins": plugins})
        self._conversation = Conversation(app, self._screen, loop)
        logging.basicConfig(handlers=[LogHandler(developer.log, self._screen)], force=True)
        logging.captureWarnings(True)
        for line in [
            *describe_models(settings),
            f"Workspace: {developer.workspace.root}",
            f"Playbook: {developer.playbook}",
            f"Log: {developer.log.path}",
            *developer.skills.problems,
        ]:
            self._screen.note(line)

    def run(self) -> None:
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
        own = {"help": self._help, "logs": self._logs, "skills": self._skills, "clear": self._clear}
        if forced_name(message) is None:
            return self._work(message)
        if name in own:
            own[name](argument)
        elif name in ("good", "bad", "correct"):
            self._judge(name, argument)
        elif name in _SHARED:
            self._playbook_command(message)
        elif forced_name(message) in self._developer.skills.skills:
            return self._work(message)
        else:
            raise InputError(f"{message[:60]} names no command or skill. See /help and /skills.")
        return True

    def close(self) -> None:
        self._screen.status(None)
        self._developer.processes.close()
        self._loop.run(self._conversation.runner.close())

    def _work(self, message: str) -> bool:
        with self._showing_lessons():
            return self._conversation.say(message)

    def _help(self, _: str) -> None:
        self._screen.answer(_HELP + "\n".join(map(str, COMMANDS)))

    def _logs(self, argument: str) -> None:
        if argument not in ("on", "off"):
            raise InputError("Usage: /logs on, or /logs off.")
        self._developer.log.echo = self._screen.note if argument == "on" else None
        self._screen.note(f"Logs are {argument}. They always go to {self._developer.log.path}.")

    def _skills(self, argument: str) -> None:
        library = self._developer.skills
        if argument == "reload":
            library.reload()
        elif argument:
            raise InputError("Usage: /skills, or /skills reload.")
        rows = [f"- `/{s.name}`: {plain(s.description)}" for s in library.skills.values()]
        self._screen.answer("\n".join([f"{count(len(rows), 'skill')}.", "", *rows]).strip())
        for problem in library.problems:
            self._screen.note(problem, "yellow")

    def _clear(self, _: str) -> None:
        self._conversation.restart()
        self._screen.note("This is a new conversation. Files, processes and the playbook stay.")

    def _judge(self, name: str, text: str) -> None:
        if (invocation_id := self._conversation.invocation_id) is None:
            raise InputError("There is no answer to give feedback on yet.")
        if name == "correct" and not text:
            raise InputError("Usage: /correct TEXT.")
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
        self._playbook_chat.say(message)
        is_clear = _SHARED[forced_name(message) or ""].names[0] == "playbook-clear"
        if is_clear and self._stored.head().active and " " not in message:
            self._playbook_chat.say("yes" if self._screen.confirm("Clear the playbook") else "no")

    @cached_property
    def _playbook_chat(self) -> Conversation:
        """ACE's own app, which is sent nothing but commands."""
        app = App(name="ace_agent", root_agent=build_cycle(Core(self._settings)))
        return Conversation(app, self._screen, self._loop)

    @contextmanager
    def _showing_lessons(self) -> Iterator[None]:
        before = None
        with suppress(StoreError):  # the plugin says so, and works on without it
            before = self._stored.head().version
        try:
            yield
        finally:
            self._screen.status(None)
        with suppress(StoreError):
            changes = [] if before is None else self._stored.history.between(before)
            if lessons := [change for change in changes if change.kind != "tag"]:
                self._screen.note(f"Playbook updated:\n{diff_text(lessons)}", "green")
