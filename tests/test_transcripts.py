"""Each fixture tells the same story in another format. NOISE marks what must be dropped."""

import json
import re
import tracemalloc
from pathlib import Path

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from ace_agent.base.projects import Project
from ace_agent.integrations.coding_agents.transcript_entries import zstd
from ace_agent.integrations.coding_agents.transcripts import Transcript
from tests.support.model_server import reflection

FIXTURES = Path(__file__).parent / "fixtures" / "transcripts"
FORMATS = ["claude", "codex-items", "codex-events", "codex-bare"]
STORY = """
USER Run the café tests.
ERROR TOOL: npm test
  -> Exit code 1
  Missing script: test
ERROR (refused) TOOL: npm init
  ->
USER Use pnpm here, never npm.
Ran TOOL: pnpm check
  -> 4 passed
"""


def rows_of(name):
    return [json.loads(line) for line in (FIXTURES / f"{name}.jsonl").read_bytes().splitlines()]


@pytest.fixture
def write(tmp_path):
    def write_rows(rows, name="session.jsonl"):
        (tmp_path / name).write_text("".join(json.dumps(row) + "\n" for row in rows))
        return tmp_path / name

    return write_rows


def entries(path, host=None):
    return list(Transcript(path, host).entries())


def keys(path, host=None):
    return [entry.key for entry in entries(path, host)]


def said(text, uuid="row"):
    return {"type": "user", "uuid": uuid, "message": {"content": text}}


def codex(kind, second=0.0, **payload):
    return {"timestamp": f"2026-04-01T10:00:{second:06.3f}Z", "type": kind, "payload": payload}


def assert_story_was_read(model):
    (call,) = model.calls_to("reflector")
    steps = re.sub(r"\w+(?=: p?npm)", "TOOL", call.quoted("steps"))
    assert steps.split() == STORY.split()
    assert call.quoted("attempt") == "They pass."
    assert "NOISE" not in call.prompt


@pytest.mark.parametrize("name", FORMATS)
def test_each_format_is_learned_from_once(name, home, ace, model, contents):
    model.next("reflector", reflection("When testing, run pnpm check."))
    (report,) = ace("learn", FIXTURES / f"{name}.jsonl", "--json").json

    assert_story_was_read(model)
    assert report["host"] == name.partition("-")[0]
    assert report["playbook"] == Project(home, Path("/projects/shop")).playbook
    assert contents("--playbook", report["playbook"]) == ["When testing, run pnpm check."]
    assert Transcript(FIXTURES / f"{name}.jsonl").session_id == f"s-{report['host']}"
    assert "learned already" in ace("learn", FIXTURES / f"{name}.jsonl").out


JUNK = b'\n[1]\n"x"\n{"type": "new"}\n\xff\xfe\x00\n' + b"[" * 100_000 + b"\n"
DAMAGE = {
    "windows.jsonl": lambda data: b"\xef\xbb\xbf" + data.replace(b"\n", b"\r\n"),
    "junk.jsonl": lambda data: JUNK + data.replace(b"\n", JUNK, 5),
    "bad-bytes.jsonl": lambda data: data.replace(b'{"type"', b'{"\xff": 1, "type"'),
    "cut.jsonl": lambda data: data + data.splitlines()[-1][:-9],
    "unended.jsonl": bytes.rstrip,
    "packed.jsonl.zst": lambda data: zstd.compress(data[:500]) + zstd.compress(data[500:]),
    "cut.jsonl.zst": lambda data: zstd.compress(data) + zstd.compress(data)[:20],
}


@pytest.mark.parametrize("name", ["claude", "codex-items"])
@pytest.mark.parametrize("form", DAMAGE)
def test_a_damaged_or_compressed_file_reads_the_same(name, form, tmp_path):
    original = FIXTURES / f"{name}.jsonl"
    (tmp_path / form).write_bytes(DAMAGE[form](original.read_bytes()))
    assert entries(tmp_path / form) == entries(original) != []


