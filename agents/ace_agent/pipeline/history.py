"""Earlier questions and answers, read from the session's events."""

from dataclasses import dataclass

from google.adk.sessions import Session


@dataclass(frozen=True)
class Exchange:
    invocation_id: str
    question: str
    answer: str


def answered(session: Session) -> list[Exchange]:
    """The turns that got an answer, oldest first, without those that were rewound."""
    exchanges: list[Exchange] = []
    count_before: dict[str, int] = {}
    question = ""
    for event in session.events:
        count_before.setdefault(event.invocation_id, len(exchanges))
        state = event.actions.state_delta
        if rewound := event.actions.rewind_before_invocation_id:
            del exchanges[count_before.get(rewound, len(exchanges)) :]
        elif event.author == "StateInitializer" and state.get("user_query"):
            question = str(state["user_query"])
        elif event.author == "Generator" and isinstance(state.get("generator_output"), dict):
            answer = str(state["generator_output"].get("final_answer", ""))
            exchanges.append(Exchange(event.invocation_id, question, answer))
    return exchanges
