"""`evaluate`: how well a playbook answers, beside the alternatives."""

import asyncio
import tempfile
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path

from ace_agent.core import Core
from ace_agent.errors import ModelError, QuotaError
from ace_agent.models.choice import choose_model, describe_models
from ace_agent.models.profile import token_budget
from ace_agent.playbook import examples as worked
from ace_agent.playbook.rules import make_id, make_source, text_key
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.task import Case
from ace_agent.selection.boilerplate import REMEMBERED, Boilerplate
from ace_agent.store.playbooks import StoredPlaybook
from ace_agent.training.answering import Answerer, Fuse, for_each, score_of
from ace_agent.training.fork import fill_fork, open_fork
from ace_agent.training.own_agent import OwnAgent, describe_host, settings_and_host
from ace_agent.training.preview import metric_in_use
from ace_agent.training.results import Arm, Attempt, Evaluation, Listener, StageStatus
from ace_agent.training.setup import Data, Setup

# The playbook arm's bullets and attempt for each case. The same prompt need not be paid for twice.
_Earlier = dict[int, tuple[list[str], Attempt]]


def evaluate(
    data: Data,
    *,
    playbook: str | None = None,
    agent: OwnAgent | None = None,
    version: int | None = None,
    compare: bool = False,
    examples: Data | None = None,
    ablate: bool = False,
    instruction: str | None = None,
    choices: Sequence[str] | None = None,
    metric: str | Callable[[str, str], float] | None = None,
    concurrency: int | None = None,
    limit: int | None = None,
    cache: bool = True,
    progress: Listener = lambda news: None,
) -> Evaluation:
    """Answer the cases with one version of a playbook, and learn nothing.

    `data`, `agent`, `metric`, `cache` and `progress` are as for `train`. The other arguments are
    the options of `ace eval`. A mistake raises `AceError`.
    """
    settings, host = settings_and_host(agent, playbook)
    stored = StoredPlaybook.of(settings)
    head = stored.head()
    setup = Setup.of(
        settings,
        head.task,
        instruction=instruction,
        choices=choices,
        metric=metric,
        concurrency=concurrency,
        host=host,
        cache=cache,
    )
    cases = setup.cases(data, progress, limit)
    labelled = [] if examples is None else setup.cases(examples, progress)
    for line in setup.preview(cases, []):
        progress(line)
    version = head.version if version is None else version
    bullets = stored.at_version(version).bullets()
    if not bullets:
        progress(f"The playbook {stored.name} has no bullets, so this measures the model alone.")
    lessons = [bullet for bullet in bullets if not worked.is_example(bullet)]
    contents: dict[str, list[Bullet]] = {"none": []} if compare or labelled or ablate else {}
    if labelled:
        contents["examples"] = _as_bullets(labelled, token_budget(settings))
    contents["playbook"] = bullets
    if ablate and len(lessons) < len(bullets):
        contents["lessons"] = lessons
    for line in [describe_host(host)] if host else describe_models(settings):
        progress(line)

    async def run_arms() -> dict[str, Arm]:
        earlier: _Earlier = {}
        return {
            name: await _Trial(name, setup, cases, progress, earlier).run(held)
            for name, held in contents.items()
        }

    arms = setup.run(run_arms())
    if ablate:
        arms.setdefault("lessons", arms["playbook"])
    return Evaluation(
        playbook=stored.name,
        version=version,
        model=f"agent {host.name}" if host else choose_model(settings, "generator").name,
        metric=metric_in_use(setup.metric_name, cases),
        cases=cases,
        arms=arms,
        bullets=len(bullets),
        worked_examples=len(bullets) - len(lessons),
        overlap=_overlap(cases, stored, bullets, labelled),
        curve=stored.curve(),
    )


@dataclass
class _Trial:
    """Each arm is a throwaway playbook, so that arms differ in nothing but their bullets."""

    name: str
    setup: Setup
    cases: list[Case]
    progress: Listener
    earlier: _Earlier

    async def run(self, bullets: list[Bullet]) -> Arm:
        with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as folder:
            core = open_fork(self.setup.settings, Path(folder), self.setup.metric)
            try:
                await asyncio.to_thread(fill_fork, core.stored, bullets, self.setup.task, next_id=0)
                await asyncio.to_thread(core.retriever().prepare, [c.question for c in self.cases])
                return await self._answer(core, len(bullets))
            finally:
                await asyncio.to_thread(core.close)

    async def _answer(self, core: Core, bullets: int) -> Arm:
        answerer, fuse, usage = Answerer(core, self.setup.host), Fuse(), core.usage
        attempts: dict[int, Attempt] = {}
        if self.setup.host is None:
            await core.endpoints["generator"].connect()  # not part of the arm's time
        started, total = time.monotonic(), 0.0

        async def attempt(number: int) -> None:
            nonlocal total
            try:
                attempts[number] = await self._attempt(answerer, number)
            except QuotaError:
                raise
            except ModelError as error:
                attempts[number] = Attempt("", 0, str(error))
            fuse.note(attempts[number].error)
            total, done = total + attempts[number].score, len(attempts)
            self.progress(
                StageStatus(self.name, done, len(self.cases), total / done, bullets, usage.tokens)
            )

        await for_each(range(len(self.cases)), attempt, self.setup.concurrency)
        if all(attempt.error for attempt in attempts.values()):
            raise ModelError(f"Every case failed. {attempts[0].error}")
        return Arm(
            [attempts[n] for n in sorted(attempts)],
            usage.tokens + usage.cached_tokens,
            time.monotonic() - started,
            usage.calls,
            usage.cached_calls,
        )

    async def _attempt(self, answerer: Answerer, number: int) -> Attempt:
        case, earlier = self.cases[number], self.earlier.get(number)
        if earlier and earlier[0] == [bullet.id for bullet in await answerer.served(case)]:
            return earlier[1]
        experience = await answerer.answer(case, "")
        attempt = Attempt(experience.answer, score_of(experience) or 0)
        if self.name == "playbook":
            self.earlier[number] = experience.served, attempt
        return attempt


def _as_bullets(cases: list[Case], budget: int) -> list[Bullet]:
    boilerplate = Boilerplate(lambda: [case.question for case in cases[:REMEMBERED]])
    bullets = []
    for number, case in enumerate(cases, 1):
        source = make_source(boilerplate.strip(case.question), None)
        if content := worked.worked_example(source, case.answer or "", 2 * budget):
            bullet_id = make_id(worked.SECTION, number)
            bullets.append(
                Bullet(id=bullet_id, section=worked.SECTION, content=content, sources=(source,))
            )
    return bullets


def _overlap(
    cases: list[Case], stored: StoredPlaybook, bullets: list[Bullet], labelled: list[Case]
) -> int:
    questions = [
        *stored.experiences.recent_tasks(1_000_000),
        *(source.question for bullet in bullets for source in bullet.sources),
        *(case.question for case in labelled),
    ]
    known = set(map(text_key, questions))
    return sum(text_key(case.question) in known for case in cases)
