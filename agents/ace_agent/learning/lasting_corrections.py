"""What a developer said in a coding session is feedback only if the Reflector finds it lasting."""

from ace_agent.base.keywords import terms
from ace_agent.base.text import clip
from ace_agent.schemas.experience import Experience, Feedback
from ace_agent.schemas.replies import Reflection, SessionReflection
from ace_agent.schemas.text import USER

_SAID = "The developer said: "
_SAID_CHARS = 300


def lasting_feedback(piece: Experience, reflection: Reflection) -> Feedback | None:
    """The piece's feedback with the developer's own words, or None if there is nothing to add."""
    if not isinstance(reflection, SessionReflection):
        return None
    quoted = set(terms(reflection.lasting_correction))
    said = [step.removeprefix(USER).strip() for step in piece.steps if step.startswith(USER)]
    words = max(said, key=lambda text: len(quoted.intersection(terms(text))), default="")
    # Or else it has quoted a tool or the agent, and they do not speak for the person.
    if 2 * len(quoted.intersection(terms(words))) <= len(quoted):
        return None
    line = _SAID + clip(words, _SAID_CHARS)
    earlier = piece.feedback.comment if piece.feedback else None
    if earlier and line in earlier:
        return None
    return Feedback(source="session", comment="\n".join(filter(None, [earlier, line])))
