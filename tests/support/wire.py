"""The request and reply formats of the OpenAI, Gemini and Anthropic APIs."""

import json
import uuid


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
        reason = {"stop": "stop", "cut": "length", "blocked": "content_filter"}[ending]
        message = {"role": "assistant", "content": text}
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
    def read_embeddings(body):
        return body["input"]

    @staticmethod
    def write_embeddings(vectors):
        return {"data": [{"index": n, "embedding": vector} for n, vector in enumerate(vectors)]}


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
        candidate = {
            "content": {"role": "model", "parts": [{"text": text}]},
            "finishReason": "STOP" if ending == "stop" else "MAX_TOKENS",
        }
        return {"candidates": [candidate], "usageMetadata": usage}

    @staticmethod
    def write_call(body, name, arguments):
        reply = Gemini.write(body, "", "stop")
        call = {"functionCall": {"name": name, "args": arguments}}
        reply["candidates"][0]["content"]["parts"] = [call]
        return reply

    @staticmethod
    def read_embeddings(body):
        return [_text(request["content"]) for request in body["requests"]]

    @staticmethod
    def write_embeddings(vectors):
        return {"embeddings": [{"values": vector} for vector in vectors]}


class Anthropic:
    name = "anthropic"

    @staticmethod
    def read(body):
        tools = body.get("tools") or [{}]
        schema = (body.get("output_config") or {}).get("format", {}).get("schema")
        schema = schema or (tools[0].get("input_schema") if len(tools) == 1 else None)
        return _text(body.get("system")), _text(body["messages"]), schema

    @staticmethod
    def write(body, text, ending):
        reason = {"stop": "end_turn", "cut": "max_tokens", "blocked": "refusal"}[ending]
        content = [{"type": "text", "text": text}] if text else []
        if body.get("tools") and ending == "stop" and text.startswith("{"):
            call = {"id": "toolu_1", "name": body["tools"][0]["name"], "input": json.loads(text)}
            content, reason = [{"type": "tool_use", **call}], "tool_use"
        return {
            "id": "msg_1",
            "type": "message",
            "role": "assistant",
            "model": body["model"],
            "content": content,
            "stop_reason": reason,
            "usage": {"input_tokens": 100, "output_tokens": 20},
        }

    @staticmethod
    def write_call(body, name, arguments):
        call = {"id": f"toolu_{uuid.uuid4().hex}", "name": name, "input": arguments}
        content = [{"type": "tool_use", **call}]
        return Anthropic.write(body, "", "stop") | {"content": content, "stop_reason": "tool_use"}


def format_at(path):
    if "Content" in path:
        return Gemini
    return Anthropic if "/messages" in path else OpenAI
