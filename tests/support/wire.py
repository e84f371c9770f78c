"""The request and reply formats of the OpenAI, Gemini and Anthropic APIs."""

import hashlib
import json
import uuid
from dataclasses import dataclass, field


@dataclass
class Http:
    """An error in place of a reply."""

    status: int
    message: str = "scripted failure"
    headers: dict = field(default_factory=dict)
    body: object = None  # in place of one made from the message


def _text(value):
    if isinstance(value, list):
        return "".join(_text(item) for item in value)
    if isinstance(value, dict):
        return _text(value.get("text") or value.get("parts") or value.get("content"))
    return value or ""


class OpenAI:
    name = "openai"

    @staticmethod
    def read(body):
        """The system instruction, the other messages, and the reply schema."""
        system = [m for m in body["messages"] if m["role"] in ("system", "developer")]
        others = [m for m in body["messages"] if m not in system]
        schema = (body.get("response_format") or {}).get("json_schema", {}).get("schema")
        return _text(system), _text(others), schema

    @staticmethod
    def write(body, text, ending):
        reason = {"cut": "length", "blocked": "content_filter"}.get(ending, "stop")
        message = {"role": "assistant", "content": text}
        if ending == "refused":
            message |= {"content": None, "refusal": text}
        return {
            "id": "chatcmpl-1",
            "object": "chat.completion",
            "created": 0,
            "model": body["model"],
            "choices": [{"index": 0, "message": message, "finish_reason": reason}],
            "usage": {"prompt_tokens": 100, "completion_tokens": 20, "total_tokens": 120},
        }

    @staticmethod
    def write_call(body, name, arguments):
        reply = OpenAI.write(body, None, "stop")
        function = {"name": name, "arguments": json.dumps(arguments)}
        call = {"id": f"call_{uuid.uuid4().hex}", "type": "function", "function": function}
        reply["choices"][0]["message"]["tool_calls"] = [call]
        return reply

    @staticmethod
    def write_cut_call(body, name, arguments):
        reply = OpenAI.write_call(body, name, arguments)
        reply["choices"][0]["finish_reason"] = "length"
        function = reply["choices"][0]["message"]["tool_calls"][0]["function"]
        function["arguments"] = function["arguments"][:-3]
        return reply

    @staticmethod
    def read_embeddings(body):
        return body["input"]

    @staticmethod
    def write_embeddings(vectors):
        return {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]}


