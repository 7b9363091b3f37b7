"""What each provider's replies and errors look like."""

import json
import threading
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

INPUT_TOKENS, OUTPUT_TOKENS = 1000, 100


@dataclass
class Received:
    dialect: str  # chat, anthropic or gemini
    path: str
    headers: dict[str, str]  # names in lower case
    text: str
    at: float

    @property
    def body(self) -> Any:
        return json.loads(self.text)

    @property
    def tools(self) -> list[dict[str, Any]]:
        tools = self.body.get("tools", [])
        if self.dialect == "gemini" and tools:
            return list(tools[0]["functionDeclarations"])
        return [tool.get("function", tool) for tool in tools]

    @property
    def strict_schema(self) -> Any:
        body = self.body
        return (
            body.get("response_format", {}).get("json_schema", {}).get("schema")
            or body.get("output_config", {}).get("format", {}).get("schema")
            or body.get("generationConfig", {}).get("responseJsonSchema")
        )

    @property
    def mode(self) -> str:
        return "tool" if self.tools else "strict" if self.strict_schema else "json"

    @property
    def prompt(self) -> str:
        """The text of every message."""
        body = self.body
        if self.dialect == "gemini":
            contents = [body.get("systemInstruction", {"parts": []}), *body["contents"]]
            return "\n".join(part["text"] for content in contents for part in content["parts"])
        return "\n".join([body.get("system", ""), *(turn["content"] for turn in body["messages"])])


@dataclass
class Reply:
    status: int = 200
    body: Any = b""  # bytes as they are, anything else as JSON
    headers: Mapping[str, str] = field(default_factory=dict)
    hold: threading.Event | None = None  # nothing is sent until it is set
    delivery: str = "whole"  # or chunked, reset, cut (half of the body, then the end)


Responder = Reply | Callable[[Received], Reply]
ToolCall = tuple[str, Any]


def _chat(text: str | None, calls: list[ToolCall], stop: str | None) -> Any:
    message: dict[str, Any] = {"role": "assistant", "content": text, "refusal": None}
    message |= dict.fromkeys(["reasoning", "reasoning_content"], "{not the answer}")
    if stop == "refusal":
        message, stop = message | {"content": None, "refusal": text}, "stop"
    if calls:
        message["tool_calls"] = [
            {
                "id": "call_1",
                "type": "function",
                "function": {"name": name, "arguments": json.dumps(arguments)},
            }
            for name, arguments in calls
        ]
    finish = stop or ("tool_calls" if calls else "stop")
    return {
        "id": "chatcmpl-1",
        "object": "chat.completion",
        "created": 1,
        "model": "mock-model",
        "choices": [{"index": 0, "message": message, "finish_reason": finish, "logprobs": None}],
        "usage": {
            "prompt_tokens": INPUT_TOKENS,
            "completion_tokens": OUTPUT_TOKENS,
            "total_tokens": INPUT_TOKENS + OUTPUT_TOKENS,
            "completion_tokens_details": {"reasoning_tokens": 40},
            "prompt_tokens_details": {"cached_tokens": 300},
        },
    }


def _anthropic(text: str | None, calls: list[ToolCall], stop: str | None) -> Any:
    blocks: list[Any] = [{"type": "thinking", "thinking": "{not the answer}", "signature": "c2ln"}]
    if text is not None:
        blocks.append({"type": "text", "text": text})
    blocks += [
        {"type": "tool_use", "id": "toolu_1", "name": name, "input": arguments}
        for name, arguments in calls
    ]
    refusal = {"type": "refusal", "category": "reasoning_extraction", "explanation": None}
    return {
        "id": "msg_1",
        "type": "message",
        "role": "assistant",
        "model": "mock-model",
        "content": blocks,
        "stop_reason": stop or ("tool_use" if calls else "end_turn"),
        "stop_details": refusal if stop == "refusal" else None,
        "stop_sequence": None,
        "usage": {
            "input_tokens": INPUT_TOKENS - 300,
            "cache_creation_input_tokens": 100,
            "cache_read_input_tokens": 200,
            "output_tokens": OUTPUT_TOKENS,
        },
    }


def _gemini(text: str | None, calls: list[ToolCall], stop: str | None) -> Any:
    parts: list[Any] = [{"text": "{not the answer}", "thought": True}]
    if text is not None:
        parts += [{"text": text[: len(text) // 2]}, {"text": text[len(text) // 2 :]}]
    parts += [{"functionCall": {"name": name, "args": arguments}} for name, arguments in calls]
    return {
        "candidates": [
            {"content": {"role": "model", "parts": parts}, "finishReason": stop or "STOP"}
        ],
        "usageMetadata": {
            "promptTokenCount": INPUT_TOKENS,
            "candidatesTokenCount": OUTPUT_TOKENS - 40,
            "thoughtsTokenCount": 40,
            "totalTokenCount": INPUT_TOKENS + OUTPUT_TOKENS,
        },
    }


def say(
    text: str | None = None,
    *,
    calls: list[ToolCall] | None = None,
    stop: str | None = None,
    **delivery: Any,
) -> Callable[[Received], Reply]:
    """Exactly this text and these tool calls, in the dialect of the request."""
    writers = {"chat": _chat, "anthropic": _anthropic, "gemini": _gemini}
    return lambda request: Reply(200, writers[request.dialect](text, calls or [], stop), **delivery)


def answer(value: Any, **options: Any) -> Callable[[Received], Reply]:
    """The value, as text or as a call of the first tool, whichever the request asks for."""

    def respond(request: Received) -> Reply:
        if request.tools:
            return say(calls=[(request.tools[0]["name"], value)], **options)(request)
        return say(json.dumps(value), **options)(request)

    return respond


def mapping(rules: Mapping[str, str] | list[dict[str, Any]], **others: Any) -> dict[str, Any]:
    """A fully confident answer to a drift. Plain moves can be given as {from: to}."""
    if isinstance(rules, Mapping):
        rules = [{"from": source, "to": target} for source, target in rules.items()]
    return {
        "repairable": True,
        "reason": "The fields were renamed.",
        "confidence": 1,
        "requires_human_review": False,
        "missing_fields": [],
        "rules": [{"convert": "none"} | rule for rule in rules],
    } | others


def chat_error(
    status: int, kind: str, code: Any = None, param: str | None = None, **options: Any
) -> Reply:
    error = {"message": options.pop("message", "No."), "type": kind, "param": param, "code": code}
    return Reply(status, {"error": error}, **options)


def anthropic_error(status: int, kind: str, message: str = "No.", **details: str) -> Reply:
    error = {"type": kind, "message": message} | ({"details": details} if details else {})
    return Reply(status, {"type": "error", "error": error, "request_id": "req_1"})


def gemini_error(status: int, name: str, **details: Mapping[str, Any]) -> Reply:
    typed = [
        {"@type": f"type.googleapis.com/google.rpc.{kind}", **detail}
        for kind, detail in details.items()
    ]
    error = {"code": status, "message": "No.", "status": name, "details": typed}
    return Reply(status, {"error": error})


def gemini_blocked(reason: str) -> Reply:
    return Reply(200, {"promptFeedback": {"blockReason": reason}})
