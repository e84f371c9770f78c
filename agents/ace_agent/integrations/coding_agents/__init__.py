"""Claude Code and Codex: their transcripts, and installing the hooks."""
