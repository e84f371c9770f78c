"""The playbook page, in Chromium."""

import pytest

from tests.support.browser import page_at, send
from tests.support.chat import Chat
from tests.support.model_server import Http, add, answer, delta, lesson
from tests.support.processes import BIN, run, serving, wait_until

pytestmark = pytest.mark.browser

HOSTILE = "\"'></textarea></title><img src=x id=planted><script>alert(1)</script>{{7*7}}"


def press(page, name):
    page.get_by_role("button", name=name, exact=True).first.click()


def open_tab(page, name):
    page.get_by_role("navigation", name="Views").get_by_role("link", name=name).click()


def test_a_person_edits_a_playbook_and_rolls_back(model, contents):
    name = "team/user:a b@example.org"
    with serving() as server, page_at(f"{server.base_url}/ace/bullets?playbook={name}") as page:
        page.get_by_label("Lesson").fill("Refunds need form R-17.")
        press(page, "Add")
        page.get_by_label("Search").fill("refunds")
        page.keyboard.press("Enter")
        page.wait_for_url("**q=refunds**")
        page.get_by_role("link", name="Refunds need form").click()
        page.get_by_text("Edit", exact=True).press("Enter")
        page.get_by_label("Lesson").fill("Refunds need form R-18.")
        press(page, "Save")
        assert (page.inner_text("del"), page.inner_text("ins")) == ("17", "18")
        for button in ("Pin", "Unpin", "Remove", "Restore"):
            press(page, button)
        open_tab(page, "History")
        assert contents("--playbook", name) == ["Refunds need form R-18."]
        page.get_by_role("link", name="Version 1").click()
        page.get_by_text("Go back to this version").click()
        press(page, "Roll back to version 1")
        assert "Rolled back" in page.get_by_role("status").inner_text()
    assert (contents("--playbook", name), contents()) == (["Refunds need form R-17."], [])


def test_a_correction_is_retried_reviewed_and_learned(model, env, contents):
    env(ACE_REVIEW="true", ACE_LEARN_ATTEMPTS=1, ACE_RETRIES=0)
    with serving() as server, page_at(f"{server.base_url}/ace") as page:

        def wait_for_status(holds):
            wait_until(lambda: holds(server.get("/ace/api/status").json()))

        Chat(server).say("Which form?")
        open_tab(page, "Answers")
        press(page, "Bad")
        page.get_by_role("button", name="Bad", pressed=True).wait_for()
        wait_for_status(lambda status: not any(status["queue"].values()))
        model.next("reflector", Http(500))
        page.get_by_text("Correct it").click()
        page.get_by_label("Correct answer").fill("R-17")
        press(page, "Send")
        wait_for_status(lambda status: status["queue"]["failed"])
        open_tab(page, "Queue")
        press(page, "Retry")
        wait_for_status(lambda status: status["held"])
        open_tab(page, "Review")
        press(page, "Approve")
        page.get_by_text("Nothing to review").wait_for()
    assert contents() == [lesson("Which form?", "R-17")]


def test_hostile_text_is_text_and_fits_a_phone(model, env, load):
    env(ACE_REVIEW="true", ACE_LEARN_ATTEMPTS=1, ACE_RETRIES=0)
    load({"content": HOSTILE + "w" * 300, "section": HOSTILE})
    model.always["generator"] = answer(HOSTILE)
    model.next("curator", delta(add(HOSTILE)), Http(500))
    with serving() as server, page_at(f"{server.base_url}/ace") as page:
        for _ in range(2):
            Chat(server).say(HOSTILE)
        complaints = []
        page.on("console", lambda message: complaints.append(message.text))
        page.set_viewport_size({"width": 360, "height": 700})
        views = "bullets", "bullet?id=b-1", "history", "version?version=1", "review", "answers"
        for path in ("/ace", *(f"/ace/{view}" for view in (*views, "queue"))):
            page.goto(f"{server.base_url}{path}")
            assert HOSTILE in page.inner_text("main"), path
            assert page.locator("#planted, script").count() == 0, path
            assert page.evaluate("document.documentElement.scrollWidth") == 360, path
        assert complaints == []  # such as a breach of the Content-Security-Policy


def test_with_a_token_the_chat_works_and_links_to_the_page(model, env, tmp_path):
    env(HOME=tmp_path, ACE_API_TOKEN="a-long-token-for-these-tests")
    run(BIN / "adk", "telemetry", "disable")
    with serving(BIN / "ace", "serve") as server, page_at(str(server.base_url)) as page:
        page.get_by_label("Token").fill("a-long-token-for-these-tests")
        press(page, "Sign in")
        send(page, "Which form?")
        send(page, "/correct R-17")
        assert page.evaluate("document.cookie") == ""
        page.get_by_role("link", name="Open the playbook").click()
        page.get_by_role("link", name="answer R-17").wait_for()
        press(page, "Sign out")
        page.get_by_label("Token").wait_for()


def test_text_typed_before_the_sign_in_lapsed_is_saved(model, env, contents):
    env(ACE_API_TOKEN="a-long-token-for-these-tests")
    with serving() as server, page_at(f"{server.base_url}/ace/bullets") as page:

        def sign_in():
            page.get_by_label("Token").fill("a-long-token-for-these-tests")
            press(page, "Sign in")

        sign_in()
        page.get_by_label("Lesson").fill(f"{HOSTILE}\nSecond line.")
        page.context.clear_cookies()
        press(page, "Add")
        sign_in()
        assert "Added" in page.get_by_role("status").inner_text()
    assert contents() == [f"{HOSTILE}\nSecond line."]


def test_a_rated_answer_stays_in_view_while_new_ones_arrive(model):
    with serving() as server:
        for number in range(12):
            Chat(server).say(f"Question {number}?")
        with page_at(f"{server.base_url}/ace/answers") as page:
            for number in range(5):
                Chat(server).say(f"Newer {number}?")
            card = page.locator("article", has_text="Question 4?")
            card.get_by_role("button", name="Bad").click()
            rated = card.get_by_role("button", name="Bad", pressed=True)
            page.wait_for_url("**done=feedback**")
            assert card.bounding_box()["y"] > 100 and rated.bounding_box()["y"] < 700
