/* Turns a question into a provider's request, and hands its reply to the checks. */
#include "compat.h"

#include "gateway/exchange.h"
#include "gateway/judge.h"
#include "gateway/provider.h"
#include "gateway/subset.h"
#include "stated_limits.h"
#include "utils/memutils.h"

/* A shorter key could be an ordinary word of an answer. */
constexpr int SHORTEST_HIDDEN_KEY = 12;

static Enforcement
enforcement_of(const Question *question, AskMode mode)
{
    if (mode == MODE_STRICT && !question->offers_tools)
        return BY_SCHEMA;
    if (mode != MODE_JSON)
        return BY_TOOLS;

    /* JSON mode yields nothing but objects. */
    JValue root = jvalue_root(((const Form *) linitial(question->forms))->document);

    return question->offers_tools || json_is(jvalue_get(root, "type"), "object") ? BY_JSON_MODE
                                                                                 : BY_PROMPT;
}

static void
add_forms(Prompt *prompt, const Question *question, AskMode mode)
{
    const Model *model = prompt->model;
    ListCell *cell;

    /* For a question that offers tools, the rung above this one was those tools made strict. */
    prompt->strict = mode == MODE_STRICT ||
                     (mode == MODE_TOOL && model->has_mode[MODE_STRICT] && !question->offers_tools);
    foreach (cell, question->forms) {
        const Form *form = lfirst(cell);
        SentForm *sent = palloc(sizeof(SentForm));
        const char *problem;
        JNode *schema = prompt->strict ? subset_fit(form, model->schema_subset, &problem) : nullptr;

        prompt->strict = schema != nullptr;
        *sent = (SentForm){form->name,
                           form->description != nullptr ? jnode_string(form->description) : nullptr,
                           schema != nullptr ? schema : jnode_from(jvalue_root(form->document))};
        prompt->forms = lappend(prompt->forms, sent);
    }
}

static void
describe_forms(StringInfo text, const Question *question)
{
    ListCell *cell;

    appendStringInfoString(text, question->offers_tools
                                     ? "Choose one of these tools. Answer with nothing but JSON of "
                                       "the form {\"name\": ..., \"arguments\": {...}}."
                                     : "Answer with nothing but JSON that fits this JSON Schema:");
    foreach (cell, question->forms) {
        const Form *form = lfirst(cell);
        JNode *schema = jnode_from(jvalue_root(form->document));

        if (question->offers_tools)
            schema = json_object_of("name", jnode_string(form->name), "description",
                                    jnode_string(form->description), "parameters", schema);
        appendStringInfo(text, "\n%s", json_print(jnode_to_value(schema)));
        if (form->bundle != nullptr && json_length(jvalue_root(form->bundle)) > 0)
            appendStringInfo(text, "\nThe schemas that it refers to:\n%s",
                             json_print(jvalue_root(form->bundle)));
    }
}

static void
add_messages(Prompt *prompt, const Question *question, const Rung *rung)
{
    StringInfoData system;
    ListCell *cell;

    initStringInfo(&system);
    foreach (cell, question->messages) {
        Message *message = lfirst(cell);

        if (strcmp(message->role, "system") == 0)
            appendStringInfo(&system, "%s\n\n", message->content);
        else
            prompt->turns = lappend(prompt->turns, message);
    }
    if (rung->correction != nullptr)
        appendStringInfo(&system, "An earlier answer was discarded: %s.\n\n", rung->correction);
    if (rung->mode == MODE_JSON ||
        (prompt->enforcement == BY_SCHEMA && prompt->model->schema_in_prompt))
        describe_forms(&system, question);
    else if (system.len > 0)
        system.data[system.len - 2] = '\0';
    prompt->system = system.data[0] != '\0' ? jnode_string(system.data) : nullptr;
}

/* Objects are merged, and where both have a value, ours stands. */
static JNode *
with_parameters(const Model *model, JValue ours, JValue theirs, int levels)
{
    JValue sources[] = {theirs, ours};
    JNode *merged = jnode_object();

    for (size_t i = 0; i < lengthof(sources); i++) {
        if (sources[i].type != J_OBJECT)
            continue;

        JCursor cursor = jcursor_open(sources[i]);
        JValue key;
        JValue value;

        while (jcursor_next_member(&cursor, &key, &value))
            if (!model_refuses(model, jvalue_to_cstring(key)))
                jnode_set(
                    merged, key,
                    value.type == J_OBJECT && levels > 1
                        ? with_parameters(model, value, jvalue_member(theirs, key), levels - 1)
                        : jnode_from(value));
    }
    return merged;
}

