"""`claude-code/NAME`: the user's own Claude Code, as a model."""

import json
from pathlib import Path

from ace_agent.errors import ModelError
from ace_agent.models.clients.host_command import HostCommand, HostReply, Json

_OPTIONS = (
    "-p",
    "--output-format=json",
    "--no-session-persistence",
    "--tools=",
    # No hooks, plugins or CLAUDE.md. `--bare` would also leave out a subscription's sign-in.
    "--safe-mode",
    "--strict-mcp-config",
    "--disable-slash-commands",
)


class ClaudeCodeClient(HostCommand):
    variables = (
        # Even with tools off, it would read the file that an `@path` in a transcript names.
        ("CLAUDE_CODE_DISABLE_ATTACHMENTS", "1"),
        ("CLAUDE_CODE_MAX_RETRIES", "2"),  # its usual number would outlast our time-out
    )

    async def _ask(
        self, folder: Path, instruction: Path, schema: Json | None, prompt: str
    ) -> HostReply:
        options = [*_OPTIONS, *self._model_option, "--system-prompt-file", str(instruction)]
        options += ["--json-schema", json.dumps(schema)] if schema else []
        out, err = await self._run(folder, *options, prompt=prompt)
        try:
            printed = json.loads(out)
            result = dict(printed[-1] if isinstance(printed, list) else printed)  # with `verbose`
        except (ValueError, TypeError, IndexError):
            raise self._did_not_start(err or out) from None
        if result.get("is_error"):
            raise self._error(result)
        structured, used = result.get("structured_output"), result.get("usage") or {}
        text = result.get("result") or ""
        cached = used.get("cache_read_input_tokens", 0)
        sent = used.get("input_tokens", 0) + used.get("cache_creation_input_tokens", 0) + cached
        return HostReply(
            text if structured is None else json.dumps(structured, ensure_ascii=False),
            sent,
            cached,
            used.get("output_tokens", 0),
        )

    def _error(self, result: Json) -> ModelError:
        said = result.get("result") or result.get("errors") or result.get("subtype")
        status, kind = result.get("api_error_status"), result.get("api_error")
        if status == 429 or kind == "usage_limit_reached":
            return self._used_up(said)
        if status == 401 or kind == "no_credential":
            return self._signed_out(said)
        return self._failed(said)
