/* Puts healed records into their table, each by what the table has under its key. */
#include "compat.h"

#include "access/transam.h"
#include "catalog/pg_trigger.h"
#include "commands/trigger.h"
#include "miscadmin.h"
#include "utils/acl.h"
#include "utils/builtins.h"
#include "utils/datum.h"
#include "utils/guc.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "pipeline/delivery.h"
#include "pipeline/row_reader.h"
#include "pipeline/row_text.h"
#include "store/attempt.h"
#include "store/placements.h"

/* A run that fails is tried again in this many parts, down to single rows. */
constexpr int PARTS_PER_FAILURE = 8;
constexpr int PATIENCE_MILLISECONDS = 300;

/* How a row of the table stands to a held one. Of several rows, the highest counts. */
typedef enum Standing {
    STANDING_NONE,
    STANDING_HEALED_TOGETHER, /* an earlier record that this same change has just released */
    STANDING_OLDER,
    STANDING_UNSURE,
    STANDING_LATER
} Standing;

/* What is known of a parcel during one attempt. */
typedef struct Work {
    Parcel *parcel;
    TupleTableSlot *row;
    int64 key_hash;
    int64 payload_hash; /* of what it would store, if it has a key */
    int match_count;
    Match match;
    Standing standing;
    int64 placed_by; /* the record that the match is known to come from, or 0 */
} Work;

/* Parcels in a row that one statement can write: they share their role and their columns. */
typedef struct Run {
    const Target *target;
    int64 revision;
    int64 xid_epoch;
    TimestampTz deadline;
    Parcel *parcels;
    int count;
    MemoryContext results;
    bool expects_no_match; /* so that it inserts without looking first */
    const char *note;      /* why the last attempt failed */
    bool was_refused;      /* by us, and not by the server */
} Run;

static void
refuse(Run *run, const char *refusal)
{
    run->note = MemoryContextStrdup(run->results, refusal);
    run->was_refused = true;
    ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
            errmsg_internal("%s", refusal));
}

static const char *
role_of(const Parcel *parcel)
{
    if (parcel->release_as != nullptr)
        return parcel->release_as;
    return parcel->from->redo_by ? parcel->from->redo_by : parcel->from->loader;
}

static void
read_rows(Run *run, RowReader *reader, Work *work)
{
    const Attachment *attachment = run->target->attachment;
    int level = NewGUCNestLevel();

    row_text_use_settings();
    for (int i = 0; i < run->count; i++) {
        Parcel *parcel = &run->parcels[i];
        TupleTableSlot *row =
            row_reader_read(reader, parcel->row->row_values, parcel->arrival,
                            parcel->old_stored ? parcel->old_stored : parcel->stored);
        ArrayType *key = key_probe_stored_text(run->target->probe, row);

        CHECK_FOR_INTERRUPTS();
        row->tts_values[attachment->target - 1] = parcel->stored;
        row->tts_isnull[attachment->target - 1] = parcel->stored == 0;
        work[i] = (Work){.parcel = parcel, .row = row};
        if (key != nullptr) {
            work[i].key_hash = key_text_hash(key);
            work[i].payload_hash =
                stored_payload_hash(attachment, parcel->stored, parcel->stored == 0);
        }
        parcel->fate = FATE_WRITTEN;
        parcel->note = nullptr;
        parcel->key =
            key ? memcpy(MemoryContextAlloc(run->results, VARSIZE(key)), key, VARSIZE(key))
                : nullptr;
    }
    AtEOXact_GUC(true, level);
}

static Fate
fate_of_twin(const Parcel *earlier, const Parcel *later)
{
    if (earlier->from->redo_by == nullptr)
        return FATE_SUPERSEDED;
    return datumIsEqual(earlier->stored, later->stored, false, -1) ? FATE_AS_LEFT : FATE_EDITED;
}

/* Of parcels that would be written under one key, the last wins. */
static void
drop_earlier_twins(const Run *run, Work *work)
{
    typedef struct Seen {
        int64 key_hash;
        const Parcel *last;
    } Seen;

    HASHCTL control = {
        .keysize = sizeof(int64), .entrysize = sizeof(Seen), .hcxt = CurrentMemoryContext};
    HTAB *keys =
        hash_create("selfheal keys", run->count, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);

    for (int i = run->count - 1; i >= 0; i--) {
        Parcel *parcel = work[i].parcel;
        bool found;

        if (parcel->key == nullptr || parcel->fate != FATE_WRITTEN)
            continue;

        Seen *seen = hash_search(keys, &work[i].key_hash, HASH_ENTER, &found);

        if (!found)
            seen->last = parcel;
        else if (datumIsEqual(PointerGetDatum(seen->last->key), PointerGetDatum(parcel->key), false,
                              -1))
            parcel->fate = fate_of_twin(parcel, seen->last);
    }
}

