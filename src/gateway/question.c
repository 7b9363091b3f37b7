/* The parts of a question. */
#include "compat.h"

#include "gateway/json_text.h"
#include "gateway/question.h"
#include "store/model_queue.h"

Message *
message_make(const char *role, const char *content)
{
    Message *message = palloc(sizeof(Message));

    *message = (Message){role, content};
    return message;
}

static const Jsonb *
find_nothing(void *, const char *)
{
    return nullptr;
}

Form *
form_inline(const char *name, const char *description, const Jsonb *document)
{
    Form *form = palloc(sizeof(Form));

    (void) schema_check(document, nullptr, find_nothing, nullptr);
    *form =
        (Form){name, description, document, nullptr, schema_open(document, nullptr, nullptr, true)};
    return form;
}

Form *
form_registered(const Contract *contract)
{
    Form *form = palloc(sizeof(Form));

    *form = (Form){"result", nullptr, contract->document, queue_schema_bundle(contract),
                   contract->setup.knowledge.schema};
    return form;
}

void
question_read_inline_forms(Question *question, JValue envelope)
{
    JValue tools = jvalue_get(envelope, "tools");

    question->offers_tools = tools.type == J_ARRAY;
    if (!question->offers_tools) {
        question->forms = list_make1(
            form_inline("result", nullptr, jvalue_to_jsonb(jvalue_get(envelope, "schema"))));
        return;
    }
    for (uint32 i = 0; i < jvalue_count(tools); i++) {
        JValue tool = jvalue_item(tools, i);
        const char *name = json_string(tool, "name");
        ListCell *cell;

        foreach (cell, question->forms)
            if (strcmp(((Form *) lfirst(cell))->name, name) == 0)
                ereport(ERROR, (errcode(ERRCODE_INVALID_PARAMETER_VALUE),
                                errmsg("two tools are named \"%s\"", name),
                                errhint("Give each tool a name of its own.")));
        question->forms =
            lappend(question->forms, form_inline(name, json_string(tool, "description"),
                                                 jvalue_to_jsonb(jvalue_get(tool, "parameters"))));
    }
}

const SchemaError *
first_schema_error(Schema *schema, JValue value)
{
    Validity validity = schema_validate(schema, value);

    if (validity == VALID || validity == VALID_WITH_STRAYS)
        return nullptr;

    List *errors = validity == INVALID ? schema_errors(schema, value) : NIL;

    if (errors != NIL)
        return linitial(errors);

    SchemaError *error = palloc(sizeof(SchemaError));

    *error =
        (SchemaError){.path = "",
                      .keyword = "limit",
                      .schema_path = "#",
                      .message = psprintf("it passes a limit: %s", schema_limit_reached(schema))};
    return error;
}
