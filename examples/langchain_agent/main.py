"""A shop's assistant on LangChain. The lines marked `# ACE` make it learn.

    MODEL=openai:NAME uv run examples/langchain_agent/main.py

Type a question on each line. MODEL is any that LangChain knows, with its provider's key set. To
correct the last answer from any other process, use the chat id that it prints:

    ace_agent.feedback(session_id=CHAT_ID, correct_answer="Returns are free for 30 days.")
"""

import os
import sys
import uuid

from langchain.agents import create_agent
from langgraph.checkpoint.memory import InMemorySaver

from ace_agent.langchain import AceMiddleware  # ACE

ORDERS = {"A-17": "shipped", "A-42": "packing"}


def find_order(order_id: str) -> dict[str, str]:
    """Look up the status of an order."""
    return {"status": ORDERS[order_id]} if order_id in ORDERS else {"error": "No such order."}


if __name__ == "__main__":
    if not os.environ.get("MODEL"):
        sys.exit("Set MODEL to a model that can call tools, as PROVIDER:NAME.")
    agent = create_agent(
        os.environ["MODEL"],
        tools=[find_order],
        system_prompt="You help the customers of a shop. Be brief.",
        checkpointer=InMemorySaver(),
        middleware=[AceMiddleware("shop")],  # ACE
    )
    chat_id = uuid.uuid4().hex
    print(f"Chat {chat_id}", flush=True)
    for question in filter(None, map(str.strip, sys.stdin)):
        result = agent.invoke(
            {"messages": [{"role": "user", "content": question}]},
            {"configurable": {"thread_id": chat_id}},
        )
        print(result["messages"][-1].text, flush=True)
