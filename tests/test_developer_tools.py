"""The developer agent's tools and their guards, tried on files and servers made here."""

import json
import os
import re
import signal
import subprocess
import sys
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from tests.support.developer import is_running, python, tool
from tests.support.processes import BIN, wait_until

# It leaves its parent and its process group, and ignores a polite request to end.
DAEMON = """
import os, signal, time
if os.fork() == 0:
    os.setsid()
    signal.signal(signal.SIGTERM, signal.SIG_IGN)
    open("pid.part", "w").write(str(os.getpid())); os.rename("pid.part", "pid")
    time.sleep(600)
while not os.path.exists("pid"): time.sleep(0.01)
"""


@contextmanager
def loopback_server(status=200, body=b"", **headers):
    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            length = int(self.headers.get("Content-Length", 0))
            server.requests.append((self.path, dict(self.headers), self.rfile.read(length)))
            self.send_response(status)
            for name, value in headers.items():
                self.send_header(name, value)
            self.end_headers()
            self.wfile.write(body)

        do_POST = do_GET

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.requests, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def test_files_and_folders(dev, workspace):
    *_, read, tree, _, _, empty = dev(
        tool("create_file", path="src/a.txt", content="one {two}\n"),
        tool("append_file", path="src/a.txt", content="語\n"),
        tool("replace_in_file", path="src/a.txt", old="one", new="1"),
        tool("create_folder", path="src/deep/er"),
        tool("read_file", path=str(workspace / "src" / "a.txt")),
        tool("list_folder"),
        tool("delete_file", path="src/a.txt"),
        tool("delete_folder", path="src"),
        tool("list_folder"),
    )
    assert read == {"content": "1 {two}\n語\n"}
    assert tree == {"tree": "src/\n  a.txt\n  deep/\n    er/"}
    assert empty == {"tree": "[empty]"}


def test_an_edit_keeps_line_endings_mode_and_other_bytes(dev, workspace):
    (script := workspace / "run.bat").write_bytes(b"\xef\xbb\xbfone\r\ntwo\r\ncaf\xe9\r\n")
    script.chmod(0o755)
    dev(tool("replace_in_file", path="run.bat", old="one\ntwo", new="1\n2"))
    assert script.read_bytes() == b"\xef\xbb\xbf1\r\n2\r\ncaf\xe9\r\n"
    assert script.stat().st_mode & 0o777 == 0o755


def test_a_long_file_is_read_in_parts(dev, workspace):
    (workspace / "long").write_text(text := "0123456789" * 2_000)
    first, second = dev(
        tool("read_file", path="long"), tool("read_file", path="long", offset=12_000)
    )
    assert first["next_offset"] == 12_000
    assert first["content"] + second["content"] == text


def test_every_failure_goes_back_to_the_model(dev, workspace):
    (workspace / "twice").write_text("a a")
    (workspace / "binary").write_bytes(b"\0\1")
    os.mkfifo(workspace / "pipe")
    failures = dev(
        tool("create_file", path="twice", content="lost"),
        tool("replace_in_file", path="twice", old="a", new="b"),
        tool("replace_in_file", path="twice", old="", new="b"),
        *(tool("read_file", path=path) for path in ("absent", "binary", "pipe", ".", "a\0b")),
        tool("read_file"),
        tool("no_such_tool"),
        tool("run_command", command=[]),
        tool("run_command", command=["echo hello | wc"]),
        tool("run_command", command="ls"),
        tool("stop_process", process_id=9),
        tool("http_request", url="file:///absent"),
    )
    assert [bool(failure.get("error")) for failure in failures] == [True] * 15
    assert (workspace / "twice").read_text() == "a a"


