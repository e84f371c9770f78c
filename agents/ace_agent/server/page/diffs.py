"""Which words a rewrite changed."""

import re
from difflib import SequenceMatcher

Marked = list[tuple[str, bool]]  # pieces of a text, and whether each one differs

_PIECE = re.compile(r" ?[^\W\u3040-\u9fff]+|.", re.DOTALL)  # Chinese and Japanese by character
_MOST_PIECES = 800  # matching takes time that grows with the square of this


def word_diff(old: str, new: str) -> tuple[Marked, Marked]:
    before, after = _PIECE.findall(old), _PIECE.findall(new)
    if max(len(before), len(after)) > _MOST_PIECES:
        return [(old, False)], [(new, False)]
    edits = SequenceMatcher(None, before, after).get_opcodes()
    return (
        [("".join(before[i:j]), edit != "equal") for edit, i, j, _, _ in edits if i < j],
        [("".join(after[i:j]), edit != "equal") for edit, _, _, i, j in edits if i < j],
    )
