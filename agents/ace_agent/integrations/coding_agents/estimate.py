"""What learning from a transcript is about to cost."""

from ace_agent.hooks.preferences import read_preferences
from ace_agent.integrations.coding_agents.intake import Taken
from ace_agent.integrations.coding_agents.model import READING_ROLES, with_hosts_model
from ace_agent.learning.cost import Bill
from ace_agent.models.choice import choose_model
from ace_agent.schemas.tokens import Tokens
from ace_agent.settings import Settings

_INSTRUCTION_TOKENS, _REPLY_TOKENS = 1_000, 250


def likely_usage(settings: Settings, host: str, taken: Taken) -> Bill:
    """Each piece is read once by the Reflector, and once by the Curator."""
    settings = with_hosts_model(settings, read_preferences(settings.home, host))
    sent = taken.tokens + taken.pieces * _INSTRUCTION_TOKENS
    each = Tokens(taken.pieces, sent, output=taken.pieces * _REPLY_TOKENS)
    roles = READING_ROLES if taken.pieces else ()
    return Bill.for_tokens((choose_model(settings, role).billed_as, each) for role in roles)