@pytest.mark.parametrize(
    "way", ["../outside", "{outside}", "link", "a/../../outside", "../workspace2"]
)
def test_no_file_tool_leaves_the_workspace(way, dev, workspace, tmp_path):
    for folder in ("outside", "workspace2"):
        (tmp_path / folder / "sub").mkdir(parents=True)
        (tmp_path / folder / "kept").write_text("private")
    (workspace / "link").symlink_to(tmp_path / "outside")
    way = way.format(outside=tmp_path / "outside")
    refusals = dev(
        tool("read_file", path=f"{way}/kept"),
        tool("create_file", path=f"{way}/new", content="x"),
        tool("append_file", path=f"{way}/kept", content="x"),
        tool("replace_in_file", path=f"{way}/kept", old="private", new="x"),
        tool("delete_file", path=f"{way}/kept"),
        tool("create_folder", path=f"{way}/new"),
        tool("list_folder", path=way),
        tool("delete_folder", path=f"{way}/sub"),
        python("open('new', 'w')", folder=way),
    )
    assert all("outside the workspace" in refusal["error"] for refusal in refusals)
    for folder in ("outside", "workspace2"):
        assert sorted(path.name for path in (tmp_path / folder).iterdir()) == ["kept", "sub"]
        assert (tmp_path / folder / "kept").read_text() == "private"


def test_links_are_never_written_or_deleted_through(dev, workspace, tmp_path):
    (kept := tmp_path / "outside" / "kept").parent.mkdir()
    kept.write_text("private")
    (workspace / "dangling").symlink_to(tmp_path / "outside" / "new")
    (workspace / "hard").hardlink_to(kept)
    (workspace / "box").mkdir()
    for link in ("soft", "box/inner"):
        (workspace / link).symlink_to(kept.parent)
    tree, dangling, _, _, _, root, git = dev(
        tool("list_folder"),
        tool("create_file", path="dangling", content="x"),
        tool("append_file", path="hard", content="x"),
        tool("delete_file", path="soft"),
        tool("delete_folder", path="box"),
        tool("delete_folder", path="."),
        tool("create_file", path=".git/hooks/pre-commit", content="x"),
    )
    assert "kept" not in tree["tree"]
    assert all("error" in refused for refused in (dangling, root, git))
    assert sorted(path.name for path in workspace.iterdir()) == ["dangling", "hard"]
    assert [path.read_text() for path in kept.parent.iterdir()] == ["private"]


def test_a_command_has_no_shell_no_keys_and_bounded_output(dev, env, workspace):
    env(OPENAI_API_KEY="plain", GITHUB_TOKEN="plain", DB="postgres://u:hunter2@db/x", COLOUR="teal")
    env(COL_PASS="plain", COL_PWD="plain", COL__AUTH="plain", COL_TOKENIZERS="on")
    echoed, variables, flood = dev(
        tool("run_command", command=["echo", "$HOME", "*", ";", "touch", "made"]),
        python("import os; print([k for k in os.environ if k[:3] in ('OPE', 'GIT', 'DB', 'COL')])"),
        python("print('first'); print('x' * 20_000_000); print('last'); raise SystemExit(4)"),
    )
    assert echoed == {"exit_code": 0, "output": "$HOME * ; touch made\n"}
    names = variables["output"]
    assert sorted(re.findall(r"COL[O_]\w+", names.replace("COLORTERM", ""))) == [
        "COLOUR",
        "COL_TOKENIZERS",
    ]
    assert not any(name in names for name in ("OPENAI_API_KEY", "GITHUB_TOKEN", "'DB'"))
    assert (flood["exit_code"], flood["output"][:5], flood["output"][-5:]) == (4, "first", "last\n")
    assert len(flood["output"]) < 12_100


def test_a_time_limit_ends_a_command_with_its_children(dev, workspace):
    (result,) = dev(python(DAEMON + "print('so far'); time.sleep(600)", timeout_seconds=3))
    assert "stopped after 3 s" in result["error"]
    assert result["output"] == "so far\n"
    wait_until(lambda: not is_running((workspace / "pid").read_text()), 10)


@pytest.mark.parametrize("ending", [None, signal.SIGTERM, signal.SIGKILL])
def test_background_processes_end_with_the_agent(ending, workspace, model):
    def when_started(call):
        wait_until((workspace / "pid").exists)
        return model.hang(call) if ending else "Done."

    model.next("other", python(DAEMON, "start_process"), when_started)
    with subprocess.Popen([BIN / "ace", "dev", "--yes", "-p", "Work"]) as agent:
        wait_until((workspace / "pid").exists)
        if ending:
            assert is_running((workspace / "pid").read_text())
            agent.send_signal(ending)
    wait_until(lambda: not is_running((workspace / "pid").read_text()), 20)


