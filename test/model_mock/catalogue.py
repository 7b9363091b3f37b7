"""Every documented way for a call to fail, with the outcome that llm_calls must show for it."""

from model_mock.replies import (
    Reply,
    Responder,
    anthropic_error,
    chat_error,
    gemini_blocked,
    gemini_error,
    say,
)

GOOD = '{"city": "Oslo"}'
INVALID = "invalid_request_error"
QUOTA_CODES = [
    "insufficient_quota",
    "credit_balance_exhausted",
    "organization_spend_limit_exceeded",
    "project_spend_limit_exceeded",
    "organization_usage_limit_exceeded",
]
GEMINI_REFUSALS = ["SAFETY", "RECITATION", "BLOCKLIST", "PROHIBITED_CONTENT", "SPII"]

Failures = dict[str, tuple[Responder, str]]

OPENAI: Failures = {
    "length": (say(GOOD, stop="length"), "unfit"),
    "content_filter": (say(GOOD, stop="content_filter"), "refused"),
    "refusal": (say("I cannot.", stop="refusal"), "refused"),
    "function_call": (say(GOOD, stop="function_call"), "invalid"),
    "null content": (say(None), "invalid"),
    "no json_schema": (chat_error(400, INVALID, None, "response_format"), "unsupported"),
    "temperature": (chat_error(400, INVALID, "unsupported_value", "temperature"), "unfit"),
    "context": (chat_error(400, INVALID, "context_length_exceeded", "messages"), "unfit"),
    "bad key": (chat_error(401, INVALID, "invalid_api_key"), "denied"),
    "forbidden": (chat_error(403, INVALID), "denied"),
    "retired": (chat_error(404, INVALID, "model_not_found"), "denied"),
    "timeout": (chat_error(408, "timeout"), "unavailable"),
    "conflict": (chat_error(409, "conflict"), "unavailable"),
    "rate limit": (chat_error(429, "requests", "rate_limit_exceeded"), "rate_limited"),
    "slow down": (chat_error(429, "requests", "slow_down"), "rate_limited"),
    "quota type": (chat_error(429, "insufficient_quota"), "denied"),
    **{code: (chat_error(429, "billing", code), "denied") for code in QUOTA_CODES},
    "server": (chat_error(500, "server_error"), "unavailable"),
    "no retry": (chat_error(500, "server_error", headers={"x-should-retry": "false"}), "unfit"),
    "do retry": (chat_error(400, INVALID, headers={"x-should-retry": "true"}), "unavailable"),
}

ANTHROPIC: Failures = {
    "max_tokens": (say(GOOD, stop="max_tokens"), "unfit"),
    "window": (say(GOOD, stop="model_context_window_exceeded"), "unfit"),
    "refusal": (say(GOOD, stop="refusal"), "refused"),
    **{
        stop: (say(GOOD, stop=stop), "invalid")
        for stop in ["schema_enforcement_failed", "stop_sequence", "pause_turn"]
    },
    "bad request": (anthropic_error(400, INVALID), "unsupported"),
    "own limit": (anthropic_error(400, INVALID, "You have reached your usage limits."), "denied"),
    "long prompt": (anthropic_error(400, INVALID, "prompt is too long: 9 > 8"), "unfit"),
    "bad key": (anthropic_error(401, "authentication_error"), "denied"),
    "billing": (anthropic_error(402, "billing_error"), "denied"),
    "forbidden": (anthropic_error(403, "permission_error"), "denied"),
    "retired": (anthropic_error(404, "not_found_error"), "denied"),
    "too large": (anthropic_error(413, "request_too_large"), "unfit"),
    "rate limit": (anthropic_error(429, "rate_limit_error"), "rate_limited"),
    **{
        code: (anthropic_error(429, "rate_limit_error", error_code=code), "denied")
        for code in ["enforced_spend_limit_reached", "contract_spend_limit_reached"]
    },
    "server": (anthropic_error(500, "api_error"), "unavailable"),
    "overloaded": (anthropic_error(529, "overloaded_error"), "unavailable"),
}

DAILY_QUOTA = gemini_error(
    429, "RESOURCE_EXHAUSTED", QuotaFailure={"violations": [{"quotaId": "RequestsPerDayPerModel"}]}
)
GEMINI: Failures = {
    "MAX_TOKENS": (say(GOOD, stop="MAX_TOKENS"), "unfit"),
    **{stop: (say(GOOD, stop=stop), "refused") for stop in GEMINI_REFUSALS},
    **{stop: (say(GOOD, stop=stop), "invalid") for stop in ["MALFORMED_RESPONSE", "OTHER"]},
    **{
        f"blocked {reason}": (gemini_blocked(reason), "refused")
        for reason in ["SAFETY", "BLOCKLIST", "PROHIBITED_CONTENT", "OTHER"]
    },
    "bad request": (gemini_error(400, "INVALID_ARGUMENT"), "unsupported"),
    "bad key": (
        gemini_error(400, "INVALID_ARGUMENT", ErrorInfo={"reason": "API_KEY_INVALID"}),
        "denied",
    ),
    "no credit": (gemini_error(402, "PAYMENT_REQUIRED"), "denied"),
    "rate limit": (gemini_error(429, "RESOURCE_EXHAUSTED"), "rate_limited"),
    "daily quota": (DAILY_QUOTA, "rate_limited"),
    **{
        str(status): (gemini_error(status, "UNAVAILABLE"), "unavailable")
        for status in [408, 500, 502, 503, 504, 529]
    },
}

FAILURES: dict[str, Failures] = {
    "openai": OPENAI,
    "anthropic": ANTHROPIC,
    "gemini": GEMINI,
    "azure": {"filtered": (chat_error(400, INVALID, "content_filter", "prompt"), "refused")},
    "llamacpp": {
        "loading": (chat_error(503, "unavailable_error", 503), "unavailable"),
        "context": (chat_error(400, "exceed_context_size_error", 400), "unfit"),
        "schema lost": (say('{"town": "Oslo"}'), "invalid"),
    },
    "ollama": {
        "queue full": (Reply(503, {"error": "server busy"}), "unavailable"),
        "not pulled": (chat_error(404, "api_error"), "denied"),
        "schema lost": (say("Oslo is a city."), "invalid"),
    },
    "vllm": {
        "context": (
            chat_error(400, "BadRequestError", 400, message="The maximum context length is 8."),
            "unfit",
        ),
    },
    "openai_compatible": {
        "in an array": (Reply(429, [chat_error(429, "insufficient_quota").body]), "denied"),
    },
}
