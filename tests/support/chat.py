"""A client of ADK's HTTP API."""

import json
from dataclasses import dataclass


@dataclass
class Reply:
    events: list

    def by(self, author):
        return "\n\n".join(_text(e) for e in self.events if e["author"] == author and _text(e))

    @property
    def messages(self):
        return [_text(event) for event in self.events if _text(event)]

    @property
    def text(self):
        return "\n\n".join(self.messages)

    @property
    def error(self):
        found = (
            event.get("errorMessage") or event.get("customMetadata", {}).get("refused")
            for event in self.events
        )
        return next(filter(None, found), None)

    @property
    def invocation_id(self):
        return self.events[0]["invocationId"]


def _text(event):
    return "".join(part.get("text", "") for part in event.get("content", {}).get("parts", []))


class Chat:
    """One session."""

    def __init__(self, client, user="user", state=None):
        self.client, self.user = client, user
        sessions = f"/apps/ace_agent/users/{user}/sessions"
        created = client.post(sessions, json={"state": state or {}})
        assert created.status_code == 200, created.text
        self.id = created.json()["id"]
        self.url = f"{sessions}/{self.id}"

    def request(self, message, **state):
        parts = [{"text": message}] if isinstance(message, str) else message
        return {
            "appName": "ace_agent",
            "userId": self.user,
            "sessionId": self.id,
            "newMessage": {"role": "user", "parts": parts},
            "stateDelta": state or None,
        }

    def say(self, message, **state):
        response = self.client.post(
            "/run",
            content=json.dumps(self.request(message, **state)),
            headers={"Content-Type": "application/json"},
        )
        assert response.status_code == 200, response.text
        return Reply(response.json())

    def watch(self, message):
        """As the web UI does."""
        page = {"Referer": f"{self.client.base_url}/dev-ui/"}
        response = self.client.post("/run_sse", json=self.request(message), headers=page)
        lines = response.text.splitlines()
        return Reply([json.loads(line.removeprefix("data: ")) for line in lines if line])

    @property
    def state(self):
        return self.client.get(self.url).json()["state"]
