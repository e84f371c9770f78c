"""`AceMiddleware`, for agents made with LangChain's `create_agent`."""

try:
    from ace_agent.integrations.langchain.middleware import AceMiddleware
except ImportError as error:
    if not (error.name or "").startswith(("langchain", "langgraph")):
        raise
    raise ImportError(
        "AceMiddleware needs LangChain 1.7 or later. Install ace-agent with its `langchain` extra.",
        name=error.name,
    ) from error

__all__ = ["AceMiddleware"]
