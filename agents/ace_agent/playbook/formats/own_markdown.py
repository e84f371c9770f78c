"""Tells ACE's own Markdown exports from the rule files that people write."""

import re

from ace_agent.playbook.formats import markdown
from ace_agent.playbook.formats.exports import SKILL_DESCRIPTION
from ace_agent.playbook.formats.rule_files import wording

_TITLE = re.compile(r"\s*# (?:` )?(\w[\w .:@/-]{0,199}?)(?: `)?[ \t]*\n\s*\n(?=## )")
# A lesson's fence, or a heading set as padded code, which only an export has.
_OWN_CODE = re.compile(r"(?m)^(?:- `{3,}lesson|##? (`+) .* \1)[ \t]*$")
_FOREIGN_LINE = re.compile(r"(?m)^(?:## .*\n[ \t]*\S|(?!## |- |  |\s*$))")


def is_marked(text: str) -> bool:
    """Whether ACE surely wrote this Markdown, so that each item is the whole of a lesson."""
    head = text[:2_000]
    if markdown.EXPORT_MARK in head or f'\ndescription: "{SKILL_DESCRIPTION}' in head:
        return True
    name = _unmarked_name(text)
    return markdown.has_label(text) or name == "default" or bool(name and _OWN_CODE.search(text))


def has_exact_form(text: str) -> bool:
    """Whether the first release, whose exports have no mark, could have written this very text."""
    if not _unmarked_name(text):
        return False
    sections = _sections(text)
    written = (
        f"\n{markdown.heading(section)}\n" + "".join(map(markdown.list_item, items))
        for section, items in sections.items()
    )
    rows = [row.rstrip() for row in text.strip().split("\n")[1:]]
    return all(sections.values()) and rows == "".join(written).splitlines()


def is_likely_export(text: str, *, is_named_as_rules: bool) -> bool:
    """People can write an unmarked export's form too, so it counts unless signs point to them.

    The signs are a rule file's name or title, and items that cannot do without their heading.
    """
    if not (name := _unmarked_name(text)):
        return False
    sections = _sections(text)
    is_id = name == name.lower() and name.isascii() and not name.endswith(".md")
    is_exact = has_exact_form(text)
    looks_ours = is_id and is_exact and not is_named_as_rules
    pairs = [(section, item) for section, items in sections.items() for item in items]
    if wording.is_bare_ban(name) or any(_needs_heading(*pair, looks_ours) for pair in pairs):
        return False
    if all(section.islower() or "_" in section for section in sections):
        return is_exact or is_id
    are_sentences = 2 * sum(wording.ends_sentence(item) for _, item in pairs) >= len(pairs)
    is_title = is_named_as_rules or wording.names_a_document(re.sub("(?i)playbook", "", name))
    return looks_ours or (is_exact and are_sentences and not is_title)


def _unmarked_name(text: str) -> str:
    """Gives the title of a text that has only an export's kinds of line."""
    title = _TITLE.match(text)
    return title[1] if title and not _FOREIGN_LINE.search(text, title.end()) else ""


def _sections(text: str) -> dict[str, list[str]]:
    parts = re.split(r"(?m)^## (.*)", text)
    return {
        title.strip(): [item.strip() for item in re.findall(r"(?m)^- (.*)", body)]
        for title, body in zip(parts[1::2], parts[2::2], strict=True)
    }


def _needs_heading(section: str, item: str, looks_ours: bool) -> bool:
    if wording.PROHIBITION.match(item):
        return False
    if re.search("(?i)mistake|pitfall", section):  # usual sections, whose lessons are advice
        return bool(re.match(r"\w+ing ", item)) and not wording.ends_sentence(item)
    is_ban = wording.is_ban(section)
    if is_ban and not (looks_ours and section.islower()):
        return True
    return bool(is_ban or wording.CONDITION.match(section)) and not wording.ends_sentence(item)
