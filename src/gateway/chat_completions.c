/* OpenAI's Chat Completions, which Azure, llama.cpp, vLLM and Ollama also speak. */
#include "compat.h"

#include "gateway/provider.h"

static const char *
endpoint(const Model *)
{
    return "/chat/completions";
}

static void
write_tools(JNode *body, const Prompt *prompt)
{
    JNode *tools = jnode_array();
    JNode *choice = jnode_string("required");
    ListCell *cell;

    foreach (cell, prompt->forms) {
        const SentForm *form = lfirst(cell);
        JNode *function = json_object_of("name", jnode_string(form->name), "description",
                                         form->description, "parameters", form->schema, "strict",
                                         prompt->strict ? jnode_bool(true) : nullptr);

        jnode_append(tools, json_object_of("type", jnode_string("function"), "function", function));
        if (list_length(prompt->forms) == 1 && !prompt->provider->names_no_tool)
            choice = json_object_of("type", jnode_string("function"), "function",
                                    json_object_of("name", jnode_string(form->name)));
    }
    jnode_put(body, "tools", tools);
    jnode_put(body, "tool_choice", choice);
    if (list_length(prompt->forms) > 1)
        jnode_put(body, "parallel_tool_calls", jnode_bool(false));
}

static JNode *
write_body(const Prompt *prompt)
{
    const Model *model = prompt->model;
    const SentForm *form = linitial(prompt->forms);
    JNode *messages = jnode_array();

    if (prompt->system != nullptr)
        jnode_append(messages,
                     json_object_of("role", jnode_string("system"), "content", prompt->system));

    JNode *body = json_object_of("model", jnode_string(model->provider_model), "messages",
                                 append_turns(messages, prompt), "store",
                                 prompt->provider->is_openai ? jnode_bool(false) : nullptr);

    /* The cap has two spellings. A model that refuses its provider's gets the other. */
    bool new_spelling = prompt->provider->is_openai ? !model_refuses(model, "max_completion_tokens")
                                                    : model_refuses(model, "max_tokens");

    jnode_put(body, new_spelling ? "max_completion_tokens" : "max_tokens",
              jnode_integer(model->max_output_tokens));
    if (prompt->enforcement == BY_SCHEMA)
        jnode_put(body, "response_format",
                  json_object_of("type", jnode_string("json_schema"), "json_schema",
                                 json_object_of("name", jnode_string(form->name), "strict",
                                                jnode_bool(true), "schema", form->schema)));
    else if (prompt->enforcement == BY_TOOLS)
        write_tools(body, prompt);
    else if (prompt->enforcement == BY_JSON_MODE)
        jnode_put(body, "response_format", json_object_of("type", jnode_string("json_object")));
    return body;
}

static Utterance
read_reply(JValue reply)
{
    JValue choice = jvalue_item(jvalue_get(reply, "choices"), 0);
    JValue message = jvalue_get(choice, "message");
    JValue calls = jvalue_get(message, "tool_calls");
    JValue function = jvalue_get(jvalue_item(calls, 0), "function");
    JValue arguments = jvalue_get(function, "arguments");
    JValue usage = jvalue_get(reply, "usage");
    const char *refusal = json_string(message, "refusal");
    Utterance said = {.stop_word = json_string(choice, "finish_reason"),
                      .text = json_string(message, "content"),
                      .tool_call_count = (int) json_length(calls),
                      .tool_name = json_string(function, "name"),
                      .tool_arguments = arguments.type == J_OBJECT
                                            ? json_print(arguments)
                                            : json_string(function, "arguments"),
                      .input_tokens = json_count(usage, "prompt_tokens"),
                      .output_tokens = json_count(usage, "completion_tokens")};

    if (refusal != nullptr && refusal[0] != '\0') {
        said.text = refusal;
        said.stop_word = "refusal";
    }
    if (word_is_among(said.stop_word, "refusal content_filter"))
        said.ending = ENDED_REFUSED;
    else if (word_is_among(said.stop_word, "length"))
        said.ending = ENDED_TRUNCATED;
    /* Some compatible servers give no reason. An object that was cut short would not parse. */
    else if (said.stop_word == nullptr || word_is_among(said.stop_word, "stop tool_calls"))
        said.ending = ENDED_COMPLETE;
    return said;
}

const Dialect chat_completions_dialect = {endpoint, nullptr, write_body, read_reply};