/* For a key that could not be looked up on arrival, only transaction ids tell the order. */
static Standing
standing_by_xid(const Parcel *parcel, TransactionId xmin)
{
    TransactionId next = ReadNextTransactionId();
    uint32 age = next - xmin;

    if (!TransactionIdIsNormal(xmin) || age > next - parcel->row->prior_xid)
        return STANDING_OLDER;
    return age < next - (TransactionId) parcel->from->arrival_xid ? STANDING_LATER
                                                                  : STANDING_UNSURE;
}

static Standing
standing_of(const Run *run, const Parcel *parcel, const Match *match, const Placement *placement)
{
    const RowFacts *facts = parcel->row;
    bool xids_compare = parcel->from->xid_epoch == run->xid_epoch;

    if (placement->record_id > parcel->record_id)
        return STANDING_LATER;
    if (placement->record_id != 0)
        return placement->revision == run->revision ? STANDING_HEALED_TOGETHER : STANDING_OLDER;
    if (!facts->prior_known)
        return xids_compare ? standing_by_xid(parcel, match->xmin) : STANDING_UNSURE;
    if (match->payload_hash != facts->prior_hash)
        return STANDING_LATER;
    /* The same payload, written again: a later load may have sent it, or another column changed. */
    return xids_compare && match->xmin != facts->prior_xid ? STANDING_UNSURE : STANDING_OLDER;
}

static void
find_matches(const Run *run, const RowReader *reader, Work *work)
{
    RowSet *keys = row_set_create(run->target);
    int count = 0;

    for (int i = 0; i < run->count; i++)
        if (work[i].parcel->key != nullptr && work[i].parcel->fate == FATE_WRITTEN)
            row_set_add(keys, work[i].row, reader->key_columns, i);

    Match *matches = keys->count > 0 ? target_find(run->target, keys, &count) : nullptr;
    Placement *placements = palloc(sizeof(Placement) * count);

    row_set_free(keys);
    for (int i = 0; i < count; i++)
        placements[i] = (Placement){.xid = matches[i].xmin, .key_hash = matches[i].key_hash};
    placements_find(placements, count);
    for (int i = 0; i < count; i++) {
        Work *one = &work[matches[i].tag];
        Standing standing = standing_of(run, one->parcel, &matches[i], &placements[i]);

        one->match_count++;
        one->match = matches[i];
        one->placed_by = placements[i].record_id;
        one->standing = Max(one->standing, standing);
    }
}

static bool
table_has_payload(const Work *work)
{
    return work->match.payload_hash == work->payload_hash;
}

/* A generated key is no part of the content, since a redo changes it unseen. */
static Placement
placement_of(const RowReader *reader, int64 key_hash, int64 payload_hash)
{
    return (Placement){.key_hash = key_hash,
                       .content_hash = payload_hash ^ (reader->key_is_generated ? 0 : key_hash)};
}

/* An update of another column, or a restore, makes an earlier record's row look like a later one.
 */
static void
doubt_rewritten_rows(const Run *run, const RowReader *reader, Work *work)
{
    Placement *placements = palloc(sizeof(Placement) * run->count);
    Work **doubted = palloc(sizeof(Work *) * run->count);
    TimestampTz arrived = DT_NOEND;
    int count = 0;

    for (Work *one = work; one < work + run->count; one++) {
        if (one->standing != STANDING_LATER || one->placed_by != 0 || one->match_count > 1 ||
            table_has_payload(one))
            continue;
        arrived = Min(arrived, one->parcel->from->logged_at);
        placements[count] = placement_of(reader, one->match.key_hash, one->match.payload_hash);
        doubted[count++] = one;
    }
    placements_find_rewritten(placements, count, arrived);
    for (int i = 0; i < count; i++)
        if (placements[i].record_id != 0 && placements[i].record_id < doubted[i]->parcel->record_id)
            doubted[i]->standing = STANDING_UNSURE;
}

static Fate
blocked(Parcel *parcel, const char *note)
{
    parcel->note = note;
    return FATE_BLOCKED;
}

/* Numbering may start again at a TRUNCATE, and a setval() does not see the numbers that are held.
 */
static bool
key_may_be_reissued(const Target *target, const Parcel *parcel)
{
    AttrNumber column = target->attachment->key[0];

    if (target->attachment->key_count != 1)
        return false;
    if (parcel->from->was_requested)
        return column_is_numbered(target->table, column);
    return TupleDescAttr(RelationGetDescr(target->table), column - 1)->attidentity ==
               ATTRIBUTE_IDENTITY_ALWAYS &&
           parcel->row->prior_hash == 0;
}

