"""Turning what a person typed into a search box into conditions."""

import re

import sqlalchemy as sa

_MOST_WORDS = 12
_TERM = re.compile(r'(?<!\S)["“„]([^"“”]+)["“”]|(\S+)')


def holding(text: sa.ColumnElement[str], words: str) -> list[sa.ColumnElement[bool]]:
    """SQLite folds only ASCII, so other words are tried in each of their usual cases."""

    def cases(word: str) -> set[str]:
        return {word} if word.isascii() else {word, word.lower(), word.upper(), word.title()}

    # A phrase may be wrapped in the text.
    unwrapped = sa.func.replace(sa.func.replace(text, "\r", ""), "\n", " ", type_=sa.Text)
    return [
        sa.or_(*((unwrapped if " " in c else text).icontains(c, autoescape=True) for c in cases(t)))
        for t in search_terms(words)
    ]


def search_terms(typed: str) -> list[str]:
    """A quoted phrase is one term, and an id may keep the brackets that it is served in."""
    terms = (" ".join(p.split()) or word.strip('[]"“”') or word for p, word in _TERM.findall(typed))
    return [term for term in terms if term][:_MOST_WORDS]
