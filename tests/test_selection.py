"""Which bullets the Generator is served."""

import json
import threading

import pytest

from tests.support.chat import Chat
from tests.support.model_server import add, answer, bag_of_words, delta, reflection
from tests.support.processes import BIN, ROOT, run, wait_until


def filler(count):
    return [f"Ledger entry {n} is filed under shelf {n % 37} in the archive." for n in range(count)]


@pytest.fixture
def served(model, ace, env):
    """Asks beyond the budget, and returns the texts that the Generator saw."""
    env(ACE_TOKEN_BUDGET=300)

    def ask(question):
        assert ace("ask", question).code == 0
        return list(model.calls_to("generator")[-1].bullets.values())

    return ask


def test_within_the_budget_the_prefix_survives_tags_and_additions(load, chat, model):
    first, second = load("Zebras first.", {"content": "Apples second.", "section": "fruit"})
    model.next("reflector", reflection("New.", tags={first: "harmful", second: "helpful"}))
    model.next("curator", delta(add("Third.", section="animals")))
    for question in ("Apples?", "Zebras?"):
        Chat(chat.client).say(question)
    before, after = model.calls_to("generator")
    assert before.system == after.system
    assert after.prompt.startswith(before.prompt.partition("\n\nQuestion")[0])
    assert list(after.bullets.values()) == ["Zebras first.", "Apples second.", "Third."]


def test_a_cycle_stays_small_in_a_large_playbook(load, chat, model):
    load(*(text * 4 + " Zebra." * (n % 10 == 0) for n, text in enumerate(filler(3000))))
    model.next("generator", lambda call: answer("All of them", *call.bullets))
    model.next("reflector", reflection("Ledger entries are filed under a shelf."))
    chat.say("Which ledger entry is about a zebra?")
    assert 25_000 < len(model.calls[0].prompt) < 32_000 + 2_000
    assert sum(len(call.system + call.prompt) for call in model.calls) < 55_000


def test_beyond_the_budget_pinned_and_relevant_bullets_are_served(load, served):
    load(*filler(200), "Refunds take five days.", {"content": "Be polite.", "pinned": True})
    assert served("When is the refund?") == ["Be polite.", "Refunds take five days."]
    assert served("What is the capital of Peru?") == ["Be polite."]


def test_words_too_common_to_rank_by_still_match_together(load, served):
    load("alpha beta", *(f"{word} {n}" for word in ("alpha", "beta") for n in range(2100)))
    assert served("alpha beta?")[0] == "alpha beta"


@pytest.mark.parametrize(
    ("question", "lesson"),
    [
        ("退款需要多久", "退款通常需要五个工作日。"),
        ("パスワードを忘れた", "パスワードは設定画面で再設定する。"),
    ],
)
def test_keywords_work_without_spaces(load, served, question, lesson):
    load(*filler(50), "会议室在三楼。", "会議は月曜日に行う。", lesson)
    assert served(question) == [lesson]


def test_a_bullet_is_found_by_its_redacted_source(load, served, model, ace, stored):
    load(*filler(50))
    model.next("curator", delta(add("Use form R-17.")))
    ace("ask", "I am kim@example.com and my parcel arrived smashed")
    (source,) = list(stored().values())[-1]["sources"]
    assert source["question"] == "I am [email] and my parcel arrived smashed"
    assert served("A smashed parcel!") == ["Use form R-17."]
    assert "smashed" not in json.dumps(ace("ask", "/pb", "--json").json)


@pytest.mark.parametrize(
    "weaker", [{"harmful": 1}, {"helpful": 0}, {"updated_at": "2020-01-01T00:00:00+00:00"}]
)
def test_track_record_and_disuse_order_equal_matches(load, served, weaker):
    strong, weak = {"content": "Refund rule one.", "helpful": 2}, {"content": "Refund rule two."}
    load(*filler(50), strong, strong | weak | weaker)
    assert served("Refund?") == ["Refund rule one.", "Refund rule two."]


def test_long_questions_are_matched_on_what_differs(load, served, model, ace, stored):
    topics = ["Goodwill", "Leases", "Pensions", "Dividends"]
    before = f"Choose from {', '.join(topics)}. " + " ".join(f"Rule {n}." for n in range(400))
    after = " ".join(f"Closing remark {n}." for n in range(200))
    cases = ["premium paid over book value", "rented office space", "retired staff", "cash payout"]
    load(*filler(50))
    for topic, case in zip(topics, cases, strict=True):
        model.next("curator", delta(add(f"Answer {topic}.")))
        ace("ask", f"{before} Case: {case} {after}")
    assert "retired staff" in list(stored().values())[-2]["sources"][0]["question"]
    assert served(f"{before} Case: staff who have retired {after}")[0] == "Answer Pensions."