static Fate
fate_over_match(const Run *run, const Work *work)
{
    Parcel *parcel = work->parcel;
    const char *policy =
        parcel->conflict_choice ? parcel->conflict_choice : run->target->attachment->on_conflict;

    if (work->standing >= STANDING_UNSURE && table_has_payload(work))
        return FATE_SUPERSEDED;
    if (work->standing == STANDING_LATER && strcmp(policy, "skip") != 0 &&
        key_may_be_reissued(run->target, parcel))
        return blocked(parcel, "a sequence has given its key to another row");
    if (work->standing == STANDING_LATER)
        return FATE_SUPERSEDED;
    if (work->standing == STANDING_HEALED_TOGETHER && work->match_count == 1)
        return FATE_WRITTEN;
    if (strcmp(policy, "skip") == 0)
        return FATE_SKIPPED;
    if (work->match_count > 1)
        return blocked(parcel, "the table has several rows with its key");
    if (work->standing == STANDING_UNSURE &&
        (parcel->conflict_choice == nullptr || strcmp(policy, "hold") == 0))
        return blocked(parcel, "the table has a row with its key, which may be older or later");
    if (strcmp(policy, "hold") == 0)
        return blocked(parcel, "the table has an older row with its key");
    return FATE_WRITTEN;
}

static Fate
fate_of_redo(const Work *work)
{
    Parcel *parcel = work->parcel;

    if (parcel->key == nullptr)
        return FATE_KEYLESS;
    if (work->match_count == 0)
        return FATE_MISSING;
    if (work->match_count > 1)
        return blocked(parcel, "the table has several rows with its key");
    if (parcel->stored != 0 && table_has_payload(work))
        return FATE_AS_LEFT;
    if (work->match.payload_hash != parcel->row->prior_hash || work->placed_by > parcel->record_id)
        return FATE_EDITED;
    return parcel->stored != 0 ? FATE_WRITTEN : FATE_AS_LEFT;
}

/* Whether a trigger after ours may fill in a key that is null so far. */
static bool
has_other_before_trigger(const Target *target)
{
    const TriggerDesc *triggers = target->table->trigdesc;
    int count = 0;

    for (int i = 0; i < triggers->numtriggers; i++)
        count += TRIGGER_TYPE_MATCHES(triggers->triggers[i].tgtype, TRIGGER_TYPE_ROW,
                                      TRIGGER_TYPE_BEFORE, TRIGGER_TYPE_INSERT);
    return count > 1;
}

static void
write_rows(Run *run, const RowReader *reader, const Work *work)
{
    const Target *target = run->target;
    bool is_redo = run->parcels->from->redo_by != nullptr;
    List *changed = is_redo ? list_make1_int(target->attachment->target) : reader->update_columns;
    List *changed_and_key = list_concat_copy(changed, reader->key_columns);
    RowSet *inserts = row_set_create(target);
    RowSet *updates = row_set_create(target);
    Placement *placed = palloc(sizeof(Placement) * run->count);
    int keyed = 0;

    for (int i = 0; i < run->count; i++) {
        if (work[i].parcel->fate != FATE_WRITTEN)
            continue;
        if (work[i].match_count > 0)
            row_set_add(updates, work[i].row, changed_and_key, work[i].match.xmin);
        else
            row_set_add(inserts, work[i].row, reader->insert_columns, 0);
        if (work[i].parcel->key != nullptr) {
            placed[keyed] = placement_of(
                reader, work[i].match_count > 0 ? work[i].match.key_hash : work[i].key_hash,
                work[i].payload_hash);
            placed[keyed++].record_id = work[i].parcel->record_id;
        }
        /* The new payload may generate another key. */
        if (is_redo && reader->key_is_generated)
            work[i].parcel->key = nullptr;
    }
    if (updates->count > 0 && target_update(target, updates, changed) != (uint64) updates->count)
        refuse(run, "a policy or a trigger kept the row with its key from being updated");
    if (inserts->count > 0)
        target_insert(target, inserts, reader->insert_columns);
    if (keyed < inserts->count + updates->count && reader->key_columns != NIL &&
        !target->key_is_unique && has_other_before_trigger(target) &&
        target_has_doubled_key(target))
        refuse(run, "the table has a row with its key, which may be older or later");
    placements_add(placed, keyed, is_redo ? 0 : run->revision);
    row_set_free(inserts);
    row_set_free(updates);
}

