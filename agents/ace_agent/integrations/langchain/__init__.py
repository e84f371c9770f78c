"""Learning for a LangChain agent."""
