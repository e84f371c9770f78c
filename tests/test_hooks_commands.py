"""`/playbook` inside the hosts: what the installer registers, and the tools that it calls."""

import asyncio
import json
import os
import tomllib

import pytest
from mcp import Client, StdioServerParameters

from tests.support.coding import CodingSession, bullets_in

THEIRS = {
    "claude": json.dumps({"numStartups": 1, "mcpServers": {"ace": {"command": "x"}}}, indent=2),
    "codex": '# Mine\r\nmodel = "x"\r\n\r\n[mcp_servers.ace]\r\ncommand = "x"  # kept\r\n',
}
both_hosts = pytest.mark.parametrize("name", ["claude", "codex"])


@pytest.fixture
def user(tmp_path, env, monkeypatch):
    env(
        HOME=tmp_path / "user",
        USERPROFILE=tmp_path / "user",
        CLAUDE_CONFIG_DIR=None,
        CODEX_HOME=None,
    )
    for folder in ("user/.claude", "user/.codex", "shop/.git"):
        (tmp_path / folder).mkdir(parents=True)
    monkeypatch.chdir(tmp_path / "shop")
    return tmp_path / "user"


def server_list(user, name):
    return user / (".claude.json" if name == "claude" else ".codex/config.toml")


def servers(user, name):
    text = server_list(user, name).read_text()
    return (
        json.loads(text)["mcpServers"] if name == "claude" else tomllib.loads(text)["mcp_servers"]
    )


def files(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@both_hosts
@pytest.mark.parametrize("removal", [["uninstall"], ["install", "--no-commands"]])
def test_they_come_and_go_beside_the_users_own(name, removal, user, ace):
    server_list(user, name).write_bytes(THEIRS[name].encode())
    own = user / (".claude/commands/pb.md" if name == "claude" else ".codex/skills/pb/SKILL.md")
    own.parent.mkdir(parents=True)
    own.write_text("Mine")
    before = files(user)
    assert f"{own} is not ACE's" in ace("hooks", "install", name).err
    assert list(servers(user, name)) == ["ace", "ace-playbook"]
    assert len(files(user)) == len(before) + 1 + (4 if name == "claude" else 8)
    assert ace("hooks", "status", "--json").json["hosts"][name]["commands"]
    assert "Added" not in ace("hooks", "install", name).out
    assert ace("hooks", *removal, name).code == 0
    left = files(user)
    assert {path: left[path] for path in before} == before
    assert len(left) == len(before) + (removal != ["uninstall"])


@both_hosts
@pytest.mark.parametrize("text", ["{", '{"mcpServers": []}', "mcp_servers = 3"])
def test_a_malformed_list_of_servers_stops_the_install(name, text, user, ace):
    server_list(user, name).write_text(text)
    assert "malformed, and was left alone" in ace("hooks", "install", name).error
    assert files(user) == {server_list(user, name): text.encode()}


def test_codexs_other_settings_and_comments_stay_where_they_are(user, ace, tmp_path):
    file, before = server_list(user, "codex"), 'mcp_servers.foo.command = "x"\nmodel = "m"\n'
    file.write_text(before)
    ace("hooks", "install", "codex", "--project")
    assert list(files(tmp_path / "shop")) == [tmp_path / "shop" / ".codex" / "hooks.json"]
    assert tomllib.loads(file.read_text())["model"] == "m"
    file.write_text(file.read_text() + (later := "\n# Mine\n[tui]\nx = 1\n"))
    ace("hooks", "uninstall", "codex")
    assert file.read_text() == before + later
    file.write_text(inline := 'mcp_servers = {foo = {command = "x"}}')
    assert "cannot edit safely" in ace("hooks", "install", "codex").error
    assert file.read_text() == inline


def test_a_linked_list_of_servers_is_not_left_dangling(user, ace, tmp_path):
    (target := tmp_path / "dotfile.toml").touch()
    server_list(user, "codex").symlink_to(target)
    for command in ("install", "uninstall"):
        assert ace("hooks", command, "codex").code == 0
    assert target.read_text() == ""


def test_a_project_gets_nothing_personal_in_its_shared_settings(user, ace, tmp_path):
    folder = tmp_path / "shop" / ".claude"
    ace("hooks", "install", "claude", "--project")
    (folder / "settings.local.json").rename(folder / "settings.json")  # where a release put them
    ace("hooks", "install", "claude", "--project")
    naming = [path.name for path, data in files(folder).items() if b"ace-hook" in data]
    assert naming == ["settings.local.json"]
    projects = json.loads((user / ".claude.json").read_text())["projects"]
    assert list(projects[folder.parent.as_posix()]["mcpServers"]) == ["ace-playbook"]


def test_a_person_sees_adds_flags_and_clears_lessons(user, ace, tmp_path, contents):
    ace("hooks", "install", "codex")
    ace("playbook", "add", "Deploy by hand.", "--playbook", ".")
    ace("playbook", "add", "Deploy on weekdays.", "--playbook", "global")
    session, entry = (
        CodingSession(tmp_path / "shop", "codex"),
        servers(user, "codex")["ace-playbook"],
    )
    session.start()
    variables = {"ACE_CONFIG": os.environ["ACE_CONFIG"], **entry["env"]}
    server = StdioServerParameters(command=entry["command"], args=entry["args"], env=variables)

    async def use():
        async with Client(server) as client:

            async def call(tool, **arguments):
                return (await client.call_tool(tool, arguments)).content[0].text

            both = ["general-00001", "global/general-00001"]
            assert list(bullets_in(await call("show_lessons"))) == both
            assert list(bullets_in(await call("search_lessons", words="weekd"))) == both[1:]
            assert "no active lesson" in await call("flag_lesson", lesson_id="other/general-00001")
            assert "withdrawn" in await call("flag_lesson", lesson_id="[general-00001]")
            assert "Not kept" in await call("remember", lesson="Deploy by hand.")
            assert "Kept as" in await call("remember", lesson="Deploy with the script.")
            assert "version=3" in await call("clear_lessons")
            assert contents("--playbook", ".") == ["Deploy with the script."]
            assert "Cleared 1 lesson" in await call("clear_lessons", version=3)

    asyncio.run(use())
    assert contents("--playbook", "global") == ["Deploy on weekdays."]
    assert "any more:\n- general-00001\n" in session.fire("UserPromptSubmit", prompt="Deploy")