@pytest.mark.parametrize(
    ("name", "content", "fault"),
    [
        ("gone.jsonl", None, "No such file"),
        ("empty.jsonl", b"", "is empty"),
        ("data.jsonl", b'{"id": 1, "timestamp": 2, "question": "Why?"}\n', "not a transcript"),
        ("notes.txt", b"Some notes\n", "not a transcript"),
        ("plain.jsonl.zst", b"This was never compressed.\n", "Cannot read"),
    ],
)
def test_a_file_that_is_no_transcript_is_named(name, content, fault, ace, tmp_path):
    if content is not None:
        (tmp_path / name).write_bytes(content)
    error = ace("learn", tmp_path / name).error
    assert name in error
    assert fault in error


@pytest.mark.parametrize("host", ["claude", "codex"])
def test_a_part_may_hold_nothing(host, write):
    assert entries(write([]), host) == entries(write([{"type": "new"}]), host) == []


def mistyped(value, draw):
    if draw(st.integers(0, 9)) == 9:
        return draw(st.sampled_from([None, 7, True, "text", [], [None, [1]], {}, {"type": {}}]))
    if isinstance(value, dict):
        return {name: mistyped(item, draw) for name, item in value.items()}
    return [mistyped(item, draw) for item in value] if isinstance(value, list) else value


@pytest.mark.parametrize("name", FORMATS)
@settings(max_examples=25, suppress_health_check=list(HealthCheck))
@given(data=st.data())
def test_fields_of_the_wrong_type_do_not_stop_the_reading(name, write, data):
    rows, last = rows_of(name), codex("event_msg", type="user_message", message="Still here")
    last = said("Still here") if name == "claude" else last
    path = write([*(mistyped(row, data.draw) for row in rows), last])
    assert entries(path, name.partition("-")[0])[-1].text == "Still here"


@pytest.mark.parametrize("name", ["claude", "codex-items", "codex-events"])
def test_parts_have_the_keys_of_the_whole(name, write):
    rows, host = rows_of(name), name.partition("-")[0]
    whole = keys(write(rows))
    assert len(set(whole)) == 6
    # Each of these rows follows a call's result, which is where a compaction comes.
    cuts = [n + 1 for n, row in enumerate(rows) if re.search("tool_result|call_output", str(row))]
    for cut in cuts:
        parts = [write(rows[:cut], "one.jsonl"), write(rows[cut:], "two.jsonl")]
        assert [key for part in parts for key in keys(part, host)] == whole


def test_a_failure_is_kept_when_its_call_was_in_an_earlier_part(write):
    rows = rows_of("claude")
    cut = next(n for n, row in enumerate(rows) if "Missing script" in str(row))
    late = entries(write(rows[cut:]), "claude")[0]
    assert (late.key, late.status) == (keys(write(rows))[1], "failed")


@pytest.mark.parametrize("name", FORMATS)
def test_the_same_words_in_another_session_are_new(name, write):
    other = re.sub(
        "row-|s-c|(?<=2026-0)3",
        lambda m: "4" if m[0] == "3" else "x" + m[0],
        json.dumps(rows_of(name)),
    )
    assert len({*keys(FIXTURES / f"{name}.jsonl"), *keys(write(json.loads(other)))}) == 12


def test_the_same_words_said_again_are_new(write):
    rows = rows_of("codex-bare")
    assert len(set(keys(write([rows[0], rows[-1], rows[-1]])))) == 2


def test_a_fork_of_claude_teaches_only_what_it_added(ace, model, write):
    ace("learn", FIXTURES / "claude.jsonl")
    copies = [row | {"sessionId": "fork"} for row in rows_of("claude")]
    ace("learn", write([*copies, said("No, always lint first.")]))
    steps = model.calls_to("reflector")[1].quoted("steps")
    assert steps.strip() == "USER No, always lint first."


