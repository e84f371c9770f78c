"""Playbook files: our own exports, and those of other tools."""

from ace_agent.playbook.formats.entries import PlaybookFile
from ace_agent.playbook.formats.reading import read_playbook
from ace_agent.playbook.formats.writing import ExportFormat, skill_name, write_playbook

__all__ = ["ExportFormat", "PlaybookFile", "read_playbook", "skill_name", "write_playbook"]
