"""Holds each request to what its provider documents. Every check is an assertion."""

import re
from typing import Any

from model_mock.replies import Received

PATHS = {
    "azure": r"/openai/(v1/chat/completions|deployments/[\w-]+/chat/completions\?api-version=.+)",
    "anthropic": "/v1/messages",
    "gemini": r"/v1/models/[\w.%-]+:generateContent",
}
KEY_HEADERS = {"azure": "api-key", "anthropic": "x-api-key", "gemini": "x-goog-api-key"}
UNSUPPORTED_KEYWORDS = {
    "chat": {"oneOf", "allOf", "not", "if", "patternProperties", "uniqueItems"},
    "anthropic": {"oneOf", "not", "minimum", "maximum", "minLength", "maxLength", "maxItems"},
    "gemini": {"const", "pattern"},
}


def _check_strict_schema(provider: str, dialect: str, schema: Any) -> None:
    assert not UNSUPPORTED_KEYWORDS[dialect] & set(schema)
    properties = schema.get("properties", {})
    if schema.get("type") == "object" and provider in ("openai", "azure", "anthropic"):
        assert schema["additionalProperties"] is False
        assert provider == "anthropic" or set(schema.get("required", [])) == set(properties)
    nested = [*properties.values(), *schema.get("anyOf", []), *schema.get("$defs", {}).values()]
    for inner in nested + ([schema["items"]] if "items" in schema else []):
        _check_strict_schema(provider, dialect, inner)


def _check_chat(provider: str, request: Received) -> None:
    body = request.body
    assert {turn["role"] for turn in body["messages"]} <= {"system", "user", "assistant"}
    assert ("max_tokens" in body) != ("max_completion_tokens" in body)
    assert provider != "ollama" or "max_tokens" in body
    assert provider not in ("openai", "azure") or body.get("store", False) is False
    kind = body.get("response_format", {}).get("type")
    assert kind in (None, "json_object", "json_schema")
    assert kind != "json_object" or "JSON" in request.prompt
    if kind == "json_schema":
        assert set(body["response_format"]["json_schema"]) == {"name", "strict", "schema"}
    if request.tools:
        assert kind is None and body["tool_choice"]
        assert provider != "llamacpp" or body["tool_choice"] == "required"


def _check_anthropic(provider: str, request: Received) -> None:
    body = request.body
    assert request.headers["anthropic-version"] == "2026-10-21"
    assert {"model", "max_tokens", "messages"} <= set(body)
    assert not {"temperature", "top_p", "top_k", "response_format"} & set(body)
    assert {turn["role"] for turn in body["messages"]} <= {"user", "assistant"}
    assert all("input_schema" in tool for tool in request.tools)
    assert not request.tools or body["tool_choice"]["type"] in ("tool", "any")


def _check_gemini(provider: str, request: Received) -> None:
    body = request.body
    assert set(body) <= {"contents", "generationConfig", "systemInstruction", "tools", "toolConfig"}
    assert {content["role"] for content in body["contents"]} <= {"user", "model"}
    if request.tools:
        assert "responseMimeType" not in body["generationConfig"]
        assert body["toolConfig"]["functionCallingConfig"]["mode"] == "ANY"
    elif request.strict_schema:
        assert body["generationConfig"]["responseMimeType"] == "application/json"


def check_request(provider: str, key: str | None, request: Received) -> None:
    assert re.fullmatch(PATHS.get(provider, "/v1/chat/completions"), request.path), request.path
    assert request.headers["content-type"] == "application/json"
    header = KEY_HEADERS.get(provider, "authorization")
    expected = key and (f"Bearer {key}" if header == "authorization" else key)
    assert request.headers.get(header) == expected, "the key is wrong"

    checks = {"chat": _check_chat, "anthropic": _check_anthropic, "gemini": _check_gemini}
    checks[request.dialect](provider, request)
    strict = [t.get("parameters") or t["input_schema"] for t in request.tools if t.get("strict")]
    for schema in filter(None, [request.strict_schema, *strict]):
        assert schema["type"] == "object"
        _check_strict_schema(provider, request.dialect, schema)
