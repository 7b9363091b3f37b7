/* The first two checks of an answer: its envelope, then its schema. */
#include "compat.h"

#include "gateway/judge.h"

#define WHITE_SPACE " \t\r\n"
#define FENCE "```"

static bool
fail(CallResult *result, CallOutcome outcome, const char *check, const char *reason)
{
    result->outcome = outcome;
    result->failed_check = check;
    result->reason = reason;
    return false;
}

static bool
fail_envelope(CallResult *result, const char *reason)
{
    return fail(result, CALL_INVALID, "envelope", reason);
}

static bool
starts_with(const char *text, const char *prefix)
{
    return strncmp(text, prefix, strlen(prefix)) == 0;
}

/* Local models think aloud first, and fence their JSON. Nothing else around it is forgiven. */
static const Jsonb *
parse_answer(const char *text)
{
    const char *start = text + strspn(text, WHITE_SPACE);
    const char *end = start + strlen(start);
    const char *thought_end = strstr(start, "</think>");

    if (starts_with(start, "<think>") && thought_end != nullptr) {
        start = thought_end + strlen("</think>");
        start += strspn(start, WHITE_SPACE);
    }
    while (end > start && strchr(WHITE_SPACE, end[-1]) != nullptr)
        end--;
    if (end - start >= 2 * (int) strlen(FENCE) && starts_with(start, FENCE) &&
        starts_with(end - strlen(FENCE), FENCE)) {
        start += strlen(FENCE);
        end -= strlen(FENCE);
        if (pg_strncasecmp(start, "json", strlen("json")) == 0)
            start += strlen("json");
    }
    return json_parse_strictly(start, end - start);
}

static bool
check_ending(const Utterance *said, CallResult *result)
{
    switch (said->ending) {
    case ENDED_COMPLETE:
        return true;
    case ENDED_REFUSED:
        return fail(result, CALL_REFUSED, "envelope",
                    reason_with_code("the model refused", said->stop_word));
    case ENDED_TRUNCATED:
        return fail(result, CALL_UNFIT, "envelope",
                    reason_with_code("the answer was truncated", said->stop_word));
    default:
        return fail_envelope(result,
                             reason_with_code("the answer did not end normally", said->stop_word));
    }
}

static const Form *
find_form(const Question *question, const char *name)
{
    ListCell *cell;

    foreach (cell, question->forms)
        if (name != nullptr && strcmp(((const Form *) lfirst(cell))->name, name) == 0)
            return lfirst(cell);
    return nullptr;
}

/* Finds the value that was given, and the form that it claims to fit. */
static bool
open_envelope(const Utterance *said, const Question *question, bool expects_tool_call,
              const Form **form, JValue *value, CallResult *result)
{
    if (said->tool_call_count != (expects_tool_call ? 1 : 0))
        return fail_envelope(result, expects_tool_call
                                         ? "the answer is not exactly one tool call"
                                         : "the answer calls a tool, and none was offered");
    if (result->answer == nullptr)
        return fail_envelope(result, "the answer is empty");

    const Jsonb *document = parse_answer(result->answer);

    if (document == nullptr)
        return fail_envelope(result, "the answer is not valid JSON, or has prose around it");
    *value = jvalue_root(document);
    *form = linitial(question->forms);
    if (expects_tool_call)
        *form = find_form(question, said->tool_name);
    else if (question->offers_tools) {
        *form = find_form(question, json_string(*value, "name"));
        *value = jvalue_get(*value, "arguments");
    }
    if (*form == nullptr)
        return fail_envelope(result, "the answer calls an unknown tool");
    return value->type != J_ABSENT || fail_envelope(result, "the tool call has no arguments");
}

static bool
check_schema(const Form *form, JValue value, CallResult *result)
{
    const SchemaError *error = first_schema_error(form->schema, value);

    /* The place in the schema: the one in the answer may hold a key that is data. */
    return error == nullptr || fail(result, CALL_INVALID, "schema",
                                    psprintf("the answer fails its schema at %s: %s",
                                             error->schema_path, error->message));
}

void
judge_answer(const HttpReply *reply, const Dialect *dialect, const Question *question,
             bool expects_tool_call, CallResult *result)
{
    const Jsonb *envelope = json_parse_strictly(reply->body, reply->length);

    if (envelope == nullptr) {
        fail_envelope(result, "the reply is not valid JSON");
        return;
    }

    Utterance said = dialect->read(jvalue_root(envelope));
    const Form *form;
    JValue value;

    result->input_tokens = said.input_tokens;
    result->output_tokens = said.output_tokens;
    result->answer = said.tool_call_count > 0 ? said.tool_arguments : said.text;
    if (!check_ending(&said, result) ||
        !open_envelope(&said, question, expects_tool_call, &form, &value, result) ||
        !check_schema(form, value, result))
        return;

    result->outcome = CALL_ACCEPTED;
    result->value = question->offers_tools
                        ? jnode_to_jsonb(json_object_of("name", jnode_string(form->name),
                                                        "arguments", jnode_from(value)))
                        : jvalue_to_jsonb(value);
}
