"""The last line of the developer agent's feedback, which a small Curator takes at its word."""

MENDED = "This was seen to work: "  # and then a lesson
UNMENDED = "No changed command was recognised as a lasting mend."
