"""The tokens that calls to one model used."""

from typing import NamedTuple


class Model(NamedTuple):
    name: str  # as in ACE_MODEL, or as the user's agent names it
    address: str = ""  # with no credentials


class Tokens(NamedTuple):
    calls: int = 0
    input: int = 0  # with the two below
    cache_read: int = 0
    cache_write: int = 0
    output: int = 0  # with the model's thinking

    @property
    def total(self) -> int:
        return self.input + self.output

    def plus(self, other: "Tokens") -> "Tokens":
        return Tokens(*(ours + theirs for ours, theirs in zip(self, other, strict=True)))
