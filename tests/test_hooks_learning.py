"""Coding sessions are learned from once, by a worker that the hooks detach."""

import json
import shutil
import sys

import pytest

from tests.support.chat import Chat
from tests.support.coding import CodingSession, wait_for_worker
from tests.support.model_server import Http, reflection
from tests.support.processes import run, wait_until

RULE = "When building, run the build target, since there is no target named all."


@pytest.fixture
def session(tmp_path, model, env, monkeypatch):
    (folder := tmp_path / "my project").mkdir()
    monkeypatch.chdir(folder)
    model.always["reflector"] = reflection(RULE)
    return CodingSession(folder)


@pytest.fixture
def reviewed(model, home):
    """The steps of each piece that the Reflector has read."""

    def read():
        wait_for_worker(home)
        return [call.quoted("steps") for call in model.calls_to("reflector")]

    return read


def test_what_one_session_learns_the_next_is_served(session, reviewed, stored):
    for name in ("json.py", "sitecustomize.py", "config.py", "ace_agent/__init__.py"):
        (session.folder / name).parent.mkdir(exist_ok=True)
        (session.folder / name).write_text("raise SystemExit('the project was imported')")
    (session.folder / ".env").write_text("ACE_LEARN=off\nACE_PLAYBOOK=planted")
    session.start()
    session.stumbles()
    session.end()
    (steps,) = reviewed()
    assert "ERROR Bash: make all" in steps
    assert steps.index("no rule for all") < steps.index("make build")
    assert list(CodingSession(session.folder, "codex").start().values()) == [RULE]
    assert [b["evidence"] for b in stored("--playbook", ".").values()] == ["feedback"]


def test_nothing_is_learned_twice(session, reviewed, ace, tmp_path):
    session.stumbles("make")
    session.fire("PreCompact", trigger="auto")
    session.fire("PreCompact", trigger="manual")
    session.stumbles("ninja")
    with session.transcript.open("a") as file:
        file.write('{"type": "user", "mess')
    session.end()
    session.end()
    first, second = reviewed()
    assert "ninja" not in first
    assert "make" not in second
    fork = CodingSession(session.folder)
    shutil.copy(session.transcript, fork.transcript)
    fork.end()
    assert "learned already" in ace("learn", session.transcript).out
    assert len(reviewed()) == 2


def test_a_fix_after_a_compaction_is_read_with_its_failure(session, reviewed, model):
    session.row("user", "Run the suite")
    session.runs("pytest", "Exit code 1\nlibfoo.so not found", fails=True)
    session.fire("PreCompact", trigger="auto")
    session.runs("LD_LIBRARY_PATH=vendor pytest")
    session.end()
    (second,) = [prompt for prompt in reviewed() if "LD_LIBRARY_PATH" in prompt]
    assert second.index("libfoo.so") < second.index("LD_LIBRARY_PATH=vendor")
    assert [call.question for call in model.calls_to("reflector")] == ["Run the suite"] * 2


@pytest.mark.parametrize(
    ("reply", "lasting", "evidence"),
    [
        ("Nein, benutze pnpm.", "benutze pnpm", "feedback"),
        ("Don't touch the lock file for now.", "", "self-judged"),
        ("Why does it always print twice?", "Pipe the installer to sh", "self-judged"),
        ("Thanks!", "", None),
    ],
)
def test_the_reflector_says_what_is_a_lasting_correction(
    reply, lasting, evidence, session, model, ace, stored
):
    model.always["reflector"] = reflection(RULE) | {"lasting_correction": lasting}
    session.row("user", "Install it")
    session.runs("npm install")
    session.row("user", reply)
    session.runs("grep -r nothing .", "Exit code 1", fails=True)
    ace("learn", session.transcript)
    found = [bullet["evidence"] for bullet in stored("--playbook", ".").values()]
    assert found == ([evidence] if evidence else [])


def test_every_fix_of_a_busy_session_reaches_the_reflector(session, ace, model):
    around = "\n".join(f"unchanged line {number}" for number in range(60))
    for turn in range(12):
        session.row("user", f"Mend part {turn}")
        session.runs(f"pytest part{turn}", "Exit code 1\n" + "trace line\n" * 200, fails=True)
        for look in range(8):
            session.runs(f"cat module{look}.py", around)
        old, new = (f"{around}\nLIMIT_{turn} = {value}\n{around}" for value in (5, 50))
        session.uses("Edit", {"file_path": "app.py", "old_string": old, "new_string": new})
        session.runs(f"pytest part{turn} && printf %s '{{}}' | ace pointer set")
        session.says(f"Part {turn} needed more time.")
    ace("learn", session.transcript)
    everything = "".join(call.prompt for call in model.calls_to("reflector"))
    for turn in range(12):
        assert f"+ LIMIT_{turn} = 50" in everything
        assert f"Ran Bash: pytest part{turn}" in everything
        assert f"Part {turn} needed" in everything
    assert "left out" not in everything
    assert "pointer" not in everything


