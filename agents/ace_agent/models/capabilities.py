"""The named capabilities by which models differ."""

from dataclasses import dataclass
from typing import Literal

from pydantic import BaseModel, ConfigDict, Field, PositiveInt

_ASSUMED_CONTEXT = 32_768

MOST_HISTORY_TURNS = 6


@dataclass(frozen=True)
class Capacity:
    """The limits on how much of each kind of text goes into a prompt."""

    playbook_tokens: int  # unless the settings give a budget
    related_tokens: int  # of bullets, for the Reflector and the Curator
    suspect_tokens: int  # of served bullets, for the Reflector, when the answer went wrong
    setup_chars: int  # of each of an agent's instruction, its tools and the older conversation
    question_chars: int  # longer ones are refused
    quote_chars: int  # of a question or an answer, for the Reflector and the Curator
    history_turns: int
    history_chars: int  # of each earlier question and answer
    conversation_tokens: int  # at which the developer agent's history is compacted


class ModelProfile(BaseModel):
    """What one model can do. The defaults are careful ones, for a model that is unknown."""

    model_config = ConfigDict(frozen=True, extra="forbid")

    size: Literal["small", "large"] = "large"  # sets the prompts' length, and the next three
    can_judge: bool = True  # trusted to tag, rewrite and merge bullets, and to compare answers
    short_replies: bool = False  # a schema bounds every field, and prompts show examples
    few_bullets: bool = False  # served the three most relevant, since it follows the first

    context_tokens: int | None = Field(default=None, ge=512)
    output_tokens: PositiveInt = 4_096  # the limit on a reply, until one is cut
    most_output_tokens: PositiveInt = 16_384
    parallel_calls: PositiveInt | None = None
    requests_per_minute: PositiveInt | None = None
    tokens_per_minute: int | None = Field(default=None, ge=1_024)  # which one request must fit

    reply_format: Literal["schema", "json", "text"] = "schema"
    schema_choices: int = Field(default=250, ge=0)  # a longer list is left to the prompt
    tool_calls: Literal["native", "tagged", "grammar"] = "native"
    thinking: bool = True  # false tells the server to switch it off
    sampling: bool = True  # takes a temperature
    cache_marks: bool = False
    images: bool = False
    pdfs: bool = False

    api: Literal["chat", "responses"] = "chat"
    output_field: Literal["max_tokens", "max_completion_tokens"] = "max_tokens"
    send_reasoning: Literal["given", "always", "never"] = "given"

    @property
    def request_tokens(self) -> int | None:
        """The most that a prompt and its reply may take."""
        return min(filter(None, (self.context_tokens, self.tokens_per_minute)), default=None)

    @property
    def capacity(self) -> Capacity:
        context = self.request_tokens or _ASSUMED_CONTEXT
        conversation = min(60_000, context * 2 // 3)
        if self.size == "small":  # more distracts it, and on two cores 40 tokens cost a second
            return Capacity(
                playbook_tokens=220,
                related_tokens=150,
                suspect_tokens=220,
                setup_chars=300,
                question_chars=min(200_000, context * 3 // 2),
                quote_chars=700,
                history_turns=2,
                history_chars=300,
                conversation_tokens=conversation,
            )
        return Capacity(
            playbook_tokens=min(8_000, context * 3 // 10),
            related_tokens=min(1_500, context // 8),
            suspect_tokens=min(3_000, context // 8),
            setup_chars=min(4_000, context // 8),
            question_chars=200_000,
            quote_chars=min(12_000, context // 2),
            history_turns=MOST_HISTORY_TURNS if context >= 16_000 else 3,
            history_chars=min(2_000, context // 8),
            conversation_tokens=conversation,
        )
