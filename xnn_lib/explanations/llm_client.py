"""Request a narration from OpenAI or a compatible chat completion server."""

import json
import multiprocessing
import os
from multiprocessing.pool import ThreadPool
from typing import Any

from xnn_lib.errors import InputError
from xnn_lib.explanations.prompts import Prompt

OPENAI_URL = "https://api.openai.com/v1"
MIN_REDACTED_KEY_LENGTH = 8  # a shorter API key is a placeholder, and may be a word of the reply


class InvalidReplyError(InputError):
    """The server replied, but with a refusal or with truncated, filtered or malformed text."""


def fetch_narration(
    prompt: Prompt, model: str, base_url: str, api_key: str | None, timeout: float
) -> dict[str, str]:
    """Return the model's text for each of `prompt.keys`. No error reveals the API key."""
    api_key = _resolve_api_key(base_url, api_key)
    try:
        reply = _fetch_completion(prompt, model, base_url, api_key, timeout)
        if len(api_key) >= MIN_REDACTED_KEY_LENGTH:
            reply = reply.replace(api_key, "***")
        return _parse_reply(reply, prompt.keys)
    except InputError as error:
        cause = str(error).replace(api_key, "***") if api_key else str(error)  # servers echo keys
        advice = "The prompt is unchanged, and can be sent again."
        redacted_error = type(error)(f"No narration from {model}: {cause} {advice}")
    raise redacted_error  # outside the except clause, so that the original is not chained


def _resolve_api_key(base_url: str, api_key: str | None) -> str:
    """Return the key for `base_url`; if that is empty, first check that OpenAI is intended."""
    if base_url:
        return api_key or os.environ.get("XNN_API_KEY", "")
    if os.environ.get("OPENAI_BASE_URL", "").rstrip("/") not in ("", OPENAI_URL):
        raise InputError(  # omit the URL, which may contain a secret
            "Parameter 'base_url' is empty, which means OpenAI, but OPENAI_BASE_URL names another "
            "server. Pass that server as base_url, or unset the variable."
        )
    api_key = api_key or os.environ.get("OPENAI_API_KEY")
    if not api_key:
        raise InputError(
            "OpenAI requires an API key; got none. Pass api_key, set OPENAI_API_KEY, or pass the "
            "base_url of another server."
        )
    return api_key


def _fetch_completion(
    prompt: Prompt, model: str, base_url: str, api_key: str, timeout: float
) -> str:
    import openai

    api_key = api_key or "none"  # the client requires a key, even if the server does not
    schema = {
        "type": "object",
        "properties": {key: {"type": "string"} for key in prompt.keys},
        "required": prompt.keys,
        "additionalProperties": False,
    }
    request: dict[str, Any] = {  # no temperature and no token limit: newer models reject both
        "model": model,
        "messages": [{"role": "user", "content": str(prompt)}],
        "response_format": {
            "type": "json_schema",
            "json_schema": {"name": "masks", "strict": True, "schema": schema},
        },
        "extra_headers": _build_header_overrides(api_key, openai.omit) if base_url else None,
    }
    try:
        client = openai.OpenAI(
            api_key=api_key,
            base_url=base_url or OPENAI_URL,
            timeout=timeout,
            max_retries=1,
            http_client=openai.DefaultHttpxClient(follow_redirects=False),
        )
        # The client's timeout applies to each read of each attempt, so the deadline is enforced
        # here. Closing the client cancels the retry.
        with ThreadPool(1) as pool, client:
            pending: Any = pool.apply_async(client.chat.completions.create, kwds=request)
            choice = pending.get(timeout).choices[0]
        message = choice.message
        finish_reason = choice.finish_reason
    except (openai.APITimeoutError, multiprocessing.TimeoutError):
        raise InputError(f"the request timed out after {timeout:g} seconds.") from None
    except openai.APIConnectionError:
        raise InputError("the server could not be reached.") from None
    except openai.RateLimitError:
        raise InputError("a rate limit or quota was reached.") from None
    except openai.OpenAIError as error:
        raise InputError(f"the server returned an error: {error}.") from None
    except (AttributeError, IndexError, TypeError, ValueError):
        raise InvalidReplyError("the reply is malformed: it is not a chat completion.") from None
    if refusal := getattr(message, "refusal", None):
        raise InvalidReplyError(f"the model refused: {refusal}")
    if finish_reason == "length":
        raise InvalidReplyError("the reply was truncated at the server's length limit.")
    if finish_reason == "content_filter":
        raise InvalidReplyError("the server's content filter blocked the reply.")
    return str(getattr(message, "content", None) or "")


def _build_header_overrides(api_key: str, omit: Any) -> dict[str, Any]:
    """Suppress the headers that the client would fill from `OPENAI_*` variables for any server."""
    lines = os.environ.get("OPENAI_CUSTOM_HEADERS", "").split("\n")
    names = [line.partition(":")[0].strip() for line in lines if ":" in line]
    names += ["OpenAI-Organization", "OpenAI-Project", "Authorization"]
    authorization = f"Bearer {api_key}"
    return {name: authorization if name.lower() == "authorization" else omit for name in names}


def _parse_reply(reply: str, keys: list[str]) -> dict[str, str]:
    try:
        texts = json.loads(reply)
    except ValueError:
        texts = None
    has_keys = isinstance(texts, dict) and set(texts) == set(keys)
    if not has_keys or not all(isinstance(text, str) and text.strip() for text in texts.values()):
        raise InvalidReplyError(
            f"the reply is malformed. It must be JSON with a text for each of {keys}; "
            f"got {reply!r}."
        )
    return {key: texts[key] for key in keys}
