"""Earlier questions and answers, read from the session's events."""

from dataclasses import dataclass

from google.adk.sessions import Session


@dataclass
class Exchange:
    invocation_id: str
    question: str
    answer: str
    is_latest: bool = True  # no question has been asked since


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
            if exchanges:
                exchanges[-1].is_latest = True
        elif event.error_code == "NO_ANSWER" and exchanges:
            exchanges[-1].is_latest = False
        elif event.author == "StateInitializer" and state.get("user_query"):
            question = str(state["user_query"])
            # Feedback sets `user_query` too, to the question that it is about.
            if exchanges and question != exchanges[-1].question:
                exchanges[-1].is_latest = False
        elif event.author == "Generator" and isinstance(state.get("generator_output"), dict):
            answer = str(state["generator_output"].get("final_answer", ""))
            exchanges.append(Exchange(event.invocation_id, question, answer))
    return exchanges
