import threading

import pytest

from tests.support.browser import page_at, send
from tests.support.model_server import Http, add, answer, delta
from tests.support.processes import BIN, run, serving

pytestmark = pytest.mark.browser


@pytest.fixture(autouse=True)
def no_telemetry(env, tmp_path):
    env(HOME=tmp_path)
    run(BIN / "adk", "telemetry", "disable")


def test_a_wait_is_shown_until_the_answer_takes_its_place(model):
    is_seen = threading.Event()
    model.next("generator", lambda _: is_seen.wait(100) and "{'final_answer': 'At last'}")
    with serving(BIN / "ace", "serve") as server, page_at(str(server.base_url)) as page:
        page.get_by_placeholder("Type a message").fill("Hello")
        page.get_by_placeholder("Type a message").press("Enter")
        notice = page.locator("markdown", has_text="Waiting for openai/scripted")
        notice.wait_for()
        is_seen.set()
        page.locator("markdown", has_text="At last").wait_for()
        notice.wait_for(state="detached", timeout=20_000)


def test_correct_restart_and_see_the_lesson_used(model):
    with serving(BIN / "ace", "serve") as server, page_at(str(server.base_url)) as page:
        send(page, "Which form for a refund?")
        page.get_by_text("I do not know.").wait_for()
        send(page, "/correct R-17")
        assert "answer R-17" in page.locator("pre", has_text="+ [general-00001]").inner_text()
        assert '"final_answer"' not in page.inner_text("body")

    with serving(BIN / "ace", "serve") as server, page_at(str(server.base_url)) as page:
        hostile = "<img src=x id=planted> ![x](x) **not bold**"
        model.next("curator", delta(add(hostile)))
        send(page, "Which form for a refund?")
        assert "R-17" in page.locator("markdown", has_text="Bullets used").inner_text()
        send(page, "/pbs")
        page.locator("li", has_text=hostile).wait_for()
        assert page.locator("markdown img").count() == 0

        model.next("generator", answer("List<String> and 2*3*4\n```\nopen"), Http(400, "No luck"))
        send(page, "Which type?")
        page.locator("markdown p", has_text="List<String> and 2*3*4").wait_for()
        send(page, "And now?")
        page.get_by_text("No luck").wait_for()
        assert page.inner_text("body").count("No luck") == 1
