"""`ace learn`."""

import asyncio
import logging
from collections.abc import Iterator
from contextlib import closing
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from ace_agent.base.projects import Project
from ace_agent.base.text import count
from ace_agent.cli.options import JsonOption, PlaybookOption
from ace_agent.cli.terminal import note, say, say_json
from ace_agent.errors import AceError, InputError
from ace_agent.hooks.journal import Journal
from ace_agent.integrations.coding_agents.estimate import likely_usage
from ace_agent.integrations.coding_agents.intake import Intake, Taken
from ace_agent.integrations.coding_agents.model import transcript_core
from ace_agent.integrations.coding_agents.transcripts import SUFFIXES, Transcript
from ace_agent.learning.cost import Bill
from ace_agent.learning.feedback import require_learning
from ace_agent.models.choice import describe_models
from ace_agent.playbook.changes import Change, diff_text
from ace_agent.settings import Settings, folders_playbook, load_settings
from ace_agent.store.database import Database
from ace_agent.store.queue import Queue

if TYPE_CHECKING:
    from ace_agent.core import Core

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Transcripts, or folders of them.")
]


def learn(
    files: Files,
    dry_run: Annotated[
        bool, typer.Option("--dry-run", help="Only count the pieces, and estimate their cost.")
    ] = False,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn from transcripts of Claude Code or Codex, each into its project's playbook."""
    settings = load_settings(playbook=playbook)
    require_learning(settings)
    database = Database(settings)
    intake, bills = Intake(settings, database), []
    reports: list[dict[str, Any]] = []
    problems: list[str] = []
    for transcript in _transcripts(files, problems):
        session = transcript.session_id or transcript.path.stem
        if not playbook and Project(settings.home, Path(transcript.cwd or ".")).is_off:
            note(f"{transcript.path}: skipped, since ACE is off for its project.")
            continue
        name = _playbook_of(settings, transcript, session)
        queued = Queue(database, name).of_session(session)
        taken = intake.take(transcript, name, session, dry_run=dry_run)
        reports.append({"file": str(transcript.path), "host": transcript.host, "playbook": name})
        reports[-1] |= {name: value for name, value in vars(taken).items() if name != "tokens"}
        if dry_run:
            bills.append(likely_usage(settings, transcript.host, taken))
            reports[-1] |= {"estimate": bills[-1].model_dump()}
        (note if as_json else say)(f"{transcript.path}: {_describe(taken, queued)}, for {name}.")
    if (total := sum(bills, Bill())).calls and not as_json:
        money = "" if total.dollars is None else f", or {total.amount}"
        say(f"Estimate: about {total.calls:,} model calls and {total.tokens:,} tokens{money}.")
    failed, core_of = 0, cache(partial(_announced_core, settings))
    groups = dict.fromkeys((report["host"], report["playbook"]) for report in reports)
    with asyncio.Runner() as loop:  # one for all, since a model's connections belong to it
        for host, name in () if dry_run else groups:
            queue = Queue(database, name).of_sessions(host)
            if pieces := sum(queue.counts(settings.learn_attempts).values()):
                changes = loop.run(_drain(core_of(host), queue, pieces))
                failed += queue.count_waiting()
                if changes and not as_json:
                    say(diff_text(changes))
    if as_json:
        say_json(reports)
    if failed:
        problems.append(f"{count(failed, 'piece')} failed, and can be retried: see `ace queue`.")
    for problem in problems[:-1]:
        note(problem)
    if problems:
        raise AceError(problems[-1])


def _playbook_of(settings: Settings, transcript: Transcript, session: str) -> str:
    """Unless one is named, that which the hooks gave the session, so it is not learned again."""
    name = folders_playbook(settings, Path(transcript.cwd or "."), remember=False)
    if name == settings.playbook or not (settings.home / "hooks").is_dir():
        return name
    with closing(Journal(settings.home)) as journal:
        return journal.playbook_of(transcript.host, session) or name


def _transcripts(paths: list[Path], problems: list[str]) -> Iterator[Transcript]:
    """One bad file does not stop the rest. A folder may hold other files too."""
    for path in paths:
        inside = [p for p in path.rglob("*") if p.name.endswith(SUFFIXES) and p.is_file()]
        if path.is_dir() and not inside:
            problems.append(f"{path} holds no transcript.")
        for file in sorted(inside, key=lambda p: p.stat().st_mtime) if path.is_dir() else [path]:
            try:
                yield Transcript(file)
            except InputError as error:
                (note if path.is_dir() else problems.append)(str(error))


def _describe(taken: Taken, queued: Queue) -> str:
    if taken.pieces:
        return f"{count(taken.pieces, 'piece')} to learn from"
    if taken.known_entries and (waiting := queued.count_waiting()):
        return f"read before, with {count(waiting, 'piece')} still to learn from"
    return "learned already" if taken.known_entries else "nothing worth learning from"


def _announced_core(settings: Settings, host: str) -> "Core":
    core = transcript_core(settings, host, may_download=True)
    for line in describe_models(core.settings):
        note(line)
    return core


async def _drain(core: "Core", queue: Queue, total: int) -> list[Change]:
    from ace_agent.learning.commit import Outcome

    logging.getLogger("ace_agent.learning").setLevel(logging.ERROR)  # said below
    outcomes: list[Outcome] = []

    def report(_: object, outcome: Outcome) -> None:
        outcomes.append(outcome)
        result = "held for review" if outcome.held else count(len(outcome.changes), "change")
        note(f"Piece {len(outcomes):,} of {total:,}: {outcome.failure or result}")

    await core.worker.drain(queue, report)
    return [change for outcome in outcomes for change in outcome.changes]
