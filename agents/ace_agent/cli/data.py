"""`ace data`."""

from pathlib import Path
from typing import Annotated

import typer

from ace_agent.base.text import clip, count, unescaped_json
from ace_agent.cli.options import AnswerColumn, ContextColumn, JsonOption, QuestionColumn, Sheet
from ace_agent.cli.terminal import note, say, say_json
from ace_agent.training.data import read_cases

PREVIEW_CASES = 5


app = typer.Typer(help="Look at a data set.", no_args_is_help=True)


@app.command()
def show(
    file: Annotated[Path, typer.Argument(help="CSV, TSV, JSON, JSONL, xlsx or an ADK eval set.")],
    as_json: JsonOption = False,
    limit: Annotated[
        int | None, typer.Option(min=0, metavar="N", help="Print only the first N cases.")
    ] = None,
    question_column: QuestionColumn = None,
    answer_column: AnswerColumn = None,
    context_column: ContextColumn = None,
    sheet: Sheet = None,
) -> None:
    """Show a file's cases as training would read them."""
    cases = read_cases(
        file,
        question_column=question_column,
        answer_column=answer_column,
        context_column=context_column,
        sheet=sheet,
        need_answers=False,
    )
    if as_json:
        for case in cases[:limit]:
            say_json({"question": case.question, "answer": case.answer}, indent=None)
    else:
        for case in cases[: PREVIEW_CASES if limit is None else limit]:
            say(f"{case.origin}\n  Q: {_short(case.question)}\n  A: {_short(case.answer or '-')}")
            for name, value in case.setting.items():
                if value:
                    say(f"  {name}: {_short(unescaped_json(value))}")
        say(count(len(cases), "case"))
    unanswered = [case for case in cases if case.answer is None]
    if len(unanswered) == len(cases):
        note("No answers found. If the file has them, name their column with --answer-column.")
    elif unanswered:
        note(f"No answer for {len(unanswered):,} of {len(cases):,}, first {unanswered[0].origin}.")


def _short(text: str) -> str:
    return clip(" ".join(text.split()), 200)
