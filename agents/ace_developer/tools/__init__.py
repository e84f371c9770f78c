"""What the agent can do. ADK turns each function and its docstring into a tool."""
