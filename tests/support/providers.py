"""What each provider refuses, in its own words. Each rule names its source.

A rule takes a `Call` and returns `Http` or None. Those of Anthropic, OpenAI and Google hold for
every test. A test of a compatible server adds that server's to `ModelServer.rules`.
"""

import json
import re

from tests.support.wire import Http, OpenAI, claude_prefix, claude_thoughts

KEY_VARIABLES = {
    "gemini": "GOOGLE_API_KEY",
    "openai": "OPENAI_API_KEY",
    "ollama": "OLLAMA_API_KEY",
    "anthropic": "ANTHROPIC_API_KEY",
}


def divert(monkeypatch, library, port):
    """Sends every request of an HTTP library to loopback. Headers say where it was going."""

    def diverting(send):
        def diverted(transport, request):
            request.headers["x-meant-for"] = f"{request.url.scheme}://{request.headers['host']}"
            request.url = request.url.copy_with(scheme="http", host="127.0.0.1", port=port)
            return send(transport, request)

        return diverted

    for transport, name in [
        (library.HTTPTransport, "handle_request"),
        (library.AsyncHTTPTransport, "handle_async_request"),
    ]:
        monkeypatch.setattr(transport, name, diverting(getattr(transport, name)))


def rules_for(call):
    if call.api == "anthropic":
        return [claude_request, claude_schema, claude_cache, claude_thinking]
    if call.api == "gemini":
        return [gemini_schema, gemini_conversation]
    if call.api == "responses" or call.body["model"].startswith("gpt-"):
        return [openai_reasoning, openai_schema]
    return []


def tokens(call):
    return len(call.system + call.prompt) // 4


def output_limit(call):
    body = call.body | call.body.get("generationConfig", {})
    names = ("max_tokens", "max_completion_tokens", "max_output_tokens", "maxOutputTokens")
    return next((body[name] for name in names if name in body), None)


def _nodes(value):
    if isinstance(value, dict):
        yield value
    if isinstance(value, dict | list):
        for inner in value.values() if isinstance(value, dict) else value:
            yield from _nodes(inner)


def _longest_enum(schema):
    return max((len(node.get("enum", ())) for node in _nodes(schema)), default=0)


def _assistants(call):
    return [(n, m) for n, m in enumerate(call.body["messages"]) if m["role"] == "assistant"]


def claude_error(message, status=400, kind="invalid_request_error", headers=None, **more):
    body = {"type": "error", "error": {"type": kind, "message": message, **more}}
    return Http(status, headers=headers or {}, body=body)


def claude_request(call):
    """platform.claude.com/docs/en/models/sonnet-5-6/migration-guide"""
    if call.body.get("tool_choice", {}).get("type") in ("tool", "any"):
        return claude_error('tool_choice: type "tool" and "any" are not supported for this model.')
    for name in {"temperature", "top_p", "top_k"} & call.body.keys():
        return claude_error(f"`{name}` is deprecated for this model.")
    if call.body["messages"][-1]["role"] == "assistant":
        return claude_error(
            "This model does not support assistant message prefill. "
            "The conversation must end with a user message."
        )
    return None


def claude_schema(call):
    """platform.claude.com/docs/en/build-with-claude/structured-outputs/schema-rules"""
    for node in _nodes(call.schema):
        start = f"output_config.format.schema: For '{node.get('type')}' type, "
        if node.get("type") == "object" and node.get("additionalProperties") is not False:
            return claude_error(start + "'additionalProperties' must be explicitly set to false")
        for name in {"maxItems", "minLength", "maxLength", "minimum", "maximum"} & node.keys():
            return claude_error(start + f"property '{name}' is not supported")
    return None


def claude_cache(call):
    """github.com/anthropics/skills, in skills/claude-api/shared/prompt-caching.md"""
    marked = [node for node in _nodes(call.body) if "cache_control" in node]
    if len(marked) > 4:
        return claude_error(
            f"A maximum of 4 blocks with cache_control may be provided. Found {len(marked)}."
        )
    if any(node.get("text") == "" for node in marked):
        return claude_error("system.0: cache_control cannot be set for empty text blocks")
    return None


