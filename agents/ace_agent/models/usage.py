"""Counts the calls and tokens spent on models, and enforces a cap on the calls."""

from dataclasses import dataclass, field

from ace_agent.errors import CallCapError
from ace_agent.schemas.tokens import Model, Tokens


@dataclass
class Usage:
    calls: int = 0
    tokens: int = 0
    cached_calls: int = 0  # these cost nothing, and are not among `calls` or `tokens`
    cached_tokens: int = 0
    max_calls: int | None = None
    is_capped: bool = False  # a call has been refused
    by_model: dict[Model, Tokens] = field(default_factory=dict)

    def count_call(self) -> None:
        if self.max_calls is not None and self.calls >= self.max_calls:
            self.is_capped = True
            raise CallCapError(f"The cap of {self.max_calls:,} model calls is reached.")
        self.calls += 1

    def count_tokens(self, model: Model, used: Tokens) -> None:
        self.tokens += used.total
        self.by_model[model] = self.by_model.get(model, Tokens()).plus(used)

    def count_cached(self, tokens: int) -> None:
        self.cached_calls += 1
        self.cached_tokens += tokens
