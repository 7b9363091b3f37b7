/* Sorts failed calls by what may help: waiting, another mode, another model, or a person. */
#include "compat.h"

#include "gateway/judge.h"

constexpr int LONGEST_CODE = 48;
#define DAY_MS (SECS_PER_DAY * INT64CONST(1000))

#define QUOTA_CODES                                                                                \
    "insufficient_quota credit_balance_exhausted organization_spend_limit_exceeded "               \
    "project_spend_limit_exceeded organization_usage_limit_exceeded "                              \
    "enforced_spend_limit_reached contract_spend_limit_reached billing_hard_limit_reached"
#define ACCOUNT_CODES "API_KEY_INVALID FAILED_PRECONDITION invalid_api_key model_not_found"
#define LENGTH_CODES "context_length_exceeded exceed_context_size_error string_above_max_length"

/* The providers' error objects, reduced to one. */
typedef struct Complaint {
    const char *code; /* the most specific word; this and the next two may be NULL */
    const char *type;
    const char *parameter;
    const char *message;
    int64 retry_after_ms;
    bool daily_quota;
} Complaint;

const char *
reason_with_code(const char *reason, const char *code)
{
    if (code == nullptr || code[0] == '\0' || strlen(code) > LONGEST_CODE ||
        (code[strspn(code, "abcdefghijklmnopqrstuvwxyz_")] != '\0' &&
         code[strspn(code, "ABCDEFGHIJKLMNOPQRSTUVWXYZ_")] != '\0'))
        return reason;
    return psprintf("%s (%s)", reason, code);
}

void
judge_transport(const HttpReply *reply, CallResult *result)
{
    result->was_sent = reply->result != HTTP_BAD_URL && reply->result != HTTP_UNREACHABLE;
    result->reason = pstrdup(reply->problem);
    if (reply->result == HTTP_BAD_URL)
        result->outcome = CALL_DENIED;
    else if (reply->result == HTTP_UNREACHABLE)
        result->outcome = CALL_UNREACHABLE;
    else if (reply->result == HTTP_TOO_LARGE && reply->status == 200) {
        result->outcome = CALL_UNFIT;
        result->failed_check = "envelope";
    } else
        result->outcome = CALL_UNAVAILABLE;
}

static void
read_google_details(JValue details, Complaint *complaint)
{
    for (uint32 i = 0; i < json_length(details); i++) {
        JValue detail = jvalue_item(details, i);
        JValue violations = jvalue_get(detail, "violations");
        const char *delay = json_string(detail, "retryDelay");
        double seconds = delay != nullptr ? strtod(delay, nullptr) : 0;

        if (seconds > 0)
            complaint->retry_after_ms = (int64) (Min(seconds, SECS_PER_DAY) * 1000);
        if (complaint->code == nullptr)
            complaint->code = json_string(detail, "reason");
        for (uint32 j = 0; j < json_length(violations); j++) {
            const char *quota = json_string(jvalue_item(violations, j), "quotaId");

            complaint->daily_quota |= quota != nullptr && strstr(quota, "PerDay") != nullptr;
        }
    }
}

static Complaint
read_complaint(const HttpReply *reply)
{
    const Jsonb *document = json_parse_strictly(reply->body, reply->length);
    JValue root = document != nullptr ? jvalue_root(document) : JVALUE_ABSENT;

    if (root.type == J_ARRAY)
        root = jvalue_item(root, 0);

    JValue error = jvalue_get(root, "error").type == J_OBJECT ? jvalue_get(root, "error") : root;
    JValue details = jvalue_get(error, "details");
    Complaint complaint = {.code = json_string(details, "error_code"),
                           .type = json_string(error, "type"),
                           .parameter = json_string(error, "param"),
                           .message = json_string(error, "message")};

    read_google_details(details, &complaint);
    if (complaint.code == nullptr)
        complaint.code = json_string(error, "code");
    if (complaint.type == nullptr)
        complaint.type = json_string(error, "status");
    if (complaint.message == nullptr)
        complaint.message = json_string(root, "error");
    return complaint;
}

static bool
is_coded(const Complaint *complaint, const char *codes)
{
    return word_is_among(complaint->code, codes) || word_is_among(complaint->type, codes);
}

static bool
mentions(const Complaint *complaint, const char *phrase)
{
    return complaint->message != nullptr && strstr(complaint->message, phrase) != nullptr;
}

/* Anthropic reports a spent balance, or a limit that the customer set, as a plain 400. */
static bool
is_out_of_credit(int status, const Complaint *complaint)
{
    return status == 402 || is_coded(complaint, QUOTA_CODES) ||
           (status == 400 &&
            (mentions(complaint, "usage limit") || mentions(complaint, "spend limit") ||
             mentions(complaint, "credit balance")));
}

static bool
is_too_long(int status, const Complaint *complaint)
{
    return status == 413 || is_coded(complaint, LENGTH_CODES) ||
           mentions(complaint, "prompt is too long") || mentions(complaint, "context length") ||
           mentions(complaint, "exceeds the maximum number of tokens");
}

/* A parameter that every mode sends, so that no other mode can help. */
static bool
blames_common_parameter(const Complaint *complaint)
{
    return word_is_among(complaint->parameter,
                         "model store temperature top_p max_tokens max_completion_tokens");
}

static CallOutcome
sort_error(int status, const Complaint *complaint, const char *should_retry, const char **meaning)
{
    *meaning = "the account is out of quota or credit";
    if (is_out_of_credit(status, complaint))
        return CALL_DENIED;
    *meaning = "the key, the account or the model was not accepted";
    if (status == 401 || status == 403 || status == 404 || is_coded(complaint, ACCOUNT_CODES) ||
        mentions(complaint, "API key not valid"))
        return CALL_DENIED;
    *meaning = "the URL leads to a redirect or to no model";
    if (status < 400 || status == 405 || status == 410)
        return CALL_DENIED;
    *meaning = "the provider's filter refused the prompt";
    if (is_coded(complaint, "content_filter content_policy_violation"))
        return CALL_REFUSED;
    *meaning = "the provider asked for no retry";
    if (word_is_among(should_retry, "false") && (status == 429 || status >= 500))
        return CALL_UNFIT;
    *meaning = complaint->daily_quota ? "the provider's daily quota is spent" : "rate limited";
    if (status == 429)
        return CALL_RATE_LIMITED;
    *meaning = "the provider is unavailable";
    if (status == 408 || status == 409 || status >= 500 || word_is_among(should_retry, "true"))
        return word_is_among(should_retry, "false") ? CALL_UNFIT : CALL_UNAVAILABLE;
    *meaning = "the prompt is too long for the model";
    if (is_too_long(status, complaint))
        return CALL_UNFIT;
    if (blames_common_parameter(complaint)) {
        *meaning = psprintf("the model refuses the parameter %s", complaint->parameter);
        return CALL_UNFIT;
    }
    *meaning = "the provider rejected the request";
    return CALL_UNSUPPORTED;
}

void
judge_error(const HttpReply *reply, const char *should_retry, CallResult *result)
{
    Complaint complaint = read_complaint(reply);
    const char *meaning;

    result->outcome = sort_error(reply->status, &complaint, should_retry, &meaning);
    result->reason = reason_with_code(psprintf("%s, HTTP %d", meaning, reply->status),
                                      complaint.code != nullptr ? complaint.code : complaint.type);
    result->retry_after_ms =
        complaint.daily_quota ? DAY_MS : Max(result->retry_after_ms, complaint.retry_after_ms);
    if (result->outcome == CALL_REFUSED)
        result->failed_check = "envelope";
}
