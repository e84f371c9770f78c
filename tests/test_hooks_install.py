import io
import json
import shlex
import stat
import subprocess
import sys
from pathlib import Path

import pytest

from ace_agent.hooks.events import EVENTS
from ace_agent.hooks.preferences import HookPreferences, read_preferences
from ace_agent.integrations.coding_agents.installer import ace_hook_arguments, command_fields
from ace_agent.models.choice import DEFAULT_LOCAL

KEY = "sk-not-a-real-key-0123456789"
THEIRS = {"type": "command", "command": "notify ace-hook claude"}
both_hosts = pytest.mark.parametrize("host_name", ["claude", "codex"])


@pytest.fixture(autouse=True)
def files(tmp_path, env, monkeypatch):
    """Each host's settings file, in a throwaway home. The working folder is a repository."""
    user = tmp_path / "user"
    env(HOME=user, USERPROFILE=user, CLAUDE_CONFIG_DIR=user / "c", CODEX_HOME=user / "x")
    for folder in (user / "c", user / "x", tmp_path / "shop" / ".git"):
        folder.mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop")
    return {"claude": user / "c" / "settings.json", "codex": user / "x" / "hooks.json"}


@pytest.fixture
def hooks(ace):
    def run(*arguments):
        result = ace("hooks", *arguments)
        assert result.code == 0, result.err
        return result

    return run


def entries(path, event="SessionStart"):
    groups = json.loads(path.read_bytes())["hooks"][event]
    return [entry for group in groups for entry in group["hooks"]]


