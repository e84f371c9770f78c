"""What a training run is about to cost."""

from ace_agent.models.choice import choose_model, describe_models, token_budget
from ace_agent.playbook.budget import estimate_tokens
from ace_agent.playbook.markdown import count
from ace_agent.playbook.rules import text_key
from ace_agent.settings import Settings
from ace_agent.training.own_agent import describe_host
from ace_agent.training.trainer import Plan

_TOKENS_PER_CALL = 500  # of instructions and reply
_LOCAL_SECONDS_PER_CALL = 4


def describe_plan(plan: Plan, settings: Settings, max_calls: int | None) -> list[str]:
    cases = len(plan.cases) * plan.epochs
    validations = len(plan.val) * (plan.epochs + 1)
    is_replayed = plan.use_labels and (plan.host is None or plan.host.may_rerun)
    rounds = settings.check_rounds if is_replayed else 0
    likely = validations + cases * (4 if rounds else 3)
    most = validations + cases * (1 + 3 * rounds if rounds else 3)
    question = sum(estimate_tokens(case.question) for case in plan.cases) / len(plan.cases)
    tokens = likely * (question + _TOKENS_PER_CALL)
    served = (cases + validations) * token_budget(settings)
    estimate = f"Estimate: about {likely:,} model calls"
    if most > likely:
        estimate += f" ({most:,} if every lesson fails its replay)"
    estimate += f", and {tokens:,.0f} to {tokens + served:,.0f} tokens"
    if choose_model(settings, "generator").is_embedded:
        estimate += f"; some {count(round(likely * _LOCAL_SECONDS_PER_CALL / 60) or 1, 'minute')}"
    lines = [
        *describe_models(settings),
        f"Training on {count(len(plan.cases), 'case')} for {count(plan.epochs, 'epoch')}.",
        estimate + (f". The cap is {max_calls:,} calls." if max_calls else "."),
    ]
    if plan.host:
        lines.append(f"{describe_host(plan.host)} The estimate counts each run as one call.")
    if plan.host and plan.use_labels and not plan.host.may_rerun:
        lines.append("Lessons are not replayed. If its tools are safe to rerun, add --replay.")
    trained = {text_key(case.question) for case in plan.cases}
    if overlap := sum(text_key(case.question) in trained for case in plan.val):
        lines.append(f"Warning: the training data overlaps {count(overlap, 'validation case')}.")
    return lines
