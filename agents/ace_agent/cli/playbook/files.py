"""Import and export."""

from dataclasses import asdict
from pathlib import Path
from typing import Annotated

import typer

from ace_agent.base.text import count
from ace_agent.cli.options import JsonOption, PlaybookOption
from ace_agent.cli.playbook.shared import Opened
from ace_agent.cli.terminal import note, say, say_json, say_verbatim, write_file
from ace_agent.errors import InputError
from ace_agent.learning import manual
from ace_agent.playbook.formats import ExportFormat, read_playbook, skill_name, write_playbook

app = typer.Typer()


@app.command("import")
def import_file(
    file: Annotated[Path, typer.Argument(help="A playbook in any known format.")],
    playbook: PlaybookOption = None,
    as_json: JsonOption = False,
) -> None:
    """Add a file's bullets to the playbook. A bad file changes nothing."""
    opened, found = Opened(playbook), read_playbook(file)
    imported, commit = manual.import_file(opened.stored, found)
    if skipped := found.skipped_lines:
        shown = ", ".join(map(str, skipped[:10])) + ", …" * (len(skipped) > 10)
        note(f"Skipped {count(len(skipped), 'line')} outside any bullet: {shown}.")
    evicted = sum(change.after.note == opened.stored.OVER_SIZE for change in commit.changes)
    if as_json:
        extra = {"archived": evicted, "version": commit.version}
        say_json({"format": found.format, **asdict(imported), **extra})
    else:
        inactive = f" ({imported.inactive:,} inactive)" if imported.inactive else ""
        say(
            f"Read {found.format}: added {count(imported.added, 'bullet')}{inactive}, "
            f"folded {count(imported.folded, 'repeat')}."
            + (f" {evicted:,} archived, beyond ACE_MAX_BULLETS." if evicted else "")
        )
    if imported.left_out:
        note(
            f"Left out {count(imported.left_out, 'bullet')} that this playbook has set aside: "
            "see `ace playbook show --all`, and `restore`."
        )
    served = [change.after for change in commit.changes if change.after.status == "active"]
    if poor := [bullet.id for bullet in served if opened.stored.scoring.should_retire(bullet)]:
        note(
            f"{count(len(poor), 'bullet')} will retire at the next harmful tag, such as {poor[0]}."
        )
    opened.finish(commit)


@app.command()
def export(
    file_format: Annotated[ExportFormat, typer.Option("--format")] = "json",
    output: Annotated[
        Path | None, typer.Option("--output", "-o", help="A file; for a skill, a folder.")
    ] = None,
    playbook: PlaybookOption = None,
) -> None:
    """Print the whole playbook, or write it to a file."""
    stored = Opened(playbook).stored
    if file_format == "skill" and output is None:
        raise InputError("A skill is a folder. Name it with --output.")
    loaded = stored.load()
    if not loaded.version:
        note(f"The playbook {stored.name} is empty.")
    if output is None:
        text = write_playbook(loaded, file_format, stored.name)
        say_verbatim(text, is_json=file_format in ("json", "jsonl"))
    elif file_format == "skill":
        # A skill's name must be that of its folder.
        name = output.resolve().name
        write_file(output / "SKILL.md", write_playbook(loaded, "skill", name))
        if skill_name(name) != name:
            note(f"ADK loads it only from a folder named {skill_name(name)}.")
    else:
        write_file(output, write_playbook(loaded, file_format, stored.name))
