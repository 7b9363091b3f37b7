/* Reads the capability matrix. */
#include "compat.h"

#include "store/models.h"
#include "store/sql.h"

#define SELECT_MODELS                                                                              \
    "SELECT name, version::int8, provider, model, url, key_file, strict_schema, tool_calls,"       \
    " json_mode, schema_in_prompt, schema_subset, parameters, refused_parameters,"                 \
    " context_tokens::int8, max_output_tokens::int8, (extract(epoch FROM timeout) * 1000)::int8,"  \
    " resume_at, problem FROM selfheal.models "

const char *
mode_name(AskMode mode)
{
    static const char *const names[MODE_COUNT] = {"strict", "tool", "json"};

    return names[mode];
}

static Model *
read_model(SqlRows rows, int row)
{
    Model *model = palloc(sizeof(Model));

    *model = (Model){
        .name = sql_text(rows, row, 0),
        .version = sql_int(rows, row, 1),
        .provider = sql_text(rows, row, 2),
        .provider_model = sql_text(rows, row, 3),
        .url = sql_text(rows, row, 4),
        .key_file = sql_text(rows, row, 5),
        .has_mode = {sql_bool(rows, row, 6), sql_bool(rows, row, 7), sql_bool(rows, row, 8)},
        .schema_in_prompt = sql_bool(rows, row, 9),
        .schema_subset = jvalue_root(sql_jsonb(rows, row, 10)),
        .parameters = jvalue_root(sql_jsonb(rows, row, 11)),
        .refused_parameters = sql_texts(rows, row, 12),
        .context_tokens = sql_int(rows, row, 13),
        .max_output_tokens = sql_int(rows, row, 14),
        .timeout_ms = (int) sql_int(rows, row, 15),
        .resume_at = sql_int(rows, row, 16),
        .problem = sql_text(rows, row, 17)};
    return model;
}

List *
models_enabled(void)
{
    SqlRows rows = sql_run(SELECT_MODELS "WHERE enabled ORDER BY preference,"
                                         " (SELECT min(changed_at) FROM selfheal.llm_model AS first"
                                         "  WHERE first.name = models.name)");
    List *models = NIL;

    for (int row = 0; row < rows.count; row++)
        models = lappend(models, read_model(rows, row));
    return models;
}

Model *
model_named(const char *name)
{
    return read_model(sql_run(SELECT_MODELS
                              "RIGHT JOIN (SELECT (selfheal.current_model($1)).name) AS named"
                              " USING (name)",
                              arg_text(name)),
                      0);
}

void
model_save_modes(const Model *model)
{
    sql_run("SELECT selfheal.save_model(jsonb_populate_record(selfheal.current_model($1),"
            " jsonb_build_object('strict_schema', $2, 'tool_calls', $3, 'json_mode', $4)),"
            " 'probe model')",
            arg_text(model->name), arg_bool(model->has_mode[MODE_STRICT]),
            arg_bool(model->has_mode[MODE_TOOL]), arg_bool(model->has_mode[MODE_JSON]));
}
