"""OpenTelemetry spans for learning. They go wherever ADK's own go, and hold no one's text."""

from contextlib import AbstractContextManager

from opentelemetry import trace

_TRACER = trace.get_tracer("ace_agent")


def span(name: str, playbook: str) -> AbstractContextManager[trace.Span]:
    return _TRACER.start_as_current_span(
        f"ace.{name}",
        attributes={"ace.playbook": playbook},
        record_exception=False,
        set_status_on_exception=False,
    )
