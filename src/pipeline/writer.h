/* Tells which command a trigger's row comes from, which is not always the event that fired it. */
#pragma once

#include "commands/trigger.h"
#include "nodes/execnodes.h"

typedef struct Writer {
    CmdType command;
    const ModifyTableState *node; /* NULL where the plan cannot be seen */
} Writer;

/* The writer of all the rows that this trigger sees in the statement with this executor's context.
 */
extern Writer writer_find(MemoryContext query_context, const TriggerData *event);

/*
 * Whether the row at hand comes from an UPDATE, or that action of a MERGE. One that moves to
 * another partition does, though it fires an insert there. One that an upsert updates does not.
 */
extern bool writer_is_updating(const Writer *writer, const TriggerData *event);
