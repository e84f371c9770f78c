"""What `claude-code/NAME` and `codex/NAME` share: one call is one run of the user's own command.

The command signs in by itself, so ACE never sees a credential.
"""

import asyncio
import os
import subprocess
import tempfile
from abc import ABC, abstractmethod
from contextlib import suppress
from pathlib import Path
from typing import Any, NamedTuple

import psutil
from google.adk.models.llm_request import LlmRequest
from google.adk.models.llm_response import LlmResponse
from google.genai import types

from ace_agent.base.paths import HOOKS_SWITCH
from ace_agent.base.text import one_line
from ace_agent.errors import ModelError, OutageError, QuotaError, SuspectedOutage
from ace_agent.models.capabilities import ModelProfile
from ace_agent.models.choice import HOST_PROGRAMS, HOSTS_DEFAULT, ModelChoice, host_program
from ace_agent.models.faults import hide_keys
from ace_agent.models.requests import as_json_schema

Json = dict[str, Any]


class HostReply(NamedTuple):
    text: str
    input_tokens: int  # with those that were cached
    cached_tokens: int
    output_tokens: int


class HostCommand(ABC):
    variables: tuple[tuple[str, str], ...] = ()  # that the command needs

    def __init__(self, choice: ModelChoice) -> None:
        self._choice, self._name = choice, HOST_PROGRAMS[choice.provider]
        self._program = host_program(choice)
        self._model_option = [] if choice.model == HOSTS_DEFAULT else [f"--model={choice.model}"]

    async def send(self, request: LlmRequest, profile: ModelProfile) -> LlmResponse:
        config = request.config
        if config.tools:
            raise ModelError(
                f"{self._choice.name} runs with tools off, so it cannot drive an agent that has "
                "them. Set ACE_GENERATOR_MODEL to another model."
            )
        schema = as_json_schema(config.response_schema) if config.response_schema else None
        with tempfile.TemporaryDirectory(prefix="ace-", ignore_cleanup_errors=True) as name:
            (folder := Path(name, "empty")).mkdir()
            instruction = Path(name, "instruction.md")
            text = str(config.system_instruction or "Answer the message.")
            instruction.write_bytes(text.encode(errors="replace"))  # noqa: ASYNC240 (a few KB)
            reply = await self._ask(folder, instruction, schema, _as_one_message(request))
        usage = types.GenerateContentResponseUsageMetadata(
            prompt_token_count=reply.input_tokens,
            cached_content_token_count=reply.cached_tokens,
            candidates_token_count=reply.output_tokens,
            total_token_count=reply.input_tokens + reply.output_tokens,
        )
        return LlmResponse(content=types.ModelContent(reply.text), usage_metadata=usage)

    @abstractmethod
    async def _ask(
        self, folder: Path, instruction: Path, schema: Json | None, prompt: str
    ) -> HostReply:
        """`folder` is empty. Any other file goes beside the instruction."""

    async def _run(self, folder: Path, *arguments: str, prompt: str = "") -> tuple[str, str]:
        """Returns stdout and stderr. The prompt goes to stdin, where other users cannot see it."""
        # Claude Code refuses to start where CLAUDECODE says that it is inside another session.
        inherited = {name: value for name, value in os.environ.items() if name != "CLAUDECODE"}
        try:
            process = await asyncio.create_subprocess_exec(
                self._program,
                *arguments,
                cwd=folder,
                env=inherited | dict(self.variables) | {HOOKS_SWITCH: "off"},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.PIPE,
            )
        except OSError as error:
            raise OutageError(f"Cannot run {self._program}: {error.strerror}.") from None
        try:
            out, err = await process.communicate(prompt.encode(errors="replace"))
        except asyncio.CancelledError:
            with suppress(psutil.Error):  # npm's command is a wrapper around the real one
                parent = psutil.Process(process.pid)
                for each in (*parent.children(recursive=True), parent):
                    with suppress(psutil.Error):
                        each.kill()
            await process.wait()
            raise
        return out.decode(errors="replace"), err.decode(errors="replace")

    def _said(self, text: object) -> str:
        return one_line(hide_keys(str(text).strip() or "nothing", self._choice)).rstrip(".")

    def _used_up(self, said: object) -> QuotaError:
        return QuotaError(f"{self._choice.name} is at its usage limit ({self._said(said)}).")

    def _signed_out(self, said: object) -> OutageError:
        advice = f"Run `{self._name}`, and sign in"
        return OutageError(f"{self._choice.name} is not signed in ({self._said(said)}). {advice}.")

    def _failed(self, said: object) -> SuspectedOutage:
        return SuspectedOutage(f"{self._choice.name} failed ({self._said(said)}).")

    def _did_not_start(self, said: str) -> OutageError:
        advice = f"Check that `{self._name}` works, and is up to date"
        return OutageError(f"{self._choice.name} gave no result ({self._said(said)}). {advice}.")


def _as_one_message(request: LlmRequest) -> str:
    turns = [
        (content.role, "".join(part.text or "" for part in content.parts or [] if not part.thought))
        for content in request.contents
    ]
    if len(turns) == 1:
        return turns[0][1]
    return "\n\n".join(f"{'You' if role == 'model' else 'User'}: {text}" for role, text in turns)
