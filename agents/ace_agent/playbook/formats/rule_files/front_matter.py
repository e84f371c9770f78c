"""Reads what surrounds a file's rules: its front matter, and a fence around the whole of it."""

import re
from dataclasses import dataclass, field

from ace_agent.playbook.formats.entries import file_scope
from ace_agent.playbook.formats.rule_files import wording

# Cursor, Claude Code, Copilot and Kiro each have their own name for the files that a rule covers.
_SCOPES = ("globs", "paths", "applyto", "filematchpattern")
_KNOWN = (*_SCOPES, "description", "alwaysapply", "trigger")
_KEY = re.compile(r"([\w-]+)\s*:(.*)")
_GLOB = re.compile(r"""(?:\{[^{}]*\}|\[[^\[\]\s,"']*\]|[^\s,"'])+""")
_EVERY_FILE = re.compile(r"[*/.]+")
_FENCE = re.compile(r"(`{3,}|~{3,})\s*([\w.]*)\s*")
_DOCUMENT_KINDS = ("markdown", "md", "mdc", "cursorrules", ".cursorrules")
_DATA_KINDS = ("", "text", "txt", "plaintext", "yaml", "yml", "json", "xml")


@dataclass
class FrontMatter:
    end: int = 0  # the number of its last line
    values: dict[str, list[str]] = field(default_factory=dict)
    unread: list[tuple[int, int]] = field(default_factory=list)  # values that may hold rules

    def value(self, key: str) -> str:
        return " ".join(self.values.get(key, ())).lstrip("|>- ").strip("\"' ")

    def scope(self) -> str:
        """Says where the rules apply. As in Cursor, `alwaysApply` overrides the other keys."""
        always = self.value("alwaysapply").lower()
        if always.startswith("true") or self.value("trigger") == "always_on":
            return ""
        globs = [glob for key in _SCOPES for glob in _globs(self.values.get(key, []))]
        if globs and not any(map(_EVERY_FILE.fullmatch, globs)):
            return file_scope(globs)
        # With no globs, an agent decides by the description whether the rules apply.
        description = self.value("description").rstrip(".")
        if globs or "name" in self.values or len(description) > 200:
            return ""
        is_scope = wording.CONDITION.search(description) or (
            always == "false"
            and (wording.SUBJECT.search(description) or not wording.names_a_document(description))
        )
        return description if is_scope else ""


def read(lines: list[str]) -> FrontMatter:
    """Goes line by line, since front matter is often not YAML: `globs: **/*.ts` is an alias."""
    filled = (n for n, line in enumerate(lines) if line.strip() and not line.startswith("# "))
    first, second = next(filled, None), next(filled, None)
    if first is None or second is None or any(map(str.strip, lines[:first])):
        return FrontMatter()
    later = range(first + 1, len(lines))
    if lines[first].strip() == "---" and _KEY.match(lines[second].strip()):
        end = next((n + 1 for n in later if lines[n].strip() in ("---", "...")), 0)
        first += 1
    else:
        end = 0
    if not end:  # with a rule missing above or below it, only the usual keys count
        end = next((n for n in range(first, len(lines)) if not _is_known(lines[n])), len(lines))
        if end == first:
            return FrontMatter()
    found, key = FrontMatter(end), ""
    for number in range(first, end):
        line = lines[number].strip()
        if (pair := _KEY.match(lines[number])) or (_is_known(line) and (pair := _KEY.match(line))):
            key, line = pair[1].lower(), pair[2].strip()
        if line not in ("", "---", "...") and not line.startswith("#"):
            found.values.setdefault(key, []).append(line)
            if key not in _KNOWN and len(line.split()) > 3:
                found.unread.append((number, number + 1))
    return found


def unwrapped(lines: list[str]) -> list[str]:
    """Blanks a fence around the whole text, such as a chat puts around a file that it wrote."""
    filled = [n for n, line in enumerate(lines) if line.strip()]
    fences = {n: found for n in filled if (found := _FENCE.fullmatch(lines[n].strip()))}
    if not fences:
        return lines
    first, *others = fences
    kind, before = fences[first][2].lower(), filled[: filled.index(first)]
    closes = others[-1:] == filled[-1:] and len(others) % 2 == 1
    if kind in _DOCUMENT_KINDS and not before:
        is_wrapper = closes or len(others) % 2 == 0
    else:
        is_titled = len(before) < 2 and all(lines[n].startswith("# ") for n in before)
        # A bare fence that comes next would close this one, and so make it an example.
        is_whole = (closes and (len(others) == 1 or bool(fences[others[0]][2]))) or not others
        kinds = _DOCUMENT_KINDS if before else _DATA_KINDS
        is_wrapper = is_titled and is_whole and kind in kinds
    marks = {first, *others[-1:] * closes} if is_wrapper else set()
    return ["" if n in marks else line for n, line in enumerate(lines)]


def _is_known(line: str) -> bool:
    return bool((pair := _KEY.match(line)) and pair[1].lower() in _KNOWN)


def _globs(lines: list[str]) -> list[str]:
    text = " ".join(re.sub(r"^- |\s#.*", "", line) for line in lines).strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    return [glob for glob in _GLOB.findall(text) if glob not in ("null", "~", "|", ">")]
