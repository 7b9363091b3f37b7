/* Reads an attachment from its trigger. heal_attach() in the install script writes it. */
#include "compat.h"

#include "access/htup_details.h"
#include "access/xact.h"
#include "commands/trigger.h"
#include "utils/builtins.h"
#include "utils/relcache.h"
#include "utils/syscache.h"

#include "pipeline/attachment.h"

/* The trigger's UPDATE OF list is the source column, the target if it is another, and the key. */
enum TriggerArgument {
    ARGUMENT_ID,
    ARGUMENT_SCHEMA,
    ARGUMENT_ON_FAILURE,
    ARGUMENT_ON_CONFLICT,
    ARGUMENT_PLACE, /* "in place" or "into" */
    ARGUMENT_COUNT
};

static void
read_primary_key(Relation table, Attachment *attachment)
{
    ListCell *cell;

    /* In the index's order, which unlike the columns' numbers is the same in every partition. */
    foreach (cell, RelationGetIndexList(table)) {
        HeapTuple tuple = SearchSysCache1(INDEXRELID, ObjectIdGetDatum(lfirst_oid(cell)));

        if (!HeapTupleIsValid(tuple))
            continue;

        Form_pg_index index = (Form_pg_index) GETSTRUCT(tuple);

        if (index->indisprimary) {
            attachment->key_count = index->indnkeyatts;
            memcpy(attachment->key, index->indkey.values, sizeof(AttrNumber) * index->indnkeyatts);
        }
        ReleaseSysCache(tuple);
    }
}

static Oid
column_type(Relation table, AttrNumber column)
{
    Oid type = TupleDescAttr(RelationGetDescr(table), column - 1)->atttypid;

    return type == VARCHAROID ? TEXTOID : type;
}

static void
raise_misused(void)
{
    ereport(ERROR, errcode(ERRCODE_E_R_I_E_TRIGGER_PROTOCOL_VIOLATED),
            errmsg("selfheal's trigger was not made by heal_attach()"),
            errhint("Drop the trigger, and call heal_attach()."), errhidevalues());
}

Attachment *
attachment_from_trigger(Relation table, const Trigger *trigger)
{
    if (trigger->tgnargs != ARGUMENT_COUNT)
        raise_misused();

    Attachment *attachment = palloc0(sizeof(Attachment));
    const char *on_failure = trigger->tgargs[ARGUMENT_ON_FAILURE];
    int payload_columns = strcmp(trigger->tgargs[ARGUMENT_PLACE], "into") == 0 ? 2 : 1;

    if (trigger->tgnattr < payload_columns || trigger->tgnattr > payload_columns + INDEX_MAX_KEYS)
        raise_misused();
    attachment->id =
        *DatumGetUUIDP(DirectFunctionCall1(uuid_in, CStringGetDatum(trigger->tgargs[ARGUMENT_ID])));
    attachment->schema_id = pstrdup(trigger->tgargs[ARGUMENT_SCHEMA]);
    attachment->on_failure = strcmp(on_failure, "error") == 0  ? ON_FAILURE_ERROR
                             : strcmp(on_failure, "keep") == 0 ? ON_FAILURE_KEEP
                                                               : ON_FAILURE_HOLD;
    attachment->on_conflict = pstrdup(trigger->tgargs[ARGUMENT_ON_CONFLICT]);
    attachment->source = trigger->tgattr[0];
    attachment->target = trigger->tgattr[payload_columns - 1];
    attachment->source_type = column_type(table, attachment->source);
    if ((attachment->source_type != JSONBOID && attachment->source_type != JSONOID &&
         attachment->source_type != TEXTOID) ||
        (payload_columns == 2 && column_type(table, attachment->target) != JSONBOID))
        raise_misused();
    attachment->key_count = trigger->tgnattr - payload_columns;
    memcpy(attachment->key, trigger->tgattr + payload_columns,
           sizeof(AttrNumber) * attachment->key_count);
    if (attachment->key_count == 0)
        read_primary_key(table, attachment);
    return attachment;
}

static const Trigger *
find_trigger(Relation table, const pg_uuid_t *id)
{
    const char *wanted = DatumGetCString(DirectFunctionCall1(uuid_out, PointerGetDatum(id)));

    for (int i = 0; table->trigdesc != nullptr && i < table->trigdesc->numtriggers; i++) {
        const Trigger *trigger = &table->trigdesc->triggers[i];

        if (trigger->tgnargs == ARGUMENT_COUNT && strcmp(trigger->tgargs[ARGUMENT_ID], wanted) == 0)
            return trigger;
    }
    return nullptr;
}

Attachment *
attachment_find(Relation table, const pg_uuid_t *id)
{
    const Trigger *trigger = find_trigger(table, id);

    return trigger ? attachment_from_trigger(table, trigger) : nullptr;
}

Datum
attachment_stored_value(const Attachment *attachment, Arrival arrival, const Ruling *ruling)
{
    Jsonb *accepted = unconstify(Jsonb *, ruling->outcome.payload);

    if (attachment->source != attachment->target || attachment->source_type == JSONBOID)
        return JsonbPGetDatum(accepted);
    if (arrival.raw_text != nullptr && accepted == ruling->parse.value && ruling->parse.fixes == 0)
        return PointerGetDatum(arrival.raw_text);
    return CStringGetTextDatum(JsonbToCString(nullptr, &accepted->root, (int) VARSIZE(accepted)));
}

static pg_uuid_t bypassed;
static SubTransactionId bypassed_in; /* invalid while nothing is bypassed */
static int bypassed_depth;           /* what the users' own triggers write is still checked */

static void
end_bypass(XactEvent, void *)
{
    bypassed_in = InvalidSubTransactionId;
}

static int
trigger_depth(void)
{
    LOCAL_FCINFO(no_arguments, 0);

    return DatumGetInt32(pg_trigger_depth(no_arguments));
}

void
attachment_bypass(const pg_uuid_t *id)
{
    static bool is_registered;

    if (!is_registered)
        RegisterXactCallback(end_bypass, nullptr);
    is_registered = true;
    bypassed_in = id != nullptr ? GetCurrentSubTransactionId() : InvalidSubTransactionId;
    bypassed_depth = trigger_depth() + 1;
    if (id != nullptr)
        bypassed = *id;
}

static bool
bypass_is_in_force(void)
{
    return bypassed_in != InvalidSubTransactionId && SubTransactionIsActive(bypassed_in) &&
           trigger_depth() == bypassed_depth;
}

bool
attachment_is_bypassed(const Attachment *attachment)
{
    return bypass_is_in_force() && memcmp(&bypassed, &attachment->id, sizeof(pg_uuid_t)) == 0;
}

bool
attachment_precedes_bypassed(Relation table, const Trigger *trigger)
{
    const Trigger *other = bypass_is_in_force() ? find_trigger(table, &bypassed) : nullptr;

    return other != nullptr && strcmp(trigger->tgname, other->tgname) < 0;
}
