"""`ace learn`, for the logs of the user's own agent."""

import asyncio
import logging
import sqlite3
from collections import Counter
from collections.abc import Iterator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from typing import TYPE_CHECKING, Any

from ace_agent.base.text import count, one_line
from ace_agent.cli.terminal import note, say
from ace_agent.errors import AceError
from ace_agent.integrations.traces.intake import LogIntake, Planned
from ace_agent.integrations.traces.reading import LogFile, read_logs
from ace_agent.integrations.traces.scores import Scales
from ace_agent.integrations.traces.scratch import Scratch
from ace_agent.learning.cost import Bill, likely_bill
from ace_agent.learning.taught import review_hint
from ace_agent.models.choice import describe_models
from ace_agent.playbook.changes import diff_text
from ace_agent.settings import Settings
from ace_agent.store.database import Database
from ace_agent.store.queue import Queue

if TYPE_CHECKING:
    from ace_agent.learning.commit import Outcome

# Runs are queued a few at a time, so that an outage or an interruption leaves few waiting.
_BATCH = 25
_LEASE_SECONDS = 45  # that the next command waits, if this one is killed
_MOST_BAD_FILES = 10  # whose rows are listed
_NEW = ("rated", "failed", "unrated")
_COUNTS = (*_NEW, "known", "bad", "scores")
_LEFT_OUT = {
    "unfinished": ("turn", "with no answer yet"),
    "zero_weight": ("turn", "with a weight of 0"),
    "no_messages": ("trace", "with no messages. Have your tracing capture their content"),
    "unmatched_scores": ("score", "whose run is neither in these files nor in the playbook"),
}


@dataclass
class LogLearning:
    """What the command was asked to do with logs. It adds what goes wrong to `problems`."""

    settings: Settings
    scales: Scales
    limit: int | None
    dry_run: bool
    as_json: bool
    problems: list[str]
    bill: Bill = field(default_factory=Bill)  # of a dry run

    def run(self, logs: list[LogFile]) -> list[dict[str, Any]]:
        """Returns a report on each file."""
        try:
            with closing(Scratch()) as scratch, closing(Database(self.settings)) as database:
                return self._run(logs, scratch, database)
        except sqlite3.Error as error:
            raise AceError(
                f"Cannot sort the logs in a temporary file: {one_line(error)}. "
                "Set TMPDIR to a folder with room for four times their size."
            ) from None

    def _run(
        self, logs: list[LogFile], scratch: Scratch, database: Database
    ) -> list[dict[str, Any]]:
        playbook = self.settings.playbook
        intake = LogIntake(database, playbook, scratch)
        read_logs(logs, scratch, self.scales, self.problems.append)
        intake.plan(logs, self.scales)
        self._describe(logs)
        attempts = self.settings.learn_attempts
        queue = Queue(database, playbook).of_logs().with_attempts_below(attempts)
        waiting = sum(queue.counts(attempts).values()) if database.exists() else 0
        new = sum(log.counts[kind] for log in logs for kind in _NEW)
        waiting = min(waiting, self.limit or waiting)
        taken = new if self.limit is None else min(new, self.limit - waiting)
        if waiting:
            self._tell(f"An earlier command left {count(waiting, 'run')} to learn from first.")
        if taken < new:
            self._tell(
                f"--limit takes {taken:,} of {count(new, 'new run')}. Run it again for more."
            )
        reports = self._reports(logs, intake.planned(taken))
        if not self.dry_run:
            intake.remember_recorded()
        if not self.dry_run and (waiting or taken):
            asyncio.run(self._learn(intake, intake.planned(taken), waiting, waiting + taken))
        return reports

    def _describe(self, logs: list[LogFile]) -> None:
        for log in islice((log for log in logs if log.problems), _MOST_BAD_FILES):
            for problem in log.problems:
                note(problem)
            if more := log.counts["bad"] - len(log.problems):
                note(f"{log.path}: {count(more, 'more bad row')}.")
        for log in logs:
            counts = log.counts
            kinds = ", ".join(f"{counts[kind]:,} {kind}" for kind in _NEW)
            self._tell(
                f"{log.path} ({log.format}): {count(sum(counts[k] for k in _NEW), 'run')} to learn "
                f"from ({kinds}), {counts['known']:,} known, {count(counts['bad'], 'bad row')}, "
                f"for {self.settings.playbook}."
            )
        total = sum((log.counts for log in logs), Counter[str]())
        for why, (noun, reason) in _LEFT_OUT.items():
            if total[why]:
                note(f"Left out {count(total[why], noun)} {reason}.")
        for line in self.scales.notes():
            note(line)
        if not any(total[kind] for kind in (*_NEW, "known", "scores", "unfinished", "zero_weight")):
            self.problems.append("No run could be read from the logs.")

    def _reports(self, logs: list[LogFile], planned: Iterator[Planned]) -> list[dict[str, Any]]:
        taken, runs, tokens = [0] * len(logs), [0.0] * len(logs), [0.0] * len(logs)
        for work in planned:
            chance = self.settings.learn_sample if work.kind == "unrated" else 1
            taken[work.file] += 1
            runs[work.file] += chance
            tokens[work.file] += chance * work.tokens
        reports = []
        for number, log in enumerate(logs):
            report: dict[str, Any] = {"file": str(log.path), "format": log.format}
            report |= {"playbook": self.settings.playbook, "runs": taken[number]}
            report |= {name: log.counts[name] for name in (*_COUNTS, *_LEFT_OUT)}
            report["problems"] = log.problems
            if self.dry_run:
                bill = likely_bill(self.settings, round(runs[number]), round(tokens[number]))
                report["estimate"] = bill.model_dump()
                self.bill += bill
            reports.append(report)
        return reports

    async def _learn(
        self, intake: LogIntake, planned: Iterator[Planned], waiting: int, total: int
    ) -> None:
        from ace_agent.core import Core  # slow, and a dry run needs none

        lease = min(self.settings.lease_seconds, _LEASE_SECONDS)
        core = Core(self.settings.model_copy(update={"lease_seconds": lease}))
        core.learner()  # a wrong prompt is reported before anything is recorded
        for line in describe_models(core.settings):
            note(line)
        logging.getLogger("ace_agent.learning").setLevel(logging.ERROR)  # said below
        done = failed = held = 0

        def report(_: object, outcome: "Outcome") -> None:
            nonlocal done, failed, held
            done, failed, held = done + 1, failed + bool(outcome.error), held + bool(outcome.held)
            result = "held for review" if outcome.held else count(len(outcome.changes), "change")
            note(f"Run {done:,} of {total:,}: {outcome.failure or result}")
            if outcome.changes and not self.as_json:
                say(diff_text(outcome.changes))

        with closing(core):
            queue = Queue(core.database, self.settings.playbook, with_children=True)
            left = queue.of_logs().with_attempts_below(self.settings.learn_attempts)
            if waiting == self.limit:
                tally = await core.worker.learn_waiting(left, report, most=waiting)
            else:
                tally = await core.worker.drain(left, report)
            # What stops a whole batch would stop the next one too.
            while not tally.must_wait and len(tally.failed) < _BATCH:
                if not (batch := list(islice(planned, _BATCH))):
                    break
                for work in batch:
                    intake.record(work, core)
                tally = await core.worker.drain(queue.of_runs([w.run_id for w in batch]), report)
        if held:
            note(review_hint(held))
        if failed:
            self.problems.append(
                f"{count(failed, 'run')} failed: see `ace queue`. Run this command again to go on."
            )

    def _tell(self, text: str) -> None:
        (note if self.as_json else say)(text)
