/* The providers, and what their dialects share. Their usual capabilities: selfheal.providers. */
#include "compat.h"

#include "gateway/provider.h"
#include "gateway/question.h"

#define BEARER "Authorization: Bearer "

static const Provider providers[] = {
    {"openai", &chat_completions_dialect, BEARER, "/v1", .is_openai = true},
    {"azure", &chat_completions_dialect, "api-key: ", "/openai/v1", .is_openai = true},
    {"openai_compatible", &chat_completions_dialect, BEARER, .base_path = "/v1"},
    {"vllm", &chat_completions_dialect, BEARER, .base_path = "/v1"},
    {"ollama", &chat_completions_dialect, BEARER, "/v1", .names_no_tool = true},
    {"llamacpp", &chat_completions_dialect, BEARER, "/v1", .names_no_tool = true},
    {"anthropic", &anthropic_dialect, "x-api-key: ", .base_path = "/v1"},
    {"gemini", &gemini_dialect, "x-goog-api-key: ", .base_path = "/v1"},
};

const Provider *
provider_of(const Model *model)
{
    for (size_t i = 0; i < lengthof(providers); i++)
        if (strcmp(providers[i].name, model->provider) == 0)
            return &providers[i];
    ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                    errmsg("unknown provider \"%s\"", model->provider),
                    errhint("Add the model again with heal_add_model().")));
}

const char *
provider_url(const Model *model)
{
    const Provider *provider = provider_of(model);
    const char *endpoint = provider->dialect->endpoint(model);
    const char *query = model->url + strcspn(model->url, "?");
    size_t length = query - model->url;
    size_t endpoint_length = strlen(endpoint);

    while (length > 0 && model->url[length - 1] == '/')
        length--;

    const char *base = pnstrdup(model->url, length);
    const char *host = strstr(base, "//");

    if (length > endpoint_length && strcmp(base + length - endpoint_length, endpoint) == 0)
        endpoint = "";
    return psprintf("%s%s%s%s", base,
                    host != nullptr && strchr(host + 2, '/') == nullptr ? provider->base_path : "",
                    endpoint, query);
}

bool
model_refuses(const Model *model, const char *parameter)
{
    ListCell *cell;

    foreach (cell, model->refused_parameters)
        if (strcmp(lfirst(cell), parameter) == 0)
            return true;
    return false;
}

JNode *
append_turns(JNode *messages, const Prompt *prompt)
{
    ListCell *cell;

    foreach (cell, prompt->turns) {
        const Message *turn = lfirst(cell);

        jnode_append(messages, json_object_of("role", jnode_string(turn->role), "content",
                                              jnode_string(turn->content)));
    }
    return messages;
}

void
utterance_add_text(Utterance *utterance, const char *text)
{
    if (text == nullptr)
        return;

    const char *before = utterance->text;

    utterance->text = psprintf("%s%s", before != nullptr ? before : "", text);
    if (before != nullptr)
        pfree(unconstify(char *, before));
}

bool
word_is_among(const char *word, const char *list)
{
    return word != nullptr && strchr(word, ' ') == nullptr &&
           strstr(psprintf(" %s ", list), psprintf(" %s ", word)) != nullptr;
}