def claude_thinking(call):
    """platform.claude.com/docs/en/build-with-claude/preserved-thinking
    github.com/anomalyco/opencode/issues/48637, github.com/kirodotdev/KiroCrew/pull/11513
    """
    previous = None
    for number, own, before in claude_thoughts(call.body):
        if own != claude_prefix(call.body, number) or previous not in (None, before):
            return claude_error(
                f"messages.{number}.content.0: Invalid `signature` in `thinking` block. "
                "The block is bound to a different conversation."
            )
        previous = own
    return None


def openai_error(message, status=400, kind="invalid_request_error", headers=None, **more):
    error = {"message": message, "type": kind, "param": None, "code": None, **more}
    return Http(status, headers=headers or {}, body={"error": error})


def openai_reasoning(call):
    """github.com/BerriAI/litellm/issues/34569, github.com/HKUDS/LightRAG/issues/1536"""
    if call.api != "responses" and call.body.get("tools"):
        return openai_error(
            f"Function tools with reasoning_effort are not supported for {call.body['model']} in "
            "/v1/chat/completions. To use function tools, use /v1/responses or set "
            "reasoning_effort to 'none'.",
            param="reasoning_effort",
        )
    return azure_reasoning(call)


def azure_reasoning(call):
    """Whatever the deployment's name. github.com/zendev-sh/goai/issues/121"""
    if "max_tokens" in call.body:
        return openai_error(
            "Unsupported parameter: 'max_tokens' is not supported with this model. "
            "Use 'max_completion_tokens' instead.",
            param="max_tokens",
            code="unsupported_parameter",
        )
    if call.body.get("temperature", 1) != 1:
        return openai_error(
            f"Unsupported value: 'temperature' does not support {call.body['temperature']} with "
            "this model. Only the default (1) value is supported.",
            param="temperature",
            code="unsupported_value",
        )
    return None


def azure_address(call):
    """The `AzureOpenAI` client of OpenAI's SDK."""
    if not re.fullmatch(r"/openai/deployments/\w+/chat/completions\?api-version=[\w-]+", call.path):
        return Http(404, body={"error": {"code": "404", "message": "Resource not found"}})
    if "api-key" not in call.headers:
        return Http(401, body={"statusCode": 401, "message": "Unauthorized."})
    return None


def openai_schema(call):
    """github.com/moeru-ai/xsai/issues/145, github.com/vercel/ai/issues/6484"""
    start = "Invalid schema for response_format 'reply': "
    for node in (node for node in _nodes(call.schema) if node.get("type") == "object"):
        if node.get("additionalProperties") is not False:
            problem = "'additionalProperties' is required to be supplied and to be false."
            return openai_error(f"{start}In context=(), {problem}")
        if node["properties"].keys() - set(node.get("required", ())):
            problem = "'required' is required to be supplied and to be an array including every key"
            return openai_error(f"{start}In context=(), {problem} in properties.")
    if (most := _longest_enum(call.schema)) > 1000:
        return openai_error(
            f"{start}Expected at most 1000 enum values in total within a single schema when using "
            f"structured outputs, but received {most}."
        )
    return None


def gemini_error(message, status=400, kind="INVALID_ARGUMENT", **more):
    return Http(
        status, body={"error": {"code": status, "message": message, "status": kind, **more}}
    )


def gemini_schema(call):
    """github.com/googleapis/python-genai/issues/950, github.com/bethington/ghidra-mcp/issues/440"""
    if _longest_enum(call.schema) > 80:  # Google states no number; reports put it near this
        return gemini_error("Request contains an invalid argument.")
    if "additional_properties" in json.dumps(call.schema):
        return gemini_error(
            'Invalid JSON payload received. Unknown name "additional_properties" at '
            "'generation_config.response_schema': Cannot find field."
        )
    return None


def gemini_conversation(call):
    """ai.google.dev/gemini-api/docs/thought-signatures
    github.com/anomalyco/opencode/issues/45359
    """
    if call.body["contents"][-1].get("role") == "model":
        return gemini_error("Requests ending with a model turn are not supported.")
    for content in call.body["contents"]:
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and "thoughtSignature" not in calls[0]:
            return gemini_error(
                "Function call is missing a thought_signature in functionCall parts."
            )
    return None


