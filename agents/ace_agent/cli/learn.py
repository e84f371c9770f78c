"""`ace learn`."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated

import typer

from ace_agent.base.text import count
from ace_agent.cli.learn_logs import LogLearning
from ace_agent.cli.learn_transcripts import learn_pieces, take_transcripts
from ace_agent.cli.options import JsonOption, PlaybookOption
from ace_agent.cli.terminal import note, say, say_json
from ace_agent.errors import AceError, InputError
from ace_agent.integrations.coding_agents import transcripts
from ace_agent.integrations.coding_agents.transcripts import NoTranscript, Transcript
from ace_agent.integrations.traces import reading
from ace_agent.integrations.traces.reading import FORMATS, LogFile, as_log, what_is_in
from ace_agent.integrations.traces.scores import Scales
from ace_agent.learning.feedback import require_learning
from ace_agent.settings import load_settings

# How many rows are searched for a log's: before a file is tried as a transcript, and after.
_FEW_ROWS, _MANY_ROWS = 5, 20_000
_TOOL_RESULTS = "tool-results"  # a folder of Claude Code's, with whatever its tools have read

Files = Annotated[
    list[Path], typer.Argument(metavar="FILE...", help="Logs or transcripts, or folders of them.")
]
DryRun = Annotated[
    bool, typer.Option("--dry-run", help="Only count what there is, and estimate its cost.")
]
RunLimit = Annotated[
    int | None,
    typer.Option(
        min=1,
        max=10**9,
        metavar="N",
        help="Learn from at most N runs of the logs: rated ones, then failed ones, newest first.",
    ),
]
ScoreScales = Annotated[
    list[str] | None,
    typer.Option(
        "--score",
        metavar="NAME=WORST..BEST",
        help="How to read a score, such as stars=1..5, toxicity=1..0, tone=rude..polite or "
        "latency=ignore. Give it once for each name.",
    ),
]


def learn(
    files: Files,
    dry_run: DryRun = False,
    limit: RunLimit = None,
    score: ScoreScales = None,
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Learn from your agent's logs, or from transcripts of Claude Code or Codex.

    Logs are ADK sessions (JSON or a SQLite file), or OpenAI-style chat, OTLP, Langfuse or LangSmith
    exports (JSON, JSON Lines or Langfuse's CSV, gzipped or not). Their scores become feedback. A
    file may have any size, and a row, a trace or a session up to 20 million characters.

    Without --playbook, each transcript goes into its project's playbook, and transcripts of
    projects for which ACE is switched off are skipped. Nothing is learned twice.
    """
    settings, scales = load_settings(playbook=playbook), Scales(score or ())
    require_learning(settings)
    problems: list[str] = []
    found = [each for path in files for each in _read(path, problems)]
    logs = [each for each in found if isinstance(each, LogFile)]
    sessions = [each for each in found if isinstance(each, Transcript)]
    if sessions and limit:
        raise InputError(f"--limit is for logs, and {sessions[0].path} is a transcript.")
    modes = {"dry_run": dry_run, "as_json": as_json}
    reports, bill = take_transcripts(settings, sessions, is_named=bool(playbook), **modes)
    if not dry_run and (failed := learn_pieces(settings, reports, as_json=as_json)):
        problems.append(f"{count(failed, 'piece')} failed, and can be retried: see `ace queue`.")
    if logs:
        learning = LogLearning(settings, scales, limit, dry_run, as_json, problems)
        reports += learning.run(logs)
        bill += learning.bill
    if as_json:
        say_json(reports)
    elif bill.calls:
        money = "" if bill.dollars is None else f", or {bill.amount}"
        say(f"Estimate: about {bill.calls:,} model calls and {bill.tokens:,} tokens{money}.")
    for problem in problems[:-1]:
        note(problem)
    if problems:
        raise AceError(problems[-1])


def _read(path: Path, problems: list[str]) -> Iterator[LogFile | Transcript]:
    """One bad file does not stop the rest. A folder may hold other files too."""
    if re.match(r"[a-z][\w+]+:[/\\]", str(path)) and not path.exists():  # it may hold a password
        problems.append("A URL cannot be read. Give a SQLite file's path, or an export as JSON.")
        return
    suffixes = (*transcripts.SUFFIXES, *reading.SUFFIXES)
    inside = [p for p in path.rglob("*") if p.name.endswith(suffixes) and p.is_file()]
    inside = sorted((p for p in inside if p.parent.name != _TOOL_RESULTS), key=_age)
    found: list[LogFile | Transcript] = []
    others: list[str] = []
    for file in inside if path.is_dir() else [path]:
        try:
            found.append(_identified(file))
        except InputError as error:
            if file == path:
                problems.append(str(error))
            elif file.name.endswith(transcripts.SUFFIXES):
                note(str(error))
            else:
                others.append(str(error))
    if not any(isinstance(each, Transcript) for each in found):  # hosts keep JSON beside them
        for other in others:
            note(other)
    if path.is_dir() and not found and len(others) == len(inside):
        problems.append(f"{path} holds no transcript or log.")
    yield from found


def _age(path: Path) -> float:
    return path.stat().st_mtime


def _identified(path: Path) -> LogFile | Transcript:
    try:
        return as_log(path, _FEW_ROWS) or Transcript(path)
    except NoTranscript:
        if log := as_log(path, _MANY_ROWS):
            return log
    raise InputError(
        f"{path} is not a transcript of Claude Code or Codex, nor a known log. {what_is_in(path)} "
        f"The logs that can be read are {FORMATS}."
    )