def test_a_child_that_wipes_its_environment_ends_too(dev):
    (result,) = dev(tool("run_command", command=["sh", "-c", "env -i sleep 600 & echo $!"]))
    wait_until(lambda: not is_running(result["output"]), 10)


def test_with_no_terminal_what_needs_asking_is_declined(dev, workspace, env, model):
    (workspace / "kept").mkdir()
    (workspace / "kept" / "file").touch()
    with loopback_server() as proxy:  # would get any request that is not for loopback
        env(
            HTTP_PROXY=proxy.url,
            NO_PROXY="127.0.0.1",
            TAVILY_API_KEY="key",
            TAVILY_BASE_URL=proxy.url,
        )
        declined = dev(
            python("open('made', 'w')"),
            python("open('made', 'w')", "start_process"),
            tool("delete_file", path="kept/file"),
            tool("delete_folder", path="kept"),
            tool("http_request", url="http://shop.invalid/"),
            tool("http_request", url="http://127.0.0.1@shop.invalid/"),
            tool("http_request", url="http://localhost.shop.invalid/"),
            tool("web_search", query="anything"),
            flags=(),
        )
    assert [result["error"] for result in declined] == ["This tool call is rejected."] * 8
    assert proxy.requests == []
    assert [path.name for path in workspace.rglob("*")] == ["kept", "file"]
    assert dev.result.err.count("Declined") == 8
    assert "requires confirmation" not in model.calls_to("reflector")[0].prompt


def test_an_allow_list_covers_only_what_it_names(dev, workspace, env):
    (workspace / "old").touch()
    with loopback_server(body=b"by proxy") as proxy:
        env(
            ACE_DEV_ALLOW="echo hello; http://shop.invalid",
            HTTP_PROXY=proxy.url,
            NO_PROXY="127.0.0.1",
        )
        outcomes = dev(
            tool("run_command", command=["echo", "hello", "there"]),
            tool("delete_file", path="old"),
            tool("http_request", url="http://shop.invalid/page"),
            tool("run_command", command=["echo", "hello2"]),
            tool("run_command", command=["./echo", "hello"]),
            tool("http_request", url="http://shop.invalid:81/"),
            flags=("--allow", "delete_file"),
        )
    assert ["rejected" in result.get("error", "") for result in outcomes] == [False] * 3 + [
        True
    ] * 3
    assert outcomes[2]["body"] == "by proxy"


def test_a_request_to_loopback_needs_no_asking_and_follows_no_redirect(dev):
    with (
        loopback_server() as other,
        loopback_server(302, b"x" * 99_999, Location=other.url) as server,
    ):
        request = tool("http_request", url=server.url, method="POST", body="hi", headers=["A: b:c"])
        (result,) = dev(request, flags=())
    ((_, headers, body),) = server.requests
    assert (headers["A"], body) == ("b:c", b"hi")
    assert (result["status_code"], result["headers"]["location"]) == (302, other.url)
    assert len(result["body"]) < 12_100
    assert other.requests == []


def test_web_search_is_offered_only_with_a_key(dev, env, model):
    dev()
    assert "web_search" not in json.dumps(model.calls_to("other")[-1].body)
    found = {"title": "Ports", "url": "https://docs.example/ports", "content": "Use int."}
    with loopback_server(body=json.dumps({"results": [found]}).encode()) as tavily:
        env(TAVILY_API_KEY="the-key", TAVILY_BASE_URL=tavily.url)
        assert dev(tool("web_search", query="ports")) == [{"results": [found]}]
    ((path, headers, body),) = tavily.requests
    assert (path, headers["Authorization"]) == ("/search", "Bearer the-key")
    assert json.loads(body)["query"] == "ports"