@pytest.mark.parametrize(("turn", "second"), [("019d0001-0000-7000", 0.1), (None, 9)])
def test_a_fork_of_codex_loses_the_history_that_it_stamped_anew(turn, second, write):
    header = codex("session_meta", id="019d0000-0000-7000", forked_from_id="s-codex")
    old_turn = codex("turn_context", turn_id="019c0000-0000-7000")
    copies = [row | {"timestamp": header["timestamp"]} for row in rows_of("codex-events")]
    own = [
        codex("event_msg", second, type="task_started", turn_id=turn),
        codex("event_msg", second, type="user_message", message="Now lint."),
    ]
    assert [e.text for e in entries(write([header, old_turn, *copies, *own]))] == ["Now lint."]


def test_a_sub_agent_of_codex_is_not_the_user(write):
    rows = rows_of("codex-items")
    rows[0]["payload"]["source"] = {"subagent": "review"}
    assert entries(write(rows)) == []


def test_codex_without_events_is_read_from_its_items(ace, model, write):
    ace("learn", write(row for row in rows_of("codex-events") if row["type"] != "event_msg"))
    assert_story_was_read(model)


@pytest.mark.parametrize(
    ("output", "status"),
    [
        ("Exit code: 0\nOutput:\nExit code: 1\nrejected by user", "ok"),
        ("Process exited with code -9\nOutput:\n", "failed"),
        ("Command: sh -c 'a\nb'\nChunk ID: 1\nProcess exited with code 2\nOutput:\n", "failed"),
        ("Command: echo '\nExit code: 1'\nWall time: 0\nExit code: 0\nOutput:\n", "ok"),
        ("apply_patch verification failed: no such line", "failed"),
        ("patch rejected: outside the project; rejected by user approval settings", "failed"),
        ("Script failed\nboom", "failed"),
        ('{"content": [], "isError": true}', "failed"),
        ("patch rejected by user", "denied"),
        ("aborted", "denied"),
        ("Success. 0 failed", "ok"),
    ],
)
def test_how_a_call_of_codex_ended(output, status, write):
    call = codex("response_item", type="custom_tool_call", name="tool", call_id="c", input="x")
    result = codex("response_item", type="custom_tool_call_output", call_id="c", output=output)
    assert [entry.status for entry in entries(write([call, result]))] == [status]


def test_words_typed_while_claude_works_are_kept(write):
    queued = {"type": "attachment", "attachment": {"type": "queued_command", "prompt": "Stop."}}
    assert [entry.text for entry in entries(write([queued]), "claude")] == ["Stop."]


@pytest.mark.parametrize(
    ("text", "kept"),
    [
        ("Why is <ace_playbook> empty?", "Why is <ace_playbook> empty?"),
        ("Look: <ace_playbook>\n[b-1] cut short", "Look:"),
        ("a<ace_pointer>x < y</ace_pointer>b<ace_pointer>z</ace_pointer>c", "abc"),
        ("<div> is misaligned", "<div> is misaligned"),
    ],
)
def test_only_our_blocks_are_taken_from_a_prompt(text, kept, write):
    assert [entry.text for entry in entries(write([said(text)]))] == [kept]


def peak_while(act):
    tracemalloc.start()
    try:
        return act(), tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def test_a_large_file_is_streamed(write):
    path = write(said("word " * 10_000, f"row-{number}") for number in range(1_000))
    count, peak = peak_while(lambda: sum(1 for _ in Transcript(path).entries()))
    assert path.stat().st_size > 50_000_000
    assert count == 1_000
    assert peak < 5_000_000


@pytest.mark.parametrize("filler", ["plain text " * 3, 'a"\\\n😀é\\\\"'])
def test_a_huge_line_keeps_both_ends_of_its_text(filler, write):
    text = f"First {filler * 1_000_000} last"
    path = write([said(text), said("Next")])
    (huge, following), peak = peak_while(lambda: entries(path))
    assert path.stat().st_size > 30_000_000
    assert (huge.text[:6_000], huge.text[-6_000:]) == (text[:6_000], text[-6_000:])
    assert following.text == "Next"
    assert peak < 30_000_000


def test_a_line_that_cannot_be_shortened_is_skipped(write):
    path = write([said("Lost") | {"numbers": [1] * 3_000_000}, said("Next")])
    assert [entry.text for entry in entries(path)] == ["Next"]