static void
write_run(void *arg)
{
    Run *run = arg;
    Oid role = get_role_oid(role_of(run->parcels), true);

    if (!OidIsValid(role))
        refuse(run, "the role that inserted it no longer exists");

    RoleSwitch previous = role_enter_as_at_login(role);
    RowReader *reader = row_reader_create(run->target, run->parcels->from->column_names);
    Work *work = palloc(sizeof(Work) * run->count);

    if (reader->missing_column != nullptr)
        refuse(run, psprintf("the table no longer has its column \"%s\"", reader->missing_column));
    read_rows(run, reader, work);
    if (run->parcels->from->redo_by != nullptr) {
        /* Of records with one key, the row may have come from any. */
        find_matches(run, reader, work);
        for (int i = 0; i < run->count; i++)
            work[i].parcel->fate = fate_of_redo(&work[i]);
        drop_earlier_twins(run, work);
    } else {
        drop_earlier_twins(run, work);
        if (!run->expects_no_match) {
            find_matches(run, reader, work);
            doubt_rewritten_rows(run, reader, work);
        }
        for (int i = 0; i < run->count; i++)
            if (work[i].match_count > 0)
                work[i].parcel->fate = fate_over_match(run, &work[i]);
    }
    write_rows(run, reader, work);
    role_leave(previous);
}

static bool
attempt_run(Run *run, Failure *failure)
{
    MemoryContext scratch =
        AllocSetContextCreate(run->results, "selfheal delivery", ALLOCSET_DEFAULT_SIZES);

    MemoryContextSwitchTo(scratch);
    run->was_refused = false;

    bool succeeded = attempt_work(write_run, run, failure);

    MemoryContextSwitchTo(run->results);
    if (!succeeded && !run->was_refused)
        run->note = failure_describe(failure);
    MemoryContextDelete(scratch);
    return succeeded;
}

/* No key had a row on arrival, and if one has now, nothing comes between it and the unique index.
 */
static bool
index_would_tell(const Run *run)
{
    const Target *target = run->target;

    for (int i = 0; i < run->count; i++)
        if (run->parcels[i].row->prior_hash != 0)
            return false;
    return target->key_is_unique && target->table->rd_rel->relkind == RELKIND_RELATION &&
           target->table->rd_rules == nullptr && !has_other_before_trigger(target);
}

static bool
inserts_unseen(Run run)
{
    Failure failure;

    run.expects_no_match = true;
    return index_would_tell(&run) && attempt_run(&run, &failure);
}

static int
deliver_run(Run run, bool may_try_again)
{
    Failure failure;

    if (attempt_run(&run, &failure))
        return run.count;
    if (run.revision == 0)
        failure_raise_if_passing(&failure);
    if (failure_is_passing(&failure))
        return 0;
    if (run.count == 1) {
        /* A load may have changed the table between our look and our write. */
        if (may_try_again && (run.was_refused || failure.sqlstate == ERRCODE_UNIQUE_VIOLATION))
            return deliver_run(run, false);
        run.parcels->fate = blocked(run.parcels, run.note);
        return 1;
    }

    int part_size = (run.count + PARTS_PER_FAILURE - 1) / PARTS_PER_FAILURE;
    int done = 0;

    while (done < run.count && (done == 0 || GetCurrentTimestamp() < run.deadline)) {
        Run part = run;

        part.parcels += done;
        part.count = Min(part_size, run.count - done);

        int delivered = deliver_run(part, false);

        done += delivered;
        if (delivered < part.count)
            break;
    }
    return done;
}

static bool
share_a_run(const Parcel *a, const Parcel *b)
{
    const ArrayType *left = a->from->column_names;
    const ArrayType *right = b->from->column_names;

    return a->from == b->from ||
           (strcmp(role_of(a), role_of(b)) == 0 && !a->from->redo_by == !b->from->redo_by &&
            left != nullptr && right != nullptr &&
            datumIsEqual(PointerGetDatum(left), PointerGetDatum(right), false, -1));
}

int
deliver(const Target *target, Parcel *parcels, int count, int64 revision)
{
    Run run = {.target = target,
               .revision = revision,
               .xid_epoch = current_xid_epoch(),
               .deadline = DT_NOEND,
               .results = CurrentMemoryContext};
    int done = 0;

    /* Deferred to the commit, a trigger would run as the worker, and a check would fail it all. */
    AfterTriggerSetState(makeNode(ConstraintsSetStmt));
    if (revision != 0)
        run.deadline = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), PATIENCE_MILLISECONDS);
    while (done < count && (done == 0 || GetCurrentTimestamp() < run.deadline)) {
        run.parcels = parcels + done;
        run.count = 1;
        while (done + run.count < count && share_a_run(run.parcels, run.parcels + run.count))
            run.count++;

        int delivered = inserts_unseen(run) ? run.count : deliver_run(run, true);

        done += delivered;
        if (delivered < run.count)
            break;
    }
    return done;
}
