"""Options that many commands take."""

from typing import Annotated

import typer

PlaybookOption = Annotated[
    str | None,
    typer.Option(
        "--playbook",
        metavar="NAME",
        help="The playbook to use, instead of ACE_PLAYBOOK; . is this project's.",
    ),
]
OnlyPlaybook = Annotated[
    str | None,
    typer.Option("--playbook", metavar="NAME", help="Only this playbook, and not the whole store."),
]
JsonOption = Annotated[bool, typer.Option("--json", help="Print JSON, for scripts.")]
Instruction = Annotated[str | None, typer.Option(help="What to do with each question.")]
Choices = Annotated[str | None, typer.Option(metavar="A,B,C", help="The only answers allowed.")]