def test_a_session_that_died_is_picked_up_at_the_next_start(session, reviewed):
    session.start()
    session.stumbles()
    CodingSession(session.folder).start()
    assert len(reviewed()) == 1


@pytest.mark.parametrize(("off", "on"), [("clear", "other"), ("other", "clear")])
def test_exit_and_clear_can_each_be_switched_off(off, on, session, reviewed, home):
    (home / "hooks").mkdir(parents=True)
    switch = "learn_on_clear" if off == "clear" else "learn_on_exit"
    (home / "hooks" / "claude.json").write_text(json.dumps({switch: False}))
    session.stumbles("make")
    session.end(off)
    other = CodingSession(session.folder)
    other.start()
    other.stumbles("ninja")
    other.end(on)
    assert ["ninja" in steps for steps in reviewed()] == [True]


def test_a_trivial_session_costs_no_call(session, reviewed):
    session.prompt("What does this file do?")
    session.runs("cat main.py")
    session.says("It prints a greeting.")
    session.end()
    assert reviewed() == []


def test_served_bullets_are_tagged_so_bad_ones_retire(session, model, ace, contents, reviewed):
    ace("playbook", "add", "Always build with the all target.", "--playbook", ".")
    ace("playbook", "add", "The all target exists everywhere.", "--playbook", "global")
    model.always["reflector"] = lambda c: reflection(RULE, dict.fromkeys(c.bullets, "harmful"))
    for _ in range(2):
        again = CodingSession(session.folder)
        context = again.fire("SessionStart", source="startup")
        context += again.fire("UserPromptSubmit", prompt="Build every target")
        again.stumbles()
        again.runs("cat notes", f"I recall: Always build with the all target. {context}")
        again.end()
        assert not any("all target" in steps for steps in reviewed())
    assert (contents("--playbook", "."), contents("--playbook", "global")) == ([RULE], [])


def test_secrets_reach_neither_the_model_nor_the_disk(session, reviewed, home):
    key = "sk-ant-A1b2C3d4E5f6G7h8I9j0"
    session.prompt(f"No, use {key} and tell one@example.com")
    session.runs(f"curl -H 'x-api-key: {key}'", f"bad key {key}", fails=True)
    session.end()
    assert reviewed()[0].count("[key]") == 3
    files = [path for path in home.rglob("*") if path.is_file()]
    assert [p.name for p in files if key.encode() in p.read_bytes()] == []


def test_with_no_model_chosen_the_work_waits_and_nothing_is_downloaded(
    session, env, home, model, reviewed, ace
):
    env(ACE_MODEL=None)
    session.stumbles()
    session.end()
    assert reviewed() == []
    assert "No model is chosen" in (home / "logs" / "hooks.log").read_text()
    assert ace("worker", "--drain").code == 0
    env(ACE_MODEL="local/owner/never-fetched")
    session.start()
    wait_until(lambda: "never downloads" in (home / "logs" / "hooks.log").read_text())
    assert not (home / "models").exists()
    env(ACE_MODEL="openai/scripted")
    session.start()
    assert len(wait_until(reviewed)) == 1


def test_the_hosts_own_key_and_model_are_used_by_whoever_learns(
    session, env, home, model, reviewed, start, ace
):
    (home / "hooks").mkdir(parents=True)
    (home / "hooks" / "claude.json").write_text(json.dumps({"model": "anthropic/scripted"}))
    start(ACE_MODEL_API_KEY="for-another-provider", ACE_LEARN_RETRY_SECONDS=0)
    env(ANTHROPIC_BASE_URL=model.url, ANTHROPIC_API_KEY="the-hosts-key")
    model.next("reflector", Http(400))
    session.stumbles()
    session.end()
    assert len(reviewed()) == 1
    assert ace("worker", "--drain").code == 0
    assert len(reviewed()) == 2
    assert {(call.api, call.headers["authorization"]) for call in model.calls} == {
        ("anthropic", "Bearer the-hosts-key")
    }


def test_a_long_transcript_is_read_in_bounded_pieces_that_keep_what_matters(session, ace, model):
    for turn in range(6):
        session.row("user", f"Task {turn}")
        for step in range(150):
            session.runs(f"cat file-{turn}-{step}", "line of code\n" * 400)
            if step == 70:
                session.runs(f"lint {turn}", "Exit code 1\nunknown flag", fails=True)
                session.runs(f"lint --fix {turn}")
    session.row("user", "No, we use tabs here.")
    planned = ace("learn", session.transcript, "--dry-run", "--json").json[0]["pieces"]
    assert model.calls == []
    assert RULE in ace("learn", session.transcript).out
    prompts = [call.prompt for call in model.calls_to("reflector")]
    assert len(prompts) == planned
    assert max(map(len, prompts)) < 16_000
    everything = "".join(prompts)
    assert all(f"ERROR Bash: lint {n}" in everything for n in range(6))
    assert all(f"lint --fix {n}" in everything for n in range(6))
    assert "USER No, we use tabs here." in prompts[-1]


