/* Finds the part of the running plan that fires a trigger. */
#include "compat.h"

#include "tcop/pquery.h"
#include "utils/memutils.h"

#include "pipeline/statement.h"
#include "pipeline/writer.h"

/* Each table that a node writes has its own copy of the triggers. */
static bool
has_trigger(const ResultRelInfo *table, const Trigger *trigger)
{
    const TriggerDesc *own = table->ri_TrigDesc;

    return own != nullptr && trigger >= own->triggers && trigger < own->triggers + own->numtriggers;
}

static bool
fires_trigger(const ModifyTableState *node, const Trigger *trigger)
{
    ListCell *cell;

    for (int i = 0; i < node->mt_nrels; i++)
        if (has_trigger(&node->resultRelInfo[i], trigger))
            return true;
    foreach (cell, node->ps.state->es_tuple_routing_result_relations) {
        const ResultRelInfo *partition = lfirst(cell);

        if (has_trigger(partition, trigger))
            return partition->ri_RootResultRelInfo == node->rootResultRelInfo;
    }
    return false;
}

static const ModifyTableState *
find_node(const QueryDesc *query, const Trigger *trigger)
{
    const ModifyTableState *top = (ModifyTableState *) query->planstate;
    ListCell *cell;

    foreach (cell, query->estate->es_auxmodifytables)
        if (fires_trigger(lfirst(cell), trigger))
            return lfirst(cell);
    return IsA(top, ModifyTableState) ? top : nullptr;
}

/* No hook sees the statement during which the library is loaded, but its portal may show it. */
static CmdType
command_of_portal(MemoryContext query_context)
{
    if (ActivePortal == nullptr || query_context->parent != ActivePortal->portalContext ||
        list_length(ActivePortal->stmts) != 1)
        return CMD_UNKNOWN;

    const PlannedStmt *plan = linitial(ActivePortal->stmts);

    return plan->hasModifyingCTE ? CMD_UNKNOWN : plan->commandType;
}

Writer
writer_find(MemoryContext query_context, const TriggerData *event)
{
    const QueryDesc *query = statement_query(query_context);
    const ModifyTableState *node = query ? find_node(query, event->tg_trigger) : nullptr;
    CmdType command = node ? node->operation : command_of_portal(query_context);

    /* Failing both: an upsert begins with an insert, and anything else may mix events as MERGE
     * does. */
    if (command != CMD_INSERT && command != CMD_UPDATE && command != CMD_MERGE)
        command = TRIGGER_FIRED_BY_UPDATE(event->tg_event) ? CMD_MERGE : CMD_INSERT;
    return (Writer){command, node};
}

bool
writer_is_updating(const Writer *writer, const TriggerData *event)
{
    if (writer->command != CMD_MERGE)
        return writer->command == CMD_UPDATE;
    /* Only the actions for a matched row have one of the table to look at. */
    return TRIGGER_FIRED_BY_UPDATE(event->tg_event) ||
           (writer->node != nullptr && writer->node->ps.ps_ExprContext->ecxt_scantuple != nullptr);
}
