/* Anthropic's Messages. It has no JSON mode, so that rung rests on the prompt alone. */
#include "compat.h"

#include "gateway/provider.h"
#include "miscadmin.h"

static const char *
endpoint(const Model *)
{
    return "/messages";
}

static void
write_tools(JNode *body, const Prompt *prompt)
{
    const SentForm *first = linitial(prompt->forms);
    JNode *tools = jnode_array();
    ListCell *cell;

    foreach (cell, prompt->forms) {
        const SentForm *form = lfirst(cell);

        jnode_append(tools, json_object_of("name", jnode_string(form->name), "description",
                                           form->description, "input_schema", form->schema,
                                           "strict", prompt->strict ? jnode_bool(true) : nullptr));
    }
    jnode_put(body, "tools", tools);
    jnode_put(body, "tool_choice",
              list_length(prompt->forms) == 1
                  ? json_object_of("type", jnode_string("tool"), "name", jnode_string(first->name))
                  : json_object_of("type", jnode_string("any"), "disable_parallel_tool_use",
                                   jnode_bool(true)));
}

static JNode *
write_body(const Prompt *prompt)
{
    const SentForm *form = linitial(prompt->forms);
    JNode *body = json_object_of("model", jnode_string(prompt->model->provider_model), "max_tokens",
                                 jnode_integer(prompt->model->max_output_tokens), "system",
                                 prompt->system, "messages", append_turns(jnode_array(), prompt));

    if (prompt->enforcement == BY_SCHEMA)
        jnode_put(body, "output_config",
                  json_object_of("format", json_object_of("type", jnode_string("json_schema"),
                                                          "schema", form->schema)));
    else if (prompt->enforcement == BY_TOOLS)
        write_tools(body, prompt);
    return body;
}

static Utterance
read_reply(JValue reply)
{
    JValue blocks = jvalue_get(reply, "content");
    JValue usage = jvalue_get(reply, "usage");
    Utterance said = {.stop_word = json_string(reply, "stop_reason"),
                      .input_tokens = json_count(usage, "input_tokens") +
                                      json_count(usage, "cache_creation_input_tokens") +
                                      json_count(usage, "cache_read_input_tokens"),
                      .output_tokens = json_count(usage, "output_tokens")};

    for (uint32 i = 0; i < json_length(blocks); i++) {
        JValue block = jvalue_item(blocks, i);
        JValue input = jvalue_get(block, "input");

        CHECK_FOR_INTERRUPTS();
        if (json_is(jvalue_get(block, "type"), "text"))
            utterance_add_text(&said, json_string(block, "text"));
        else if (json_is(jvalue_get(block, "type"), "tool_use")) {
            said.tool_call_count++;
            said.tool_name = json_string(block, "name");
            said.tool_arguments = input.type == J_OBJECT ? json_print(input) : nullptr;
        }
    }
    if (word_is_among(said.stop_word, "refusal"))
        said.ending = ENDED_REFUSED;
    else if (word_is_among(said.stop_word, "max_tokens model_context_window_exceeded"))
        said.ending = ENDED_TRUNCATED;
    else if (word_is_among(said.stop_word, "end_turn tool_use"))
        said.ending = ENDED_COMPLETE;
    return said;
}

const Dialect anthropic_dialect = {endpoint, "anthropic-version: 2026-10-21", write_body,
                                   read_reply};
