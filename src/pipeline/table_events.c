/*
 * Picks out the few kinds of DDL that matter to held rows; 30_table_events.sql does the rest.
 * Every CREATE TABLE and ALTER TABLE in the database passes here, so others cost one test.
 */
#include "compat.h"

#include "commands/event_trigger.h"
#include "nodes/makefuncs.h"
#include "parser/parse_func.h"
#include "utils/builtins.h"

#include "catalog/pg_type.h"

/* Not through sql_run(), which raises while the library and the tables differ in version. */
static void
follow(const char *change, const char *old_name, const char *new_name)
{
    List *name = list_make2(makeString("selfheal"), makeString("follow_table_change"));
    Oid function = LookupFuncName(name, 3, (Oid[]){TEXTOID, TEXTOID, TEXTOID}, true);

    if (OidIsValid(function))
        OidFunctionCall3(function, CStringGetTextDatum(change), CStringGetTextDatum(old_name),
                         CStringGetTextDatum(new_name));
}

static void
follow_rename(const RenameStmt *statement)
{
    if (statement->renameType == OBJECT_COLUMN)
        follow("rename column", statement->subname, statement->newname);
    else if (statement->renameType == OBJECT_TABLE)
        follow("rename table", statement->relation->relname, statement->newname);
    else if (statement->renameType == OBJECT_SCHEMA)
        follow("rename schema", statement->subname, statement->newname);
}

/* Held values are read as the new type, which is right for a cast but not for a computation. */
static bool
computes_new_values(const AlterTableCmd *command)
{
    Node *expression = ((ColumnDef *) command->def)->raw_default;

    while (expression != nullptr && IsA(expression, TypeCast))
        expression = ((TypeCast *) expression)->arg;
    if (expression == nullptr)
        return false;
    if (!IsA(expression, ColumnRef))
        return true;

    Node *name = llast(((ColumnRef *) expression)->fields);

    return !IsA(name, String) || strcmp(strVal(name), command->name) != 0;
}

static void
follow_alteration(const AlterTableStmt *statement)
{
    ListCell *cell;

    foreach (cell, statement->cmds) {
        const AlterTableCmd *command = lfirst(cell);

        if (command->subtype == AT_DropColumn)
            follow("drop column", command->name, "");
        else if (command->subtype == AT_AlterColumnType && computes_new_values(command))
            follow("compute column", command->name, "");
        else if (command->subtype == AT_AttachPartition)
            follow("add partition", "", "");
        else if (command->subtype == AT_DetachPartition ||
                 command->subtype == AT_DetachPartitionFinalize)
            follow("detach partition", "", "");
    }
}

SQL_FUNCTION(selfheal_notice_ddl)
{
    if (!CALLED_AS_EVENT_TRIGGER(fcinfo))
        ereport(ERROR, errcode(ERRCODE_E_R_I_E_EVENT_TRIGGER_PROTOCOL_VIOLATED),
                errmsg("selfheal.notice_ddl() must be called by an event trigger"));

    Node *statement = ((EventTriggerData *) fcinfo->context)->parsetree;

    if (IsA(statement, RenameStmt))
        follow_rename((RenameStmt *) statement);
    else if (IsA(statement, AlterTableStmt))
        follow_alteration((AlterTableStmt *) statement);
    else if (IsA(statement, AlterObjectSchemaStmt))
        follow("move table", "", "");
    else if (IsA(statement, CreateStmt) && ((CreateStmt *) statement)->partbound != nullptr)
        follow("add partition", "", "");
    PG_RETURN_VOID();
}