def test_finer_questions_keep_their_own_sentences(model, ace, stored):
    path = ROOT.parent / "shared" / "data" / "finer" / "sample.jsonl"
    if not path.is_file():
        pytest.skip("the FiNER sample is not beside the checkout")
    for number, line in enumerate(path.read_text().splitlines()[:4]):
        model.next("curator", delta(add(f"Lesson {number}.")))
        ace("ask", json.loads(line)["context"])
    last = list(stored().values())[-1]["sources"][0]["question"]
    assert "XBRL expert" not in last and "best tag for entity" not in last and len(last) > 200


def test_a_server_notices_what_another_process_commits(load, start, model):
    load(*filler(50))
    chat = Chat(start(ACE_TOKEN_BUDGET=100))
    chat.say("Refund?")
    added = json.loads(run(BIN / "ace", "playbook", "add", "Refunds are slow.", "--json").stdout)
    chat.say("Refund?")
    run(BIN / "ace", "playbook", "remove", added["changes"][0]["after"]["id"])
    chat.say("Refund?")
    assert [len(call.bullets) for call in model.calls_to("generator")] == [0, 1, 0]


@pytest.mark.parametrize("provider", ["openai", "gemini"])
def test_embeddings_find_what_keywords_miss_and_are_cached(load, served, model, env, provider):
    load(*filler(50), "Walk the dog daily.")
    assert served("Hound?") == []
    env(ACE_EMBEDDINGS="openai/scripted")
    if provider == "gemini":
        env(
            ACE_EMBEDDINGS="gemini-embedding-001",
            ACE_EMBEDDINGS_BASE_URL=model.url,
            GOOGLE_API_KEY="dummy",
        )
    assert served("Hound?") == ["Walk the dog daily."]
    assert served("A hound?") == ["Walk the dog daily."]
    assert model.embedded.count("Walk the dog daily.") == 1


def test_keywords_serve_while_vectors_fill_in(load, start, model):
    load("Walk the dog daily.", *filler(300))
    may_go_on = threading.Event()

    def slowly(text):
        if text.startswith("Ledger"):
            may_go_on.wait(60)
        return bag_of_words(text)

    model.embed = slowly
    client = start(ACE_EMBEDDINGS="openai/scripted", ACE_TOKEN_BUDGET=100)
    assert "Walk the dog" in Chat(client).say("/pbq dog").text
    assert "No bullet" in Chat(client).say("/pbq hound").text
    may_go_on.set()
    wait_until(lambda: "Walk the dog" in Chat(client).say("/pbq hound").text)


def test_keywords_serve_when_embeddings_fail(load, served, model, env, caplog):
    def broken(_text):
        raise ConnectionError

    load(*filler(50), "Walk the dog daily.")
    model.embed = broken
    env(ACE_EMBEDDINGS="openai/scripted")
    assert served("Dog?") == ["Walk the dog daily."]
    assert caplog.text.count("Keywords serve alone") == 1


@pytest.mark.local_model
def test_the_local_embedder_matches_by_meaning(load, served, env):
    load(
        *filler(50),
        "Reimbursements arrive within five days.",
        "退款通常需要五个工作日。",
        "会议室在三楼。",
    )
    env(ACE_EMBEDDINGS=None)
    assert served("How long until I get my money back?")[0].startswith("Reimbursements")
    assert served("退款") == ["退款通常需要五个工作日。"]


def test_a_long_question_asked_again_is_not_taken_for_boilerplate(load, served):
    load(*filler(50), "Check the IBAN when a transfer bounces.")
    story = "My transfer bounced. " + " ".join(f"Detail {n}x." for n in range(60))
    for ending in ("", " What now?", " Any ideas?", " Help!", " Hello?"):
        assert "Check the IBAN when a transfer bounces." in served(story + ending)


def test_the_curator_sees_the_neighbours_of_a_long_recurring_lesson(load, model, ace):
    lesson = "Check the IBAN. " + " ".join(f"Step {n}x." for n in range(60))
    (bullet,) = load(lesson)
    for ending in ("Once.", "Twice.", "Thrice.", "Again."):
        model.next("reflector", reflection(f"{lesson} {ending}"))
        model.next("curator", delta())
        ace("ask", "Hello")
        assert bullet in model.calls[-1].bullets


def test_an_old_exact_match_is_found_among_many_partial_ones(load, ace):
    load("Card refund", *(f"Card refund for order {n}" for n in range(1500)))
    found = ace("playbook", "search", "card refund", "--limit", 100, "--json").json
    assert (found[0]["id"], len(found)) == ("b-1", 100)
