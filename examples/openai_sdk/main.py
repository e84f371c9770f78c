"""A shop's assistant on the OpenAI SDK. The lines marked `# ACE` make it learn.

    MODEL=NAME uv run examples/openai_sdk/main.py

Type a question on each line. The SDK reads OPENAI_API_KEY and OPENAI_BASE_URL. To correct the
last answer from any other process, use the chat id that it prints:

    ace_agent.feedback(session_id=CHAT_ID, correct_answer="Returns are free for 30 days.")
"""

import json
import os
import sys
import uuid

from openai import OpenAI

from ace_agent import Ace  # ACE

ORDERS = {"A-17": "shipped", "A-42": "packing"}
FIND_ORDER = {
    "name": "find_order",
    "description": "Look up the status of an order.",
    "parameters": {
        "type": "object",
        "properties": {"order_id": {"type": "string"}},
        "required": ["order_id"],
    },
}
TOOLS = [{"type": "function", "function": FIND_ORDER}]

client = OpenAI()
ace = Ace("shop")  # ACE


def find_order(order_id: str) -> dict[str, str]:
    return {"status": ORDERS[order_id]} if order_id in ORDERS else {"error": "No such order."}


def answer(question: str, messages: list, chat_id: str) -> str:
    lessons = ace.select(question, session_id=chat_id)  # ACE
    question = lessons.added + question  # ACE
    messages.append({"role": "user", "content": question})
    while True:
        completion = client.chat.completions.create(
            model=os.environ["MODEL"],
            messages=messages,
            tools=TOOLS,
        )
        reply = completion.choices[0].message
        messages.append(reply)
        if not reply.tool_calls:
            ace.record(lessons.id, messages=messages, tools=TOOLS)  # ACE
            return reply.content
        for call in reply.tool_calls:
            result = json.dumps(find_order(**json.loads(call.function.arguments)))
            messages.append({"role": "tool", "tool_call_id": call.id, "content": result})


if __name__ == "__main__":
    if not os.environ.get("MODEL"):
        sys.exit("Set MODEL to a model that can call tools through Chat Completions.")
    chat_id = uuid.uuid4().hex
    messages = [{"role": "system", "content": "You help the customers of a shop. Be brief."}]
    print(f"Chat {chat_id}", flush=True)
    for question in filter(None, map(str.strip, sys.stdin)):
        print(answer(question, messages, chat_id), flush=True)
