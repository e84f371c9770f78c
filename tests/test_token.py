"""ACE_API_TOKEN and ACE_AGENT_TOKEN."""

import re
import socket
import time

import pytest
from fastapi.testclient import TestClient
from starlette.websockets import WebSocketDisconnect

from ace_agent.server.app import create_app
from ace_agent.settings import load_settings
from tests.support.chat import Chat

TOKEN = "a-long-token-for-these-tests"
BEARER = {"Authorization": f"Bearer {TOKEN}"}
AGENT_TOKEN = "another-token-for-an-application"
AGENT = {"Authorization": f"Bearer {AGENT_TOKEN}"}
LIVE = "ws://127.0.0.1:8000/run_live?app_name=ace_agent&user_id=u&session_id=s"


@pytest.fixture
def client(start):
    return start(ACE_API_TOKEN=TOKEN)


@pytest.fixture
def listened(model, monkeypatch):
    """The addresses that the server tried to listen on. No socket is opened."""
    tried = []

    def refuse(address, **_):
        tried.append(address[0])
        raise OSError(0, "not in this test")

    monkeypatch.setattr(socket, "create_server", refuse)
    return tried


def sign_in(client, token=TOKEN, back="/docs", **options):
    form = {"token": token, "back": back}
    return client.post("/ace/sign-in", data=form, follow_redirects=False, **options)


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "server.example"])
def test_beyond_loopback_a_real_token_is_required(listened, ace, env, host):
    assert "Set ACE_API_TOKEN" in ace("serve", "--host", host).error
    env(ACE_API_TOKEN="hunter2")
    error = ace("serve", "--host", host).error
    assert "at least 16" in error and "hunter2" not in error
    assert listened == []
    env(ACE_API_TOKEN=TOKEN)
    ace("serve", "--host", host)
    assert listened == [host]


@pytest.mark.parametrize("token", [None, "short"])
def test_loopback_takes_any_token_or_none(listened, ace, env, token):
    env(ACE_API_TOKEN=token)
    for host in ("127.0.0.1", "::1", "localhost"):
        ace("serve", "--host", host)
    assert listened == ["127.0.0.1", "::1", "localhost"]


def test_every_route_is_guarded(model, env):
    env(ACE_API_TOKEN=TOKEN)
    app = create_app(load_settings(), host="127.0.0.1", port=8000, web=True)
    with TestClient(app, base_url="http://127.0.0.1:8000") as client:
        documented = client.get("/openapi.json", headers=BEARER).json()["paths"]
        assert {"/run", "/health", "/ace/feedback"} <= set(documented)
        others = ["/", "/docs", "/openapi.json", "/dev-ui/", "/ace", "/ace/sign-in/", "/nothing"]
        for path in [*documented, *others]:
            for method in ("GET", "POST", "PUT", "PATCH", "DELETE", "OPTIONS", "HEAD"):
                response = client.request(method, re.sub(r"\{.*?\}", "x", path))
                assert response.status_code == 401, (method, path)
                assert response.headers["WWW-Authenticate"].startswith("Bearer")
        assert client.get("/dev-ui/", headers=BEARER).status_code == 200


def test_only_the_token_itself_is_accepted(client):
    for wrong in ("", "Bearer", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN}x", "Bearer é"):
        assert client.get("/health", headers={"Authorization": wrong.encode()}).status_code == 401
    assert client.get("/health", params={"token": TOKEN}).status_code == 401
    client.headers["Authorization"] = f"bearer {TOKEN}"
    assert "I do not know." in Chat(client).say("Hello").text


def test_websockets_are_guarded(client):
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(LIVE):
        pytest.fail("accepted without a token")
    with client.websocket_connect(LIVE, headers=dict(BEARER)) as live:
        assert "Session not found" in live.receive()["reason"]
    cookie = f"ace_session={sign_in(client).cookies['ace_session']}"
    with client.websocket_connect(LIVE, headers={"Cookie": cookie}) as live:
        assert "Session not found" in live.receive()["reason"]
    foreign = {"Cookie": cookie, "Origin": "http://127.0.0.1:9"}
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(LIVE, headers=foreign):
        pytest.fail("accepted from another origin")


def test_a_browser_signs_in_and_out(client):
    page = client.get("/docs?a=1", headers={"Accept": "text/html"})
    assert page.status_code == 401 and 'name="back" value="/docs?a=1"' in page.text
    refused = sign_in(client, "a-near-miss")
    assert refused.status_code == 401 and "a-near-miss" not in refused.text and not client.cookies

    response = sign_in(client)
    cookie = response.headers["Set-Cookie"]
    assert response.headers["Location"] == "/docs"
    assert "HttpOnly" in cookie and "SameSite=lax" in cookie and TOKEN not in cookie
    assert client.get("/health").status_code == 200
    client.post("/ace/sign-out")
    assert client.get("/health").status_code == 401


def test_behind_tls_the_cookie_is_secure(client):
    proxied = {"Origin": "https://127.0.0.1:8000", "X-Forwarded-Proto": "https"}
    assert "Secure" in sign_in(client, headers=proxied).headers["Set-Cookie"]


