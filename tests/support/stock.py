"""An agent with one tool, and cases for it."""

import ace_agent
from tests.support.host import agent, call, question_in

STOCK = {"lamp": "4", "sofa": "2", "desk": "9"}
CASES = [(f"stock of {item}", amount) for item, amount in STOCK.items()]
SHOWN = 'For "stock of lamp", call count with {"item": "lamp"}'


def count(item: str):
    """Count an item."""
    return STOCK.get(item, "none")


def counter(spell):
    """An agent that looks up whatever `spell` makes of the item and the request."""

    def reply(request):
        if result := request.contents[-1].parts[0].function_response:
            return result.response["result"]
        return call("count", item=spell(question_in(request).split()[-1], request))

    return agent(reply, tools=[count])


def train(own, cases=CASES, **options):
    return ace_agent.train(cases, agent=own, replay=True, concurrency=1, **options)
