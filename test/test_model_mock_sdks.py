"""The mocks speak as the providers do: each one's official SDK reads their replies."""

import os

import anthropic
import openai
import pytest
from google import genai

from model_mock import Reply, say
from model_mock.asking import OSLO
from model_mock.catalogue import FAILURES, GOOD

USER = [{"role": "user", "content": "Name a city."}]


@pytest.fixture(autouse=True)
def no_proxy(monkeypatch):
    for name in [name for name in os.environ if name.lower().endswith("_proxy")]:
        monkeypatch.delenv(name)


def through_openai(mock):
    client = openai.OpenAI(base_url=mock.url, api_key="k", max_retries=0)

    def call():
        raw = client.chat.completions.with_raw_response.create(model="m", messages=USER)
        reply = openai.types.chat.ChatCompletion.model_validate_json(raw.http_response.text)
        message = reply.choices[0].message
        return message.content, [call.function.name for call in message.tool_calls or []]

    return call, openai.APIStatusError, "status_code"


def through_anthropic(mock):
    client = anthropic.Anthropic(base_url=mock.origin, api_key="k", max_retries=0)

    def call():
        raw = client.messages.with_raw_response.create(model="m", max_tokens=9, messages=USER)
        blocks = anthropic.types.Message.model_validate_json(raw.http_response.text).content
        texts = [block.text for block in blocks if block.type == "text"]
        return "".join(texts) or None, [block.name for block in blocks if block.type == "tool_use"]

    return call, anthropic.APIStatusError, "status_code"


def through_gemini(mock):
    options = {"base_url": mock.origin, "retry_options": {"attempts": 1}}
    client = genai.Client(api_key="k", http_options=options)

    def call():
        reply = client.models.generate_content(model="m", contents="Name a city.")
        return reply.text or None, [call.name for call in reply.function_calls or []]

    return call, genai.errors.APIError, "code"


SDKS = {"chat": through_openai, "anthropic": through_anthropic, "gemini": through_gemini}


@pytest.mark.parametrize("provider", FAILURES)
def test_the_official_sdk_reads_every_reply(new_mock, provider):
    mock = new_mock(provider)
    mock.checks_requests = False
    call, status_error, status_attribute = SDKS[mock.dialect](mock)

    mock.script(say(GOOD), say(calls=[("result", OSLO)]))
    assert call() == (GOOD, [])
    assert call() == (None, ["result"])
    for name, (responder, _) in FAILURES[provider].items():
        mock.script(responder)
        if isinstance(responder, Reply) and responder.status != 200:
            with pytest.raises(status_error) as raised:
                call()
            assert getattr(raised.value, status_attribute) == responder.status, name
        else:
            assert call()[1] == [], name


def test_gemini_s_sdk_knows_every_field_that_we_send(db, new_mock):
    mock = new_mock("gemini")
    mock.script(Reply(400))
    mock.add_to(db)
    db.execute("SELECT heal_probe_model('mock')")
    assert mock.modes == ["strict", "tool", "json"]
    for request in mock.requests:
        body = request.body
        genai.types.Content.model_validate(body.pop("contents")[0])
        genai.types.GenerateContentConfig.model_validate(body.pop("generationConfig") | body)
