"""Which words a rewrite changed."""

import re
from difflib import SequenceMatcher

Marked = list[tuple[str, bool]]  # pieces of a text, and whether each one differs

_PIECE = re.compile(r"[\u3040-\u9fff]|[^\W\u3040-\u9fff]+\s*|.", re.DOTALL)


def word_diff(old: str, new: str) -> tuple[Marked, Marked]:
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    edits = SequenceMatcher(None, before, after).get_opcodes()
    return (
        [("".join(before[i:j]), edit != "equal") for edit, i, j, _, _ in edits if i < j],
        [("".join(after[i:j]), edit != "equal") for edit, _, _, i, j in edits if i < j],
    )
