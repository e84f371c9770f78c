"""Which of the served bullets the Reflector is shown. Everything here blocks."""

from collections import Counter
from itertools import chain, zip_longest

from ace_agent.base.keywords import terms
from ace_agent.models.capabilities import Capacity
from ace_agent.schemas.bullet import Bullet
from ace_agent.schemas.experience import Experience
from ace_agent.selection.budget import fit
from ace_agent.selection.likeness import term_set
from ace_agent.selection.retriever import Retriever

_UNCITED_SHOWN = 5  # for a run that nothing speaks against
_SEARCHED = 20


def bullets_to_judge(
    retriever: Retriever, experience: Experience, capacity: Capacity
) -> list[Bullet]:
    """Those cited, then in turn the nearest to the question and the most like what the agent did.

    After a mistake the rest follow while there is room: "Answer in French" shares no word with it.
    """
    served = [b for b in retriever.stored.get(experience.served) if experience.was_served(b)]
    if experience.is_session:  # served in order of relevance, and none is ever cited
        return fit(served, capacity.related_tokens)
    cited = [bullet for bullet in served if bullet.id in experience.cited]
    others = [bullet for bullet in served if bullet.id not in experience.cited]
    is_in_doubt = experience.has_failures or (experience.feedback and not experience.was_right)
    if len(others) > _UNCITED_SHOWN:
        pairs = zip_longest(
            _by_question(retriever, experience, others), _echoed(experience, others)
        )
        likely = list(dict.fromkeys(filter(None, chain.from_iterable(pairs))))
        others = [*likely, *others] if is_in_doubt else likely[:_UNCITED_SHOWN]
    return fit(
        [*cited, *others], capacity.suspect_tokens if is_in_doubt else capacity.related_tokens
    )


def _by_question(
    retriever: Retriever, experience: Experience, served: list[Bullet]
) -> list[Bullet]:
    # A first turn that did not get the whole playbook was served in this order already.
    if not experience.history and retriever.total_tokens() > retriever.budget:
        return served
    by_id = {bullet.id: bullet for bullet in served}
    return [by_id[b.id] for b in retriever.search(experience.task, _SEARCHED) if b.id in by_id]


def _echoed(experience: Experience, served: list[Bullet]) -> list[Bullet]:
    """By the words that the run did not get from its question. A rarer word counts for more."""
    comment = experience.feedback.comment if experience.feedback else None
    texts = [experience.answer, *experience.steps, experience.error, comment]
    said = set(terms("\n".join(filter(None, texts)))) - set(terms(experience.task))
    shared = {bullet.id: said & term_set(bullet.content) for bullet in served}
    holders = Counter(chain.from_iterable(shared.values()))
    echoed = (bullet for bullet in served if shared[bullet.id])
    return sorted(
        echoed, key=lambda bullet: -sum(1 / holders[t] for t in sorted(shared[bullet.id]))
    )
