"""Which playbook a folder has. A project keeps it through worktrees, moves and clones.

A new project's playbook is named after its path. `ACE_HOME/projects` then remembers that name under
the folder, the address of the repository's origin, and a random mark that is left in its `.git`.
"""

import os
import re
import unicodedata
from contextlib import suppress
from pathlib import Path

from ace_agent.base.files import digest, read_small, write_atomically
from ace_agent.base.paths import index_link

_MARK = "ace-project"
_MAX_FILE_BYTES = 100_000


class Project:
    """The repository that holds a folder, or else the folder itself."""

    def __init__(self, home: Path, folder: Path, *, follows_origin: bool = True) -> None:
        self._home, self._folder = home, folder.resolve()
        self.top = worktree_top(self._folder)
        self.root = _main_checkout(self.top / ".git") or self.top
        self._git = _git_folder(self.root, self.top)
        self._mark = _text(self._git / _MARK) if self._git else ""
        self._origin = _origin(self._git) if self._git else ""
        self.playbook = self._find_playbook(follows_origin)

    def remember(self) -> None:
        """Notes the playbook for the day that the folder moves, goes or is cloned again."""
        with suppress(OSError):  # as in a sandbox
            self._note(f"folder {self.top}")
            if self._git and self.playbook == self._named_after():
                self._note(f"origin of {self.playbook}", digest(self._origin))
            if self._origin and not self._has_lessons(self._noted(f"origin {self._origin}")):
                self._note(f"origin {self._origin}")
            is_anothers = self._noted(f"mark {self._mark}") not in ("", self.playbook)
            if self._git and (is_anothers or not self._mark):
                self._mark = os.urandom(16).hex()
                write_atomically(self._git / _MARK, self._mark + "\n")
            if self._git:  # one that another ACE_HOME has left serves both
                self._note(f"mark {self._mark}")

    @property
    def mark(self) -> str:
        """Empty outside a repository, and until `remember` has left one."""
        return self._mark

    @property
    def is_off(self) -> bool:
        return is_off(self._home, self.playbook)

    def switch(self, *, is_on: bool) -> None:
        self.remember()
        if is_on:
            self._file(f"off {self.playbook}").unlink(missing_ok=True)
        else:
            write_atomically(self._file(f"off {self.playbook}"), self.playbook)

    def _find_playbook(self, follows_origin: bool) -> str:
        by_path = self._named_after()
        if self._origin and self._noted(f"origin of {by_path}") not in ("", digest(self._origin)):
            by_path = self._named_after(self._origin)  # another repository was here before
        if not self._git:
            gone = (f for f in (self._folder, *self._folder.parents) if not os.path.lexists(f))
            return next(filter(None, (self._noted(f"folder {f}") for f in gone)), by_path)
        by_mark = self._noted(f"mark {self._mark}")
        for name in (by_mark, by_path):
            if self._has_lessons(name) or is_off(self._home, name):
                return name
        by_origin = self._noted(f"origin {self._origin}")
        if follows_origin and os.path.isabs(self._origin) and not by_origin:  # noqa: PTH117
            by_origin = Project(self._home, Path(self._origin), follows_origin=False).playbook
        return by_origin if self._has_lessons(by_origin) else by_mark or by_origin or by_path

    def _named_after(self, origin: str = "") -> str:
        label = re.sub(r"[^A-Za-z0-9._]+", "-", self.root.name)[:40].strip("-")
        return f"project:{label}-{digest(os.path.normcase(self.root) + origin, 8)}"

    def _has_lessons(self, playbook: str) -> bool:
        return bool(playbook) and os.path.lexists(index_link(self._home, playbook))

    def _noted(self, key: str) -> str:
        return _text(self._file(key))

    def _note(self, key: str, value: str = "") -> None:
        if self._noted(key) != (value := value or self.playbook):
            write_atomically(self._file(key), value)

    def _file(self, key: str) -> Path:
        return note_file(self._home, key)


def note_file(home: Path, key: str) -> Path:
    return home / "projects" / digest(key)  # an origin's address may hold a password


def is_off(home: Path, projects_playbook: str) -> bool:
    return os.path.lexists(note_file(home, f"off {projects_playbook}"))


def hooks_playbook(project: Project) -> str:
    """The project's own, unless the environment names another."""
    chosen = unicodedata.normalize("NFC", os.environ.get("ACE_PLAYBOOK", "").strip())
    return project.playbook if chosen in ("", ".") else chosen


def worktree_top(folder: Path) -> Path:
    return next((f for f in (folder, *folder.parents) if os.path.exists(f / ".git")), folder)  # noqa: PTH110 (never raises)


def project_root(folder: Path) -> Path:
    """Returns the main checkout of the folder's repository, or the folder itself outside one."""
    top = worktree_top(folder.resolve())
    return _main_checkout(top / ".git") or top


def _main_checkout(link: Path) -> Path | None:
    if not (target := _text(link)):
        return None
    try:
        own = (link.parent / target.removeprefix("gitdir: ")).resolve()
        # The repository must name this worktree too, or any folder could claim its playbook.
        is_registered = (own / _text(own / "gitdir")).resolve() == link
    except (OSError, ValueError, RuntimeError):
        return None
    if not is_registered or own.parent.name != "worktrees":
        return None
    common = own.parent.parent
    return common.parent if common.name == ".git" else common


def _git_folder(root: Path, top: Path) -> Path | None:
    """A bare repository is its own. A link does not count, since it could lead to anyone's."""
    # Not by the files in it, which a stranger can commit: only a worktree leads to a bare one.
    is_bare = root != top and not os.path.lexists(root / ".git")
    folder = root if is_bare else root / ".git"
    return folder if os.path.isdir(folder) and not os.path.islink(folder) else None  # noqa: PTH112, PTH114 (never raise)


def _origin(git: Path) -> str:
    """The same for a repository's https and ssh addresses. One on this machine is a path."""
    section = _text(git / "config").partition('[remote "origin"]')[2].partition("\n[")[0]
    settings = (line.partition("=") for line in section.splitlines())
    url = next((value for name, _, value in settings if name.strip().lower() == "url"), "")
    url = url.strip().strip('"').removeprefix("file://").rstrip("/")
    if not url or url.startswith(".") or os.path.isabs(url):  # noqa: PTH117
        return url and os.path.normpath(git.parent / url.removesuffix("/.git"))
    scheme, _, rest = url.rpartition("://")
    host, _, path = rest.partition("/" if scheme else ":")
    host = host.rpartition("@")[2].partition(":")[0]
    return f"{host}/{path.lstrip('/').removesuffix('.git')}".lower()


def _text(path: Path) -> str:
    return os.fsdecode(read_small(path, _MAX_FILE_BYTES) or b"").strip()
