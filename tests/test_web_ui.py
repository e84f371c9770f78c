import pytest

from tests.support.browser import page_at, send
from tests.support.model_server import add, delta
from tests.support.processes import BIN, run, serving

pytestmark = pytest.mark.browser


@pytest.fixture(autouse=True)
def no_telemetry(env, tmp_path):
    env(HOME=tmp_path)
    run(BIN / "adk", "telemetry", "disable")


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
