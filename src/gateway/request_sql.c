/* heal_request() and heal_extract(): check what is asked, and queue it. */
#include "compat.h"

#include "gateway/json_text.h"
#include "gateway/question.h"
#include "stated_limits.h"
#include "store/model_queue.h"
#include "store/registry.h"
#include "utils/builtins.h"

static const char envelope_schema[] =
    "{\"type\": \"object\", \"additionalProperties\": false, \"required\": [\"messages\"],"
    " \"properties\": {"
    "  \"model\": {\"type\": \"string\"},"
    "  \"messages\": {\"type\": \"array\", \"minItems\": 1, \"items\": {\"type\": \"object\","
    "   \"additionalProperties\": false, \"required\": [\"role\", \"content\"], \"properties\": {"
    "   \"role\": {\"enum\": [\"system\", \"user\", \"assistant\"]},"
    "   \"content\": {\"type\": \"string\", \"minLength\": 1}}}},"
    "  \"schema_id\": {\"type\": \"string\"},"
    "  \"schema\": {\"type\": \"object\"},"
    "  \"tools\": {\"type\": \"array\", \"minItems\": 1, \"maxItems\": 128, \"items\": {"
    "   \"type\": \"object\", \"additionalProperties\": false,"
    "   \"required\": [\"name\", \"parameters\"], \"properties\": {"
    "   \"name\": {\"type\": \"string\", \"pattern\": \"^[A-Za-z0-9_-]{1,64}$\"},"
    "   \"description\": {\"type\": \"string\"}, \"parameters\": {\"type\": \"object\"}}}},"
    "  \"strictness\": {\"enum\": [\"required\", \"preferred\"]},"
    "  \"workflow\": {\"type\": \"string\", \"maxLength\": 200},"
    "  \"risk\": {\"enum\": [\"low\", \"medium\", \"high\"]},"
    "  \"idempotency_key\": {\"type\": \"string\", \"maxLength\": 200}}}";

static void
refuse_envelope(const char *problem)
{
    ereport(ERROR,
            (errcode(ERRCODE_INVALID_PARAMETER_VALUE), errmsg("malformed envelope: %s", problem),
             errhint("Give messages; one of schema_id, schema and tools; and if you wish model, "
                     "strictness, workflow, risk and idempotency_key.")));
}

static void
check_envelope(JValue envelope)
{
    Schema *schema = form_inline("", nullptr, json_literal(envelope_schema))->schema;
    const SchemaError *error = first_schema_error(schema, envelope);

    if (error != nullptr)
        refuse_envelope(psprintf("at \"%s\", %s", error->path, error->message));

    JValue messages = jvalue_get(envelope, "messages");
    int forms = (jvalue_get(envelope, "schema_id").type != J_ABSENT) +
                (jvalue_get(envelope, "schema").type != J_ABSENT) +
                (jvalue_get(envelope, "tools").type != J_ABSENT);

    if (forms != 1)
        refuse_envelope("it must have exactly one of schema_id, schema and tools");
    for (uint32 i = 0; i < jvalue_count(messages); i++)
        if (json_is(jvalue_get(jvalue_item(messages, i), "role"), "user"))
            return;
    refuse_envelope("it has no message from the user");
}

static int64
add_request(const Jsonb *document)
{
    JValue envelope = jvalue_root(document);

    check_envelope(envelope);

    const char *model = json_string(envelope, "model");
    const char *schema_id = json_string(envelope, "schema_id");

    if (model != nullptr && strcmp(model, "auto") != 0)
        (void) model_named(model);
    if (schema_id == nullptr) {
        question_read_inline_forms(&(Question){}, envelope);
        return queue_add_request(nullptr, document);
    }

    int64 request_id = queue_add_request(registry_acquire(schema_id), document);

    registry_release();
    return request_id;
}

/* The caller's statement holds the text, so no error from further in may log it. */
static void
hide_values(void *)
{
    errhidevalues();
}

SQL_FUNCTION(heal_request)
{
    ErrorContextCallback hiding = {error_context_stack, hide_values, nullptr};

    error_context_stack = &hiding;

    int64 request_id = add_request(PG_GETARG_JSONB_P(0));

    error_context_stack = hiding.previous;
    PG_RETURN_INT64(request_id);
}

SQL_FUNCTION(heal_extract)
{
    ErrorContextCallback hiding = {error_context_stack, hide_values, nullptr};

    error_context_stack = &hiding;

    int64 request_id = queue_add_extraction(text_to_cstring(PG_GETARG_TEXT_PP(0)),
                                            text_to_cstring(PG_GETARG_TEXT_PP(1)));

    error_context_stack = hiding.previous;
    PG_RETURN_INT64(request_id);
}

SQL_FUNCTION(selfheal_check_request_size)
{
    if (VARSIZE(PG_GETARG_JSONB_P(0)) > MAX_MODEL_REQUEST_BYTES)
        ereport(ERROR,
                (errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                 errmsg("a request to a model may have at most %d bytes", MAX_MODEL_REQUEST_BYTES),
                 errhint("Send the text in parts.")));
    PG_RETURN_VOID();
}