def everything(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


def fire(path, event):
    fields = {"hook_event_name": event, "session_id": "one", "cwd": str(Path.cwd())}
    command = entries(path, event)[-1]["command"]
    return subprocess.check_output(command, shell=True, input=json.dumps(fields), text=True)


@both_hosts
def test_the_installed_command_serves_from_an_awkward_home(
    hooks, files, env, load, tmp_path, host_name
):
    env(ACE_HOME=tmp_path / 'it\'s "my" $HOME `é`', ACE_PLAYBOOK=".")
    load("Run the linter first.")
    hooks("install", host_name)
    env(ACE_HOME=tmp_path / "elsewhere", ACE_PLAYBOOK=None)
    assert "Run the linter first." in fire(files[host_name], "SessionStart")
    assert tuple(json.loads(files[host_name].read_bytes())["hooks"]) == EVENTS[host_name]


def test_default_places_need_no_home_option(hooks, env, tmp_path):
    env(ACE_HOME=None, CODEX_HOME=None)
    hooks("install", "codex")
    (entry,) = entries(tmp_path / "user" / ".codex" / "hooks.json", "SessionEnd")
    program, host_name = shlex.split(entry["command"])
    assert Path(program).is_absolute()
    assert (host_name, entry["timeout"]) == ("codex", 3)


@both_hosts
@pytest.mark.parametrize("folder", ["C:/ace", "C:/Jo O'Neil\u2019s $files"])
def test_windows_commands_are_known_again(host_name, folder):
    words = [f"{folder}/ace-hook.exe", host_name, "--home", folder]
    fields = command_fields(words, is_windows=True)
    assert ace_hook_arguments(fields, host_name) == words
    assert fields["command"].startswith("& 'C:/Jo O''Neil" if " " in folder else "C:/ace/")
    assert ("shell" in fields) == (" " in folder and host_name == "claude")


@pytest.mark.parametrize(
    "text",
    [
        '{\n    "z": [1.10, 1e3],\n    "a": "\\u00e9 é \\ud800 \\"hooks\\": }"\n}\n',
        '\ufeff{\r\n\t"env": {"hooks": 1}\r\n}',
        '{"model":"opus"}',
        "{}\n",
        json.dumps({"hooks": {"PreCompact": [{"hooks": [THEIRS]}], "Stop": []}, "a": 1}, indent=3),
    ],
)
def test_uninstall_gives_back_the_same_bytes(hooks, files, text):
    files["claude"].write_bytes(text.encode())
    hooks("install", "claude")
    before, after = json.loads(text.encode()), json.loads(files["claude"].read_bytes())
    assert list(after) == list(before | {"hooks": 0})
    assert after | {"hooks": 0} == before | {"hooks": 0}
    assert set(EVENTS["claude"]) <= set(after["hooks"])
    hooks("uninstall", "claude")
    assert files["claude"].read_bytes() == text.encode()


def test_new_lines_follow_the_files_style(hooks, files):
    files["claude"].write_bytes(b'{\r\n\t"a": 1\r\n}\r\n')
    hooks("install", "claude")
    written = files["claude"].read_bytes()
    assert written.startswith(b'{\r\n\t"a": 1,\r\n\t"hooks": {\r\n\t\t"SessionStart": [\r\n\t\t\t{')


def test_a_link_and_a_mode_are_kept(hooks, files, tmp_path):
    target = tmp_path / "dotfile.json"
    target.write_text("{}")
    target.chmod(0o640)
    files["claude"].symlink_to(target)
    for command in ("install", "uninstall", "rollback"):
        hooks(command, "claude")
        assert files["claude"].is_symlink()
        assert stat.S_IMODE(target.stat().st_mode) == 0o640
    assert entries(target)


def test_a_repeat_changes_nothing(hooks, tmp_path):
    hooks("install", "claude")
    before = everything(tmp_path)
    assert "already" in hooks("install", "claude").out
    assert everything(tmp_path) == before


def test_old_entries_are_replaced_inside_a_shared_group(hooks, files):
    old = {"type": "command", "command": "'/old place/ace-hook' claude", "timeout": 44}
    bare = {"type": "command", "command": "/older/ace-hook", "args": ["claude"]}
    chained = {"type": "command", "command": "ace-hook claude && say done"}
    shared = {"matcher": "startup", "hooks": [THEIRS, old, chained]}
    events = {"SessionStart": [{"hooks": [bare]}, shared], "Stop": [{"hooks": [old]}]}
    files["claude"].write_text(json.dumps({"hooks": events}))
    hooks("install", "claude")
    first, ours, last = entries(files["claude"])
    assert (first, last, ours["timeout"]) == (THEIRS, chained, 44)
    assert "/old" not in files["claude"].read_text()
    hooks("uninstall", "claude")
    left = {"SessionStart": [{"matcher": "startup", "hooks": [THEIRS, chained]}]}
    assert json.loads(files["claude"].read_text()) == {"hooks": left}
    assert "no hooks" in hooks("uninstall", "claude").out


def test_uninstall_keeps_settings_that_came_later(hooks, files):
    hooks("install", "claude")
    files["claude"].write_text(json.dumps(json.loads(files["claude"].read_text()) | {"a": 1}))
    hooks("uninstall", "claude")
    assert files["claude"].read_text() == '{"a": 1}'


@pytest.mark.parametrize("command", ["install", "uninstall"])
@pytest.mark.parametrize(
    ("content", "problem"),
    [
        (b'{"a": 1,\n}', "line"),
        (b'{"a": {"b": 1, "b": 2}}', '"b" is there twice'),
        (b'{"a": NaN}', "NaN"),
        (b'{"a": "\xff"}', "UTF-8"),
        (b"[]", "one JSON object"),
        (b'{"hooks": []}', '"hooks" must be an object'),
        (b'{"hooks": {"Stop": {}}}', '"Stop" must be a list'),
        (b'{"hooks": {"Stop": [{"hooks": ["x"]}]}}', 'in "Stop"'),
        pytest.param(b"[" * 200_000, "malformed", id="deep"),
    ],
)
def test_a_malformed_file_is_left_alone(ace, files, tmp_path, command, content, problem):
    files["codex"].write_bytes(content)
    before = everything(tmp_path)
    error = ace("hooks", command, "codex").error
    assert problem in error
    assert str(files["codex"]) in error
    assert everything(tmp_path) == before


def test_a_home_that_cannot_be_written_stops_the_install(ace, files, home):
    home.touch()
    assert "Cannot write" in ace("hooks", "install", "claude").error
    assert not files["claude"].exists()


def test_a_dry_run_shows_the_change_and_writes_nothing(hooks, files, tmp_path):
    files["claude"].write_text(json.dumps({"env": {"ANTHROPIC_API_KEY": KEY}}))
    before = everything(tmp_path)
    shown = hooks("install", "claude", "--dry-run", "--model", "local").out
    assert '+    "SessionStart": [' in shown
    assert DEFAULT_LOCAL in shown
    assert KEY not in shown
    assert everything(tmp_path) == before
    hooks("install", "claude")
    before = everything(tmp_path)
    assert '-    "SessionStart": [' in hooks("uninstall", "claude", "--dry-run").out
    assert everything(tmp_path) == before


def test_rollback_loses_nothing(ace, hooks, files):
    path = files["codex"]
    assert "no backup" in ace("hooks", "rollback", "codex").error
    hooks("install", "codex")
    installed = path.read_bytes()
    path.write_bytes(b"a broken \xff edit")
    assert "there was no file" in hooks("rollback", "codex").out
    assert not path.exists()
    hooks("rollback", "codex")
    assert path.read_bytes() == b"a broken \xff edit"
    path.write_bytes(installed)
    hooks("rollback", "codex", "--to", 2)
    assert path.read_bytes() == b"a broken \xff edit"
    assert len(hooks("rollback", "codex", "--list").out.splitlines()) == 4
    assert "no backup 9" in ace("hooks", "rollback", "codex", "--to", 9).error


@pytest.mark.parametrize("name", [".claude/settings.local.json", ".codex/hooks.json"])
def test_project_hooks_go_to_the_top_of_the_worktree(hooks, tmp_path, home, monkeypatch, name):
    tree, host_name = tmp_path / "tree", name[1 : name.index("/")]
    (tree / "src").mkdir(parents=True)
    (tree / ".git").write_text("gitdir: ../shop/.git/worktrees/tree\n")
    monkeypatch.chdir(tree / "src")
    assert "path of this machine" in hooks("install", host_name, "--project").out
    assert set(tree.rglob("*.json")) == {tree / name}
    hooks("uninstall", host_name, "--project")
    assert not (tree / name).exists()
    (backup,) = (home / "hooks" / "backups").glob("*/2.json")
    assert not (backup.stat().st_mode | backup.parent.stat().st_mode) & 0o077


def test_it_says_what_to_approve_and_allow(ace, hooks, home, files):
    codex, claude = hooks("install", "codex").out, hooks("install", "claude").out
    assert "in /hooks" in codex
    assert f'writable_roots = ["{home / "pointers"}"]' in codex
    assert (home / "pointers").is_dir()
    assert "writable_roots" not in files["codex"].with_name("config.toml").read_text()
    prefix = claude.partition("Bash(")[2].partition(" *)")[0]
    assert prefix.endswith("pointer set")
    assert prefix in fire(files["claude"], "UserPromptSubmit")
    assert f"{hooks('status', '--json').json['playbook']['name']}; `--playbook .`" in claude


@pytest.mark.parametrize(
    ("host_name", "variable", "provider"),
    [
        ("claude", "ANTHROPIC_API_KEY", "anthropic/"),
        ("claude", "ANTHROPIC_AUTH_TOKEN", "anthropic/"),
        ("codex", "OPENAI_API_KEY", "openai/"),
    ],
)
def test_the_hosts_key_is_used_only_if_asked(
    ace, hooks, env, home, tmp_path, host_name, variable, provider
):
    assert "unset" in ace("hooks", "install", host_name, "--use-host-key").error
    env(**{variable: KEY})
    offered = hooks("install", host_name).out
    assert "transcripts wait" in offered
    assert "--use-host-key" in offered
    assert read_preferences(home, host_name) == HookPreferences(needs_named_model=True)
    taken = hooks("install", host_name, "--use-host-key")
    assert f"billed to your {variable}" in taken.out
    assert read_preferences(home, host_name).model.startswith(provider)
    assert KEY not in f"{offered}{taken}{everything(tmp_path)}"


@pytest.mark.parametrize(("answer", "is_taken"), [("y\n", True), ("\n", False)])
def test_a_terminal_is_asked(hooks, env, home, monkeypatch, answer, is_taken):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    env(OPENAI_API_KEY=KEY)
    monkeypatch.setattr(sys, "stdin", Terminal(answer))
    assert "billed to OPENAI_API_KEY?" in hooks("install", "codex").err
    assert bool(read_preferences(home, "codex").model) == is_taken


def test_a_model_from_the_settings(hooks, env, home):
    env(ACE_MODEL="openai/mine", ACE_BASE_URL=f"http://me:{KEY}@localhost:1/v1")
    result = hooks("install", "claude")
    assert "openai/mine reads transcripts at localhost:1," in result.out
    assert "only this shell sets ACE_BASE_URL, ACE_MODEL" in result.err
    env(ACE_MODEL=None, ACE_BASE_URL=None)
    (home / ".env").write_text("ACE_MODEL=openai/mine\n")
    result = hooks("install", "claude")
    assert ("OPENAI_API_KEY, which is unset" in result.out, result.err) == (True, "")
    assert read_preferences(home, "claude").model is None


def test_a_google_key_counts_only_once_the_user_was_told(hooks, env):
    hooks("install", "claude")
    env(GOOGLE_API_KEY=KEY)
    assert hooks("status", "--json").json["hosts"]["claude"]["models"] == []
    assert "billed to your GOOGLE_API_KEY" in hooks("install", "claude").out
    assert hooks("status", "--json").json["hosts"]["claude"]["models"][0].startswith("gemini-")


def test_a_model_that_cannot_be_used_installs_nothing(ace, hooks, files, home):
    assert "expected gemini-NAME" in ace("hooks", "install", "codex", "--model", "gpt").error
    Path("m.gguf").write_bytes(b"text")
    assert "not a GGUF" in ace("hooks", "install", "codex", "--model", "local/m.gguf").error
    assert not files["codex"].exists()
    Path("m.gguf").write_bytes(b"GGUF")
    assert "no charge" in hooks("install", "codex", "--model", "local/m.gguf").out
    assert read_preferences(home, "codex").model == f"local/{Path.cwd() / 'm.gguf'}"


def test_a_host_that_hides_keys_from_hooks_is_pointed_out(hooks, env, home):
    assert "hides keys" not in hooks("install", "claude").err
    env(CLAUDE_CODE_SUBPROCESS_ENV_SCRUB="1")
    assert f"must be in {home / '.env'}" in hooks("install", "claude").err


def test_a_repeat_keeps_the_choices_that_it_does_not_name(hooks, home):
    hooks("install", "codex", "--model", "ollama/q", "--no-learn-on-exit", "--no-learn-on-clear")
    assert "compaction, at /clear." in hooks("install", "codex", "--learn-on-clear").out
    assert read_preferences(home, "codex") == HookPreferences("ollama/q", True, False, True)
    hooks("install", "codex", "--model", "settings")
    assert read_preferences(home, "codex") == HookPreferences(None, True, False, True)


def test_a_damaged_profile_is_reported_and_mended(hooks, home):
    hooks("install", "codex")
    (home / "hooks" / "codex.json").write_text("{")
    assert "Cannot read" in hooks("status").out
    assert "earlier choices" in hooks("install", "codex").err
    assert "Cannot read" not in hooks("status").out


def test_status_creates_nothing(hooks, tmp_path):
    before = everything(tmp_path)
    report = hooks("status", "--json").json
    assert (report["hosts"]["claude"]["installed"], report["playbook"]["bullets"]) == ([], 0)
    assert hooks("status").out.count("installed         no") == 2
    assert everything(tmp_path) == before


def test_status_shows_what_happened(hooks, files, env, load, home):
    env(ACE_PLAYBOOK=".")
    load("One.", "Two.")
    hooks("install", "claude", "--model", "ollama/q")
    fire(files["claude"], "UserPromptSubmit")
    subprocess.run(entries(files["claude"])[0]["command"], shell=True, input=b"junk", check=True)
    (home / "hooks" / "spool").mkdir()
    (home / "hooks" / "spool" / "claude-1.json").touch()
    report = hooks("status", "--json").json
    claude = report["hosts"]["claude"]
    assert [event for event, at in claude["last_fired"].items() if at] == ["UserPromptSubmit"]
    assert (claude["models"], claude["spooled"], claude["queue"]["waiting"]) == (["ollama/q"], 1, 0)
    assert claude["installed"][0]["program_exists"]
    assert "JSONDecodeError" in report["last_error"]
    assert "(2 bullets)" in hooks("status").out


def test_status_names_what_is_broken(hooks, files, env, home, tmp_path):
    env(ACE_DATABASE_URL=f"postgresql:///ace?host={tmp_path}")  # no server has a socket there
    hooks("install", "claude", "--project")
    assert read_preferences(home, "claude").store_is_remote
    gone = {"type": "command", "command": "/gone/ace-hook claude"}
    for path in (files["claude"], Path(".claude", "settings.local.json")):
        path.write_text(json.dumps({"hooks": {"SessionStart": [{"hooks": [gone]}]}}))
    files["codex"].write_text("{")
    shown = hooks("status").out
    for problem in ("no longer exists", "no hook for User", "malformed", "Cannot use the store"):
        assert problem in shown
    assert "install claude` again" in shown
    assert "install claude --project` again" in shown
    assert str(Path.cwd() / ".claude" / "settings.local.json") in shown


@both_hosts
def test_with_no_key_the_hosts_own_command_is_offered(
    hooks, ace, env, home, tmp_path, monkeypatch, host_name
):
    name = {"claude": "claude-code/sonnet", "codex": "codex/default"}[host_name]
    env(PATH=tmp_path / "bin")
    assert f"--model {name}`" in hooks("install", host_name).out
    assert "not on PATH" in ace("hooks", "install", host_name, "--model", name).error
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin" / host_name).touch(mode=0o700)
    monkeypatch.setattr(sys, "stdin", io.StringIO("y\n"))
    monkeypatch.setattr(sys.stdin, "isatty", lambda: True)
    assert "uses your plan's quota" in hooks("install", host_name).err
    assert read_preferences(home, host_name).model == name