static Jsonb *
write_body(const Question *question, const Rung *rung)
{
    const Model *model = rung->model;
    Prompt prompt = {.provider = provider_of(model),
                     .model = model,
                     .enforcement = enforcement_of(question, rung->mode)};

    add_forms(&prompt, question, rung->mode);
    add_messages(&prompt, question, rung);

    JValue ours = jnode_to_value(prompt.provider->dialect->write(&prompt));

    return jnode_to_jsonb(with_parameters(model, ours, model->parameters, 2));
}

static void
ready_call(Exchange *exchange, const Model *model, const char *body)
{
    HttpRequest http = {.url = provider_url(model),
                        .body = body,
                        .timeout_ms = model->timeout_ms,
                        .max_reply_bytes = MAX_MODEL_REPLY_BYTES};

    if (exchange->dialect->fixed_header != nullptr)
        http.headers = list_make1(pstrdup(exchange->dialect->fixed_header));
    if (model->key_file != nullptr) {
        const char *problem;
        const char *key = read_secret_file(model->key_file, &problem);

        if (key == nullptr) {
            exchange->unsent = (CallResult){
                CALL_UNREACHABLE,
                .reason = MemoryContextStrdup(exchange->context,
                                              psprintf("its key file is unusable: %s", problem))};
            return;
        }
        exchange->key = MemoryContextStrdup(exchange->context, key);
        http.headers = lappend(http.headers, psprintf("%s%s", provider_of(model)->key_header, key));
    }
    exchange->http = http_start(&http, exchange->context);
}

Exchange *
exchange_begin(const Request *request, const Question *question, const Rung *rung)
{
    const Model *model = rung->model;
    const Jsonb *body = write_body(question, rung);
    const char *text = json_print(jvalue_root(body));
    int64 tokens = (int64) strlen(text) / BYTES_PER_TOKEN;
    /* Some servers would cut the prompt short without a word. */
    bool fits = tokens + model->max_output_tokens <= model->context_tokens;
    NewCall call = {.model = model,
                    .requested_mode = request->id != 0 ? MODE_STRICT : rung->mode,
                    .mode = rung->mode,
                    .step_down = rung->reason,
                    .body = fits ? body : nullptr,
                    .prompt_tokens = tokens};
    MemoryContext context =
        AllocSetContextCreate(CurrentMemoryContext, "selfheal model call", ALLOCSET_SMALL_SIZES);
    Exchange *exchange = MemoryContextAlloc(context, sizeof(Exchange));

    *exchange = (Exchange){.context = context,
                           .call_id = queue_begin_call(request, &call),
                           .dialect = provider_of(model)->dialect,
                           .mode = rung->mode};
    if (fits)
        ready_call(exchange, model, text);
    else
        exchange->unsent =
            (CallResult){CALL_UNFIT, .reason = "the prompt is too long for its context_tokens"};
    return exchange;
}

bool
exchange_is_over(Exchange *exchange)
{
    return exchange->http == nullptr || http_poll(exchange->http) != nullptr;
}

/* Part of a reply is stored, and a server may echo what it was sent. */
static void
hide_key(char *body, const char *key)
{
    if (key == nullptr || strlen(key) < SHORTEST_HIDDEN_KEY)
        return;
    for (char *found = strstr(body, key); found != nullptr; found = strstr(found + 1, key))
        memset(found, '*', strlen(key));
}

CallResult
exchange_judge(Exchange *exchange, const Question *question)
{
    if (exchange->http == nullptr)
        return exchange->unsent;

    HttpReply *reply = http_wait(exchange->http);
    CallResult result = {.was_sent = true,
                         .http_status = reply->status,
                         .latency_ms = reply->latency_ms,
                         .retry_after_ms = reply->retry_after_ms};

    hide_key(reply->body, exchange->key);
    if (reply->result != HTTP_ANSWERED)
        judge_transport(reply, &result);
    else if (reply->status != 200)
        judge_error(reply, http_header(exchange->http, "x-should-retry"), &result);
    else
        judge_answer(reply, exchange->dialect, question,
                     enforcement_of(question, exchange->mode) == BY_TOOLS, &result);
    return result;
}

void
exchange_end(Exchange *exchange)
{
    MemoryContextDelete(exchange->context);
}