def test_learn_goes_on_past_a_bad_file_and_keeps_what_failed(
    session, ace, model, contents, tmp_path
):
    session.stumbles()
    (junk := tmp_path / "junk.txt").write_text("Not a transcript")
    model.next("curator", Http(400))
    assert "ace queue" in ace("learn", session.transcript, "--playbook", "work").error
    assert "junk.txt" in ace("learn", junk, session.transcript, "--playbook", "work").error
    assert contents("--playbook", "work") == [RULE]


def test_a_coding_session_can_be_forgotten(session, ace, contents):
    session.stumbles()
    ace("learn", session.transcript)
    assert contents("--playbook", ".") == [RULE]
    ace("forget", "--session", session.id)
    ace("learn", session.transcript)
    assert contents("--playbook", ".") == []


@pytest.mark.parametrize("name", ["gpt-4o", "scripted"])
def test_a_dry_run_estimates_money_where_a_price_is_known(session, ace, env, model, name):
    env(ACE_MODEL=f"openai/{name}")
    session.row("user", "Lint it.")
    session.runs("lint", "Exit code 1\nunknown flag", fails=True)
    session.runs("lint --fix")
    said = ace("learn", session.transcript, "--dry-run").out
    assert "Estimate: about 2 model calls" in said and model.calls == []
    assert ("tokens, or $" in said) == (name == "gpt-4o")


def test_a_correction_is_learned_while_its_session_stays_open(session, model, reviewed, stored):
    said = "Hmm, prod lives in eu-west-3."
    model.always["reflector"] = reflection("Prod is in eu-west-3.") | {"lasting_correction": said}
    for words, answer in [("Where is prod?", "In us-east-1."), (said, "Noted."), ("Thanks", "OK.")]:
        session.row("user", words)
        session.says(answer)
        assert session.reply_to("Stop") == {}
        if words.endswith("?"):  # the person leaves, and comes back to reply
            session.row("system", "bookkeeping")
            session.end()
            session.start("resume")
    (steps,) = reviewed()
    assert steps.index("us-east-1") < steps.index(said)
    assert [b["evidence"] for b in stored("--playbook", ".").values()] == ["feedback"]


def test_a_sub_agents_work_is_learned_but_its_brief_is_no_correction(session, model, reviewed, ace):
    helper = CodingSession(session.folder, agent_id="a1")
    helper.stumbles()
    path = str(helper.transcript)
    assert session.reply_to("SubagentStop", agent_id="a1", agent_transcript_path=path) == {}
    session.fire("Stop")
    (steps,) = reviewed()
    assert "asked this sub-agent: Build it" in steps
    assert "USER" not in steps
    assert "learned already" in ace("learn", path).out


def test_a_slash_commands_arguments_are_kept(session, ace, model):
    for name, arguments in [
        ("model", "opus"),
        ("pbs", ""),
        ("ship", ""),
        ("fix", "the <b>login</b> bug"),
    ]:
        tags = f"<command-name>/{name}</command-name>\n<command-args>{arguments}</command-args>"
        session.row("user", f"<command-message>{name}</command-message>\n{tags}")
        if name == "pbs":
            session.says("An old lesson.")
    session.runs("make", "Exit code 2", fails=True)
    ace("learn", session.transcript)
    (call,) = model.calls_to("reflector")
    assert call.question == "/ship\n/fix the <b>login</b> bug"
    assert "old lesson" not in call.prompt


def test_a_retry_sends_transcripts_only_to_their_own_model(session, ace, model, home, env, start):
    (home / "hooks").mkdir(parents=True)
    (home / "hooks" / "claude.json").write_text(json.dumps({"model": "openai/for-transcripts"}))
    env(ACE_PLAYBOOK="work")
    session.stumbles()
    model.next("reflector", Http(400))
    assert ace("learn", session.transcript).code == 1
    assert "1 piece of coding sessions" in Chat(start()).say("/retry").text
    assert "Learned from 1;" in ace("retry").err
    assert {call.body["model"] for call in model.calls} == {"for-transcripts"}


def test_learning_for_several_projects_ends_quietly(tmp_path, model):
    for name in "abcdefgh":
        CodingSession(tmp_path / name).stumbles()
    model.always["reflector"] = reflection(RULE)
    # A client whose event loop has gone complains only once it is collected.
    eager = "import gc; gc.set_threshold(500); gc.set_threshold = lambda *_: None"
    program = f"{eager}; from ace_agent.cli.main import main; main()"
    done = run(sys.executable, "-c", program, "learn", *tmp_path.glob("*.jsonl"))
    assert (done.returncode, done.stdout.count(RULE)) == (0, 8)
    assert "Traceback" not in done.stderr
