"""Skills: folders of instructions for one kind of task."""