def deepseek(call):
    """api-docs.deepseek.com/guides/thinking_mode, github.com/llm-exe/llm-exe/issues/662"""
    if call.schema:
        return openai_error("This response_format type is unavailable now")
    if call.body.get("response_format") and "json" not in (call.system + call.prompt).lower():
        return openai_error(
            "Prompt must contain the word 'json' in some form to use 'response_format' of type "
            "'json_object'."
        )
    if call.body.get("tools") and any("reasoning_content" not in m for _, m in _assistants(call)):
        return openai_error(
            "The `reasoning_content` in the thinking mode must be passed back to the API."
        )
    return None


def groq(call):
    """github.com/zeeyado/koassistant.koplugin/issues/106
    github.com/NousResearch/hermes-agent/issues/11089
    """
    if (requested := tokens(call) + output_limit(call)) > 4000:
        return openai_error(
            "Request too large for model `openai/gpt-oss-120b` in organization `org_1` service "
            f"tier `on_demand` on tokens per minute (TPM): Limit 4000, Requested {requested}, "
            "please reduce your message size and try again.",
            413,
            "tokens",
            code="rate_limit_exceeded",
        )
    for number, message in _assistants(call):
        if "reasoning_content" in message:
            return openai_error(
                f"'messages.{number}' : for 'role:assistant' the following must be satisfied"
                f"[('messages.{number}' : property 'reasoning_content' is unsupported)]"
            )
    return None


def vllm(call):
    """github.com/vllm-project/vllm/issues/20409, github.com/vllm-project/vllm/issues/30613"""
    prompt, limit = tokens(call), output_limit(call)
    if prompt + limit > 4096:
        message = (
            f"This model's maximum context length is 4096 tokens. However, you requested "
            f"{prompt + limit} tokens ({prompt} in the messages, {limit} in the completion). "
            "Please reduce the length of the messages or completion."
        )
    elif call.body.get("tools"):
        message = (
            '"auto" tool choice requires --enable-auto-tool-choice and --tool-call-parser to be set'
        )
    else:
        return None
    return openai_error(message, kind="BadRequestError", code=400)


def lm_studio(call):
    """github.com/LoadShine/tada/issues/16"""
    if call.body.get("response_format", {}).get("type") == "json_object":
        return Http(400, body={"error": "'response_format.type' must be 'json_schema' or 'text'"})
    return None


def mistral(call):
    """github.com/editor-code-assistant/eca/issues/231"""
    known = {"model", "messages", "max_tokens", "temperature", "response_format"}
    for name in call.body.keys() - known - {"tools", "tool_choice"}:
        detail = {"type": "extra_forbidden", "loc": ["body", name]}
        detail["msg"] = "Extra inputs are not permitted"
        body = {"object": "error", "message": {"detail": [detail]}, "type": "invalid_request_error"}
        return Http(422, body=body)
    return None


class Ollama:
    """As Ollama 0.24 behaves. Here a digit is a token, and so are four other characters."""

    def __init__(self, model, parameters, context=4096, capabilities=("completion", "tools")):
        self.context, self.capabilities = context, capabilities
        self.cut, self.loaded = [], []  # the prompts that it cut; the model, once it has run
        shown = {"model_info": {"general.parameter_count": parameters}}
        model.pages |= {
            "/api/show": shown | {"capabilities": list(capabilities)},
            "/api/ps": lambda _: {"models": self.loaded},
            "/api/chat": self._native,
        }
        model.rules.append(self._compatible)

    def _read(self, body):
        self.loaded = [{"name": f"{body['model']}:latest", "context_length": self.context}]
        text = "".join(OpenAI.read(body)[:2])
        digits = sum(map(str.isdigit, text))
        return digits + (len(text) - digits) // 4

    def _native(self, body):
        if (count := self._read(body)) > self.context and body.get("truncate") is False:
            return Http(400, body={"error": "the input length exceeds the context length"})
        return {"done": True, "prompt_eval_count": min(count, self.context)}

    def _compatible(self, call):
        if call.body.get("tools") and "tools" not in self.capabilities:
            name = f"registry.ollama.ai/library/{call.body['model']}:latest"
            return openai_error(f"{name} does not support tools")
        if self._read(call.body) + output_limit(call) > self.context:
            self.cut.append(call)
        return None
