/* The one way of a payload: parse, heal, and then count, log or hold. */
#pragma once

#include "store/journal.h"

/* For callers that can only say yes or no: raises for a payload past a limit. */
extern bool validate_or_raise(Schema *schema, const Jsonb *payload);

/* Writes nothing. Text that needed a syntax fix is VERDICT_REPAIRED, never VERDICT_CLEAN. */
extern void controller_judge(Contract *contract, Arrival arrival, Ruling *ruling);

/* A caller of the controller within one statement: a function call or a trigger. */
typedef struct Door {
    MemoryContext query_context; /* of the statement's executor */
    bool is_trigger;
    Oid table;
    Provenance provenance;
} Door;

/* Counts a clean payload. */
extern void controller_count(const Door *door, Contract *contract, const Ruling *ruling);

/* Logs or holds any other. The record's outcome is filled in from its ruling if it is NULL. */
extern void controller_record(const Door *door, Record *record);
