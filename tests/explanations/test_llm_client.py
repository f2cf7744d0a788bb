"""Requests for a narration, against a mock server on the loopback interface."""

import json
import threading
import time
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pandas as pd
import pytest

from xnn_lib.errors import InputError
from xnn_lib.explanations.llm_client import InvalidReplyError
from xnn_lib.explanations.narration import TEMPLATE_AUTHOR, narrate
from xnn_lib.explanations.prompts import build_prompt

API_KEY = "sk-a-fake-key-for-tests"
PROMPT = build_prompt(pd.DataFrame({"job": [1, 0], "education": [0, 1]}), "who is rich")
VALID_TEXTS = {"Mask 0": "Work.", "Mask 1": "School.", "Aggregate": "Both."}


def make_completion(content, finish_reason="stop", **message_fields):
    message = {"role": "assistant", "content": content, **message_fields}
    return {"choices": [{"index": 0, "finish_reason": finish_reason, "message": message}]}


class MockHandler(BaseHTTPRequestHandler):
    def do_POST(self):
        server = self.server
        body = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        server.requests.append(SimpleNamespace(path=self.path, headers=self.headers, body=body))
        time.sleep(server.delay_seconds)
        self.send_response(server.status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Retry-After-Ms", "1")
        self.send_header("Location", f"{server.url}/redirected")
        self.end_headers()
        for _ in range(server.keep_alive_count):
            self.wfile.write(b" ")
            time.sleep(0.05)
        self.wfile.write(json.dumps(server.reply).encode())

    def log_message(self, *_):
        pass


@pytest.fixture
def server(monkeypatch):
    """A mock server, which also replaces OpenAI's."""
    server = ThreadingHTTPServer(("127.0.0.1", 0), MockHandler)
    server.url = f"http://127.0.0.1:{server.server_port}/v1"
    server.requests = []
    server.status = 200
    server.reply = make_completion(json.dumps(VALID_TEXTS))
    server.delay_seconds = 0
    server.keep_alive_count = 0
    server.handle_error = lambda *_: None  # a client that times out closes the connection
    monkeypatch.setattr("xnn_lib.explanations.llm_client.OPENAI_URL", server.url)
    monkeypatch.delenv("OPENAI_BASE_URL", raising=False)
    monkeypatch.setenv("OPENAI_API_KEY", API_KEY)
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")
    threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
    yield server
    server.shutdown()
    server.server_close()


def test_narrate_without_model_sends_no_request(server):
    assert narrate(PROMPT).author == TEMPLATE_AUTHOR
    assert server.requests == []


def test_narrate_returns_reply(server):
    narration = narrate(PROMPT, "some-model")
    assert narration.author == "some-model"
    assert narration.text == VALID_TEXTS


def test_narrate_sends_chat_completion_request(server):
    narrate(PROMPT, "some-model")
    (request,) = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.headers["Authorization"] == f"Bearer {API_KEY}"
    assert set(request.body) == {"model", "messages", "response_format"}
    assert request.body["messages"] == [{"role": "user", "content": str(PROMPT)}]
    assert request.body["response_format"]["json_schema"]["schema"]["required"] == list(VALID_TEXTS)


def test_narrate_sends_openai_account_only_to_openai(server, monkeypatch):
    monkeypatch.setenv("OPENAI_ORG_ID", "org-fake")
    monkeypatch.setenv("OPENAI_PROJECT_ID", "project-fake")
    narrate(PROMPT, "some-model")
    narrate(PROMPT, "some-model", server.url)
    secrets = [API_KEY, "org-fake", "project-fake"]
    openai_headers, other_headers = (str(request.headers) for request in server.requests)
    assert all(secret in openai_headers for secret in secrets)
    assert "fake" not in other_headers


@pytest.mark.parametrize("name", ["Authorization", "authorization", "X-Gateway-Token", "api-key"])
def test_narrate_sends_custom_headers_only_to_openai(server, name, monkeypatch):
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", f"X-Team: private-a\n {name} : private-b:c")
    narrate(PROMPT, "some-model")
    narrate(PROMPT, "some-model", server.url, api_key="its-own-key")
    openai_request, other_request = server.requests
    assert "private-a" in str(openai_request.headers)
    assert "private" not in str(other_request.headers)
    assert other_request.headers["Authorization"] == "Bearer its-own-key"


@pytest.mark.parametrize(
    "reply, cause",
    [
        (make_completion(None, refusal="I cannot."), "refused: I cannot"),
        (make_completion('{"Mask 0": "Wo', "length"), "truncated"),
        (make_completion(None, "content_filter"), "content filter"),
        (make_completion("Sure! Here it is"), "malformed"),
        (make_completion('{"Mask 0": "Only one."}'), "malformed"),
        (make_completion(json.dumps(VALID_TEXTS | {"Mask 1": 7})), "malformed"),
        ({"choices": []}, "malformed"),
        ("<html>", "malformed"),
    ],
)
def test_narrate_reports_invalid_reply_without_api_key(server, reply, cause):
    server.reply = reply
    with pytest.raises(InvalidReplyError, match=cause) as error:
        narrate(PROMPT, "some-model")
    assert API_KEY not in "".join(traceback.format_exception(error.value))


@pytest.mark.parametrize(
    "status, message, cause",
    [
        (400, "malformed request", "malformed request"),
        (401, f"Incorrect key {API_KEY}", "Incorrect key"),
        (429, "slow down", "rate limit"),
    ],
)
def test_narrate_reports_http_error_without_api_key(server, status, message, cause):
    server.status = status
    server.reply = {"error": {"message": message}}
    with pytest.raises(InputError, match=cause) as error:
        narrate(PROMPT, "some-model")
    assert error.type is InputError  # the subclass would blame the language model
    assert API_KEY not in "".join(traceback.format_exception(error.value))


def test_narrate_rejects_server_named_only_by_environment(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/gateway")
    with pytest.raises(InputError, match="'base_url' is empty.*OPENAI_BASE_URL"):
        narrate(PROMPT, "some-model")
    assert server.requests == []


def test_narrate_prefers_base_url_to_environment(server, monkeypatch):
    monkeypatch.setenv("OPENAI_BASE_URL", f"{server.url}/gateway")
    narrate(PROMPT, "some-model", server.url)
    assert [request.path for request in server.requests] == ["/v1/chat/completions"]


def test_narrate_does_not_follow_redirect(server):
    server.status = 307
    with pytest.raises(InputError):
        narrate(PROMPT, "some-model", server.url)
    assert [request.path for request in server.requests] == ["/v1/chat/completions"]


def test_narrate_sends_no_retry_after_timeout(server):
    server.delay_seconds = 2
    with pytest.raises(InputError, match="timed out"):
        narrate(PROMPT, "some-model", timeout=0.3)
    time.sleep(0.7)  # longer than the client's backoff
    assert len(server.requests) <= 1


def test_narrate_timeout_covers_slowly_streamed_response(server):
    server.keep_alive_count = 40
    with pytest.raises(InputError, match="timed out") as error:
        narrate(PROMPT, "some-model", timeout=0.3)
    assert API_KEY not in "".join(traceback.format_exception(error.value))


def test_narrate_retries_server_error_once(server):
    server.status = 503
    with pytest.raises(InputError):
        narrate(PROMPT, "some-model")
    assert len(server.requests) == 2