class Responses:
    name = "responses"

    @staticmethod
    def read(body):
        system = [item for item in body["input"] if item.get("role") in ("system", "developer")]
        others = [item for item in body["input"] if item not in system]
        schema = (body.get("text") or {}).get("format", {}).get("schema")
        return _text([body.get("instructions"), system]), _text(others), schema

    @staticmethod
    def write(body, text, ending):
        part = {"type": "output_text", "text": text, "annotations": []}
        if ending == "refused":
            part = {"type": "refusal", "refusal": text}
        reason = {"cut": "max_output_tokens", "blocked": "content_filter"}.get(ending)
        thought = {"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "gAAA"}
        message = {"type": "message", "id": "msg_1", "role": "assistant", "content": [part]}
        return {
            "id": "resp_1",
            "object": "response",
            "model": body["model"],
            "status": "incomplete" if reason else "completed",
            "incomplete_details": reason and {"reason": reason},
            "output": [thought, message] if text else [thought],
            "usage": {"input_tokens": 100, "output_tokens": 20, "total_tokens": 120},
        }

    @staticmethod
    def write_call(body, name, arguments, ending="stop"):
        reply = Responses.write(body, "", ending)
        call = {"type": "function_call", "id": "fc_1", "call_id": f"call_{uuid.uuid4().hex}"}
        reply["output"].append(call | {"name": name, "arguments": json.dumps(arguments)})
        return reply

    @staticmethod
    def write_cut_call(body, name, arguments):
        reply = Responses.write_call(body, name, arguments, "cut")
        reply["output"][-1]["arguments"] = reply["output"][-1]["arguments"][:-3]
        return reply


class Gemini:
    name = "gemini"

    @staticmethod
    def read(body):
        config = body.get("generationConfig", {})
        schema = config.get("responseSchema") or config.get("responseJsonSchema")
        return _text(body.get("systemInstruction")), _text(body["contents"]), schema

    @staticmethod
    def write(body, text, ending):
        usage = {"promptTokenCount": 100, "candidatesTokenCount": 20, "totalTokenCount": 120}
        if ending == "blocked":
            return {"promptFeedback": {"blockReason": "SAFETY"}, "usageMetadata": usage}
        if ending in ("refused", "malformed"):
            reason = "SAFETY" if ending == "refused" else "MALFORMED_FUNCTION_CALL"
            candidate = {"content": {}, "finishReason": reason, "finishMessage": text}
            return {"candidates": [candidate], "usageMetadata": usage}
        candidate = {
            "content": {"role": "model", "parts": [{"text": text}]},
            "finishReason": "STOP" if ending == "stop" else "MAX_TOKENS",
        }
        return {"candidates": [candidate], "usageMetadata": usage}

    @staticmethod
    def write_call(body, name, arguments):
        reply = Gemini.write(body, "", "stop")
        call = {"functionCall": {"name": name, "args": arguments}, "thoughtSignature": "c2ln"}
        reply["candidates"][0]["content"]["parts"] = [call]
        return reply

    @staticmethod
    def write_cut_call(body, name, _arguments):
        reply = Gemini.write_call(body, name, {})
        reply["candidates"][0]["finishReason"] = "MAX_TOKENS"
        return reply

    @staticmethod
    def read_embeddings(body):
        return [_text(request["content"]) for request in body["requests"]]

    @staticmethod
    def write_embeddings(vectors):
        return {"embeddings": [{"values": vector} for vector in vectors]}


def _blocks(value):
    """Text is one block, and moving a cache mark changes nothing."""
    blocks = [{"type": "text", "text": value}] if isinstance(value, str) else value or []
    return [{k: v for k, v in block.items() if k != "cache_control"} for block in blocks]


def claude_prefix(body, count=None):
    """What a thinking block after this many messages is bound to, but for other thinking."""
    messages = [
        (message["role"], block)
        for message in body["messages"][:count]
        for block in _blocks(message["content"])
        if block["type"] != "thinking"
    ]
    prefix = [_blocks(body.get("system")), _blocks(body.get("tools")), messages]
    return hashlib.sha256(json.dumps(prefix, sort_keys=True).encode()).hexdigest()[:16]


def claude_thoughts(body):
    """Each thinking block's message number, with its own prefix and that of the one before."""
    return [
        (number, *block["signature"].split("."))
        for number, message in enumerate(body["messages"])
        for block in _blocks(message["content"])
        if block["type"] == "thinking"
    ]


class Anthropic:
    name = "anthropic"

    @staticmethod
    def thinking(body):
        before = [own for _, own, _ in claude_thoughts(body)][-1:] or [""]
        signature = f"{claude_prefix(body)}.{before[0]}"
        return {"type": "thinking", "thinking": "Let me see.", "signature": signature}

    @staticmethod
    def read(body):
        schema = (body.get("output_config") or {}).get("format", {}).get("schema")
        return _text(body.get("system")), _text(body["messages"]), schema

    @staticmethod
    def write(body, text, ending):
        reason = {"stop": "end_turn", "cut": "max_tokens"}.get(ending, "refusal")
        said = [Anthropic.thinking(body), {"type": "text", "text": text}]
        content = said if text and ending != "refused" else []
        details = {"type": "refusal", "category": "cyber", "explanation": text}
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reason,
            "stop_details": details if ending == "refused" else None,
            "usage": {"input_tokens": 100, "output_tokens": 20},
        }

    @staticmethod
    def write_call(body, name, arguments):
        call = {"id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}
        content = [Anthropic.thinking(body), {"type": "tool_use", **call}]
        return Anthropic.write(body, "", "stop") | {"content": content, "stop_reason": "tool_use"}

    @staticmethod
    def write_cut_call(body, name, _arguments):
        return Anthropic.write_call(body, name, {}) | {"stop_reason": "max_tokens"}


def format_at(path):
    if "/responses" in path:
        return Responses
    if "Content" in path:
        return Gemini
    return Anthropic if "/messages" in path else OpenAI
