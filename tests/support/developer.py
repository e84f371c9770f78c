"""Scripting the developer agent's model."""

import json
import sys

import psutil

from tests.support.model_server import ToolCall


def tool(tool_name, /, **arguments):
    return ToolCall(tool_name, arguments)


def python(code, tool_name="run_command", **more):
    return tool(tool_name, command=[sys.executable, "-c", code], **more)


def results(model):
    """What the tools returned, as the model last saw it."""
    messages = model.calls_to("other")[-1].body["messages"]
    return [json.loads(message["content"]) for message in messages if message["role"] == "tool"]


def is_running(pid):
    try:
        return psutil.Process(int(pid)).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
