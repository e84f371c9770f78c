"""A scripted model that obeys its bullets and believes its feedback. It proves no learning."""

from tests.support.model_server import add, answer, delta, lesson, reflection, update


def rules_in(call, question):
    """The bullets in the prompt that answer the question, as {id: answer}."""
    start = lesson(question, "")
    return {
        i: text.removeprefix(start) for i, text in call.bullets.items() if text.startswith(start)
    }


def generator(call):
    rules = rules_in(call, call.question).items()
    return next((answer(said, bullet) for bullet, said in rules), answer("I do not know."))


def reflector(call):
    right, said = call.quoted("correct_answer"), call.quoted("attempt")
    followed = [i for i, value in rules_in(call, call.question).items() if value == said]
    if "rated bad" in call.prompt or (right and said is None):  # a small model sees no attempt
        insight = lesson(call.question, right) if right else ""
        return reflection(insight, dict.fromkeys(followed, "harmful"), "The answer was wrong.")
    return reflection(tags=dict.fromkeys(followed, "helpful"))


def rewriting_curator(call):
    if not (insight := call.quoted("insight")):
        return delta()
    others = [i for i in rules_in(call, call.question) if call.bullets[i] != insight]
    return delta(update(others[0], insight) if others else add(insight))


def adding_curator(call):
    return delta(*map(add, filter(None, [call.quoted("insight")])))


CURATORS = {"rewrites": rewriting_curator, "adds": adding_curator, "nothing": lambda _: delta()}


def believe(model, curator="rewrites"):
    model.always |= {"generator": generator, "reflector": reflector, "curator": CURATORS[curator]}