def test_a_session_ends_with_its_time_or_its_token(client, start, monkeypatch):
    session = sign_in(client).cookies["ace_session"]
    expiry, signature = session.split(".")

    def status(server, value):
        return server.get("/health", headers={"Cookie": f"ace_session={value}"}).status_code

    assert status(start(), session) == 200  # another instance
    assert status(start(ACE_API_TOKEN=TOKEN[::-1]), session) == 401
    for altered in (f"{int(expiry) + 1}.{signature}", expiry, ".", TOKEN):
        assert status(client, altered) == 401
    monkeypatch.setattr(time, "time", lambda: int(expiry) + 1)
    assert status(client, session) == 401


def test_signing_in_never_leads_to_another_site(client):
    for back in ("//other.example", "/\\other.example", "/\t/other.example", "https://a.example"):
        assert sign_in(client, back=back).headers["Location"] == "/ace"


def test_another_site_cannot_sign_in(client):
    assert sign_in(client, headers={"Origin": "https://other.example"}).status_code == 403


def test_the_agent_token_opens_the_three_verbs_and_nothing_else(start):
    client = start(ACE_API_TOKEN=TOKEN, ACE_AGENT_TOKEN=AGENT_TOKEN)
    turn = client.post("/ace/api/select", json={"task": "Which form?"}, headers=AGENT).json()["id"]
    assert client.post(
        "/ace/api/record", json={"id": turn, "answer": "A"}, headers=AGENT
    ).is_success
    judged = {"invocation_id": turn, "score": 1}
    assert client.post("/ace/feedback", json=judged, headers=AGENT).is_success
    assert client.post("/ace/feedback", json=judged, headers=BEARER).is_success
    assert "ACE_AGENT_TOKEN" in client.post("/ace/feedback", json=judged).json()["detail"]

    documented = client.get("/openapi.json", headers=BEARER).json()["paths"]
    others = {*documented, "/docs", "/ace", "/ace/answers", "/ace/feedback/", "/ace/mcp/x"}
    for path in others - {"/ace/api/select", "/ace/api/record", "/ace/feedback"}:
        for method in ("GET", "POST", "PATCH", "DELETE"):
            response = client.request(method, re.sub(r"\{.*?\}", "x", path), headers=AGENT)
            assert response.status_code == 403, (method, path)
    assert client.get("/ace/feedback", headers=AGENT).status_code == 405
    with pytest.raises(WebSocketDisconnect), client.websocket_connect(LIVE, headers=dict(AGENT)):
        pytest.fail("accepted with the agent token")
    assert sign_in(client, AGENT_TOKEN).status_code == 401 and not client.cookies


def test_the_agent_token_needs_a_different_api_token(listened, ace, env):
    env(ACE_AGENT_TOKEN=AGENT_TOKEN)
    assert "Set ACE_API_TOKEN too" in ace("serve").error
    env(ACE_API_TOKEN=AGENT_TOKEN)
    assert "must differ" in ace("serve").error
    env(ACE_API_TOKEN=TOKEN, ACE_AGENT_TOKEN="hunter2")
    assert "ACE_AGENT_TOKEN needs at least 16" in ace("serve", "--host", "0.0.0.0").error
    assert "hunter2" not in ace("config").out
    ace("serve")
    assert listened == ["127.0.0.1"]


def test_the_sign_in_address_shows_the_form(client, start):
    for _ in range(2):
        page = client.get("/ace/sign-in")
        assert page.status_code == 200 and 'name="back" value="/ace"' in page.text
        sign_in(client)
    assert start(ACE_API_TOKEN=None).get("/ace/sign-in").url.path == "/ace"


def test_a_form_outlives_its_sign_in(client, contents):
    form, html = {"content": "Long <thought>."}, {"Accept": "text/html"}
    kept = client.post("/ace/do/add?playbook=team", data=form | {"token": TOKEN}, headers=html)
    assert kept.status_code == 401 and "Long &lt;thought&gt;.</textarea>" in kept.text
    assert 'name="resume" value="/ace/do/add?playbook=team"' in kept.text and not client.cookies
    form |= {"resume": "/ace/do/add?playbook=team"}
    assert "thought" in client.post("/ace/sign-in", data=form | {"token": "a-near-miss"}).text
    assert contents("--playbook", "team") == []
    assert "Added." in client.post("/ace/sign-in", data=form | {"token": TOKEN}).text
    assert contents("--playbook", "team") == ["Long <thought>."]


def test_no_other_site_can_plant_a_form_or_be_sent_the_token(client):
    foreign = {"Accept": "text/html", "Origin": "https://other.example"}
    assert client.post("/ace/do/add", data={"content": "x"}, headers=foreign).status_code == 403
    for resume in ("//other.example/ace/do/add", "https://other.example", "/run"):
        form = {"token": TOKEN, "resume": resume}
        response = client.post("/ace/sign-in", data=form, follow_redirects=False)
        assert (response.status_code, response.headers["Location"]) == (303, "/ace")
