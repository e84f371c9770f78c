"""Which column holds the question, which the answer, and which the context."""

import re
from collections.abc import Iterable
from dataclasses import dataclass

from ace_agent.base.text import one_line
from ace_agent.training.data.tables import DataError, Table

USUAL = {
    "question": {"question", "input", "query", "prompt", "text"},
    "answer": {"answer", "target", "label", "category", "expected", "groundtruth"}
    | {"reference", "expectedanswer", "expectedoutput"},
    "context": {"context"},
}


@dataclass(frozen=True)
class Columns:
    """The names that the user gave. None means a usual name, and "" no column."""

    question: str | None
    answer: str | None
    context: str | None

    def likeness(self, names: Iterable[str]) -> int:
        """How much a row looks like a header: a point for a question, one for an answer."""
        keys = set(map(_key, names))
        # Usual names count too, so that a mistyped flag is reported against the right row.
        known = {
            role: USUAL[role] | ({_key(given)} if given else set())
            for role, given in vars(self).items()
        }
        return bool(keys & (known["question"] | known["context"])) + bool(keys & known["answer"])

    def locate(self, table: Table, need_answers: bool) -> dict[str, int]:
        """The column number of each role that the table has."""
        found: dict[str, int] = {}
        # Flags first: a column that one of them takes is no candidate for another role.
        for role, given in sorted(vars(self).items(), key=lambda item: item[1] is None):
            free = {n: name for n, name in table.names.items() if n not in found.values()}
            keys = USUAL[role] if given is None else {_key(given)}
            exact = [n for n, name in free.items() if name == given]
            matches = exact or [n for n, name in free.items() if _key(name) in keys]
            if len(matches) > 1:
                names = [free[n] for n in matches]
                fix = "choose" if len(set(names)) > 1 else "rename one, or choose"
                problem = f"the {role} could be {' or '.join(map(repr, names))}"
                raise DataError(table.place, f"{problem}; {fix} with --{role}-column")
            if matches:
                found[role] = matches[0]
            elif given:
                raise _missing(table, role, f"column {given!r} for the {role}", free.values())
        if "question" not in found and "context" in found:
            found["question"] = found.pop("context")
        for role in ("question", "answer") if need_answers else ("question",):
            if role not in found:
                raise _missing(table, role, f"{role} column", table.names.values())
        return found


def _key(name: str) -> str:
    return re.sub(r"[\s_\ufeff-]", "", name[:200].casefold())


def _missing(table: Table, role: str, what: str, names: Iterable[str]) -> DataError:
    among = one_line(str(list(names)), 200)
    return DataError(table.place, f"no {what} among {among}; name one with --{role}-column")
