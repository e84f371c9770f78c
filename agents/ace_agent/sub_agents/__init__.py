"""The steps of the cycle. Each calls a stage of `learning`, and shows its result in the chat."""
