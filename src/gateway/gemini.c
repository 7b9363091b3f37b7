/* Gemini's generateContent. */
#include "compat.h"

#include "gateway/provider.h"
#include "gateway/question.h"
#include "miscadmin.h"

#define MODEL_PREFIX "models/"

static const char *
endpoint(const Model *model)
{
    const char *name = model->provider_model;
    StringInfoData path;

    if (strncmp(name, MODEL_PREFIX, strlen(MODEL_PREFIX)) == 0)
        name += strlen(MODEL_PREFIX);
    initStringInfo(&path);
    appendStringInfoString(&path, "/" MODEL_PREFIX);
    for (const unsigned char *c = (const unsigned char *) name; *c != '\0'; c++)
        if ((!IS_HIGHBIT_SET(*c) && isalnum(*c)) || strchr("-._", *c) != nullptr)
            appendStringInfoChar(&path, (char) *c);
        else
            appendStringInfo(&path, "%%%02X", *c);
    appendStringInfoString(&path, ":generateContent");
    return path.data;
}

static JNode *
content(const char *role, JNode *text)
{
    return json_object_of("role", role != nullptr ? jnode_string(role) : nullptr, "parts",
                          json_array_of(json_object_of("text", text)));
}

static void
write_tools(JNode *body, const Prompt *prompt)
{
    JNode *functions = jnode_array();
    JNode *names = jnode_array();
    ListCell *cell;

    foreach (cell, prompt->forms) {
        const SentForm *form = lfirst(cell);
        JNode *name = jnode_string(form->name);

        jnode_append(names, name);
        jnode_append(functions,
                     json_object_of("name", name, "description",
                                    form->description != nullptr ? form->description : name,
                                    "parametersJsonSchema", form->schema));
    }
    jnode_put(body, "tools", json_array_of(json_object_of("functionDeclarations", functions)));
    jnode_put(
        body, "toolConfig",
        json_object_of("functionCallingConfig",
                       json_object_of("mode", jnode_string("ANY"), "allowedFunctionNames", names)));
}

static JNode *
write_body(const Prompt *prompt)
{
    const SentForm *form = linitial(prompt->forms);
    JNode *config =
        json_object_of("maxOutputTokens", jnode_integer(prompt->model->max_output_tokens));
    JNode *contents = jnode_array();
    ListCell *cell;

    foreach (cell, prompt->turns) {
        const Message *turn = lfirst(cell);

        jnode_append(contents, content(strcmp(turn->role, "assistant") == 0 ? "model" : "user",
                                       jnode_string(turn->content)));
    }
    if (prompt->enforcement == BY_SCHEMA || prompt->enforcement == BY_JSON_MODE)
        jnode_put(config, "responseMimeType", jnode_string("application/json"));
    if (prompt->enforcement == BY_SCHEMA)
        jnode_put(config, "responseJsonSchema", form->schema);

    JNode *body =
        json_object_of("contents", contents, "generationConfig", config, "systemInstruction",
                       prompt->system != nullptr ? content(nullptr, prompt->system) : nullptr);

    if (prompt->enforcement == BY_TOOLS)
        write_tools(body, prompt);
    return body;
}

static Utterance
read_reply(JValue reply)
{
    JValue candidate = jvalue_item(jvalue_get(reply, "candidates"), 0);
    JValue parts = jvalue_get(jvalue_get(candidate, "content"), "parts");
    JValue usage = jvalue_get(reply, "usageMetadata");
    const char *blocked = json_string(jvalue_get(reply, "promptFeedback"), "blockReason");
    Utterance said = {.stop_word =
                          blocked != nullptr ? blocked : json_string(candidate, "finishReason"),
                      .input_tokens = json_count(usage, "promptTokenCount"),
                      .output_tokens = json_count(usage, "candidatesTokenCount") +
                                       json_count(usage, "thoughtsTokenCount")};

    for (uint32 i = 0; i < json_length(parts); i++) {
        JValue part = jvalue_item(parts, i);
        JValue call = jvalue_get(part, "functionCall");
        JValue arguments = jvalue_get(call, "args");

        CHECK_FOR_INTERRUPTS();
        if (jvalue_get(part, "thought").type == J_TRUE)
            continue;
        utterance_add_text(&said, json_string(part, "text"));
        if (call.type == J_OBJECT) {
            said.tool_call_count++;
            said.tool_name = json_string(call, "name");
            said.tool_arguments = arguments.type == J_OBJECT ? json_print(arguments) : "{}";
        }
    }
    if (blocked != nullptr ||
        word_is_among(said.stop_word, "SAFETY RECITATION BLOCKLIST PROHIBITED_CONTENT SPII"))
        said.ending = ENDED_REFUSED;
    else if (word_is_among(said.stop_word, "MAX_TOKENS"))
        said.ending = ENDED_TRUNCATED;
    else if (word_is_among(said.stop_word, "STOP"))
        said.ending = ENDED_COMPLETE;
    return said;
}

const Dialect gemini_dialect = {endpoint, nullptr, write_body, read_reply};