def test_search_finds_lines_in_the_projects_own_text_files(dev, workspace, tmp_path):
    files = {
        ".gitignore": "build/\n*.log\n",
        "src/.gitignore": "!kept.log\n",
        "src/a.py": "\ufeffdef total(x):\r\n    return Total\r\n",
        "src/kept.log": "x" * 5000 + "total" + "y" * 5000,
        "src/data.bin": "total\0",
        **dict.fromkeys(["b.log", "build/c.py", "node_modules/d.py", "../outside/e.py"], "total"),
    }
    for name, text in files.items():
        (workspace / name).parent.mkdir(exist_ok=True)
        (workspace / name).write_bytes(text.encode())
    (workspace / "link").symlink_to(tmp_path / "outside")
    every, exact, literal, named, none, outside = dev(
        tool("search_files", pattern="tot.l"),
        tool("search_files", pattern="Total$", glob="*.py"),
        tool("search_files", pattern="total(", path="src/a.py"),
        tool("search_files", pattern="total", path="build"),
        tool("search_files", pattern="total", glob="*.md"),
        tool("search_files", pattern="total", path="link"),
    )
    *lines, long = every["matches"].split("\n")
    assert lines == ["src/a.py:1:def total(x):", "src/a.py:2:    return Total"]
    assert long.startswith("src/kept.log:1:xx") and "xtotaly" in long and len(long) < 300
    assert [literal["matches"], exact["matches"]] == lines
    assert (named["matches"], none["matches"]) == ("build/c.py:1:total", "[none]")
    assert "outside" in outside["error"]


def found_in(result):
    return " ".join(line.partition(":")[0] for line in result["matches"].splitlines())


def write_files(folder, names):
    for name in names.split():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text("needle")


def test_search_takes_globs_as_models_write_them(dev, workspace):
    write_files(workspace, "a.js b.md src/c.py")
    globs = {
        "*.{py,js}": "a.js src/c.py",
        "*.py, *.js": "a.js src/c.py",
        "*.py *.js": "a.js src/c.py",
        "./src/*.py": "src/c.py",
        f"{workspace}/src/*.py": "src/c.py",
        "!*.md": "a.js src/c.py",
        "!{a,b}.*,*.{md,{js,py}}": "src/c.py",
    }
    results = dev(*(tool("search_files", pattern="needle", glob=glob) for glob in globs))
    assert [found_in(result) for result in results] == list(globs.values())


@pytest.mark.parametrize(
    ("lines", "kept"),
    [
        ("*\n!*/\n!*.py", "build/a.py src/c.py"),
        ("build/**\n!build/a.py", "build/a.py src/c.py"),
        ("build/\n!build/a.py", "src/c.py"),
        ("build\\\n[z-a]\n*.txt  ", "build/a.py src/c.py"),
    ],
)
def test_search_ignores_what_git_does(lines, kept, dev, workspace):
    write_files(workspace, "build/a.py build/b.txt src/c.py mine.md .git/info/exclude")
    (workspace / ".git" / "info" / "exclude").write_text("mine.md")
    (workspace / ".gitignore").write_text(lines)
    assert found_in(*dev(tool("search_files", pattern="needle"))) == kept


def test_search_says_why_it_found_nothing(dev, workspace, monkeypatch):
    monkeypatch.setattr("ace_developer.tools.files.MAX_FILE_BYTES", 10)
    (workspace / "big").write_text("needle" * 2)
    (workspace / "binary").write_text("needle\0")
    big, binary, broken, unmatched = dev(
        tool("search_files", pattern="needle", path="big"),
        tool("search_files", pattern="needle", path="binary"),
        tool("search_files", pattern="(a|b"),
        tool("search_files", pattern="needle", glob="*.py"),
    )
    assert "over 10 bytes" in big["error"] and "not UTF-8 text" in binary["error"]
    assert "missing )" in broken["note"]
    assert "glob" in unmatched["note"]


def test_search_is_bounded_in_size_and_time(dev, workspace, monkeypatch):
    monkeypatch.setattr("ace_developer.tools.search._SECONDS", 0.5)
    (workspace / "a").write_text(("a" * 60 + "!\n") * 1000)
    many, endless = dev(tool("search_files", pattern="a"), tool("search_files", pattern="(a|aa)+$"))
    assert "cut short" in many["matches"] and len(many["matches"]) < 12_100
    assert "stopped after" in endless["matches"]


def test_a_command_may_start_with_variables(dev):
    show = [sys.executable, "-c", "import os; print(os.environ['MODE'])", "LATER=1"]
    (ran,) = dev(tool("run_command", command=["MODE=a b=c", *show]))
    assert ran["output"] == "a b=c\n"
