/* Drifts and their records in the tables. The set-wise work is in the install script. */
#include "compat.h"

#include "utils/snapmgr.h"

#include "store/drifts.h"
#include "store/registry.h"

typedef struct Visit {
    ArrivalVisitor visit;
    void *arg;
} Visit;

List *
schemas_with_drift_work(void)
{
    return sql_texts(sql_run("SELECT ARRAY(SELECT selfheal.schemas_with_drift_work())"), 0, 0);
}

bool
lock_decisions(const char *schema_id, bool wait)
{
    if (!sql_bool(
            sql_run("SELECT selfheal.lock_decisions($1, $2)", arg_text(schema_id), arg_bool(wait)),
            0, 0))
        return false;
    PopActiveSnapshot();
    PushActiveSnapshot(GetTransactionSnapshot());
    registry_recheck();
    return true;
}

static List *
unsolved_from(SqlRows rows)
{
    List *all = NIL;

    for (int i = 0; i < rows.count; i++) {
        Unsolved *one = palloc(sizeof(Unsolved));

        *one = (Unsolved){sql_int(rows, i, 0), sql_text(rows, i, 1), sql_texts(rows, i, 2)};
        all = lappend(all, one);
    }
    return all;
}

List *
unexamined_groups(const char *schema_id, int most)
{
    return unsolved_from(sql_run(
        "SELECT g.id, selfheal.schema_ref(g), g.symptoms FROM selfheal.unexamined_group AS u "
        "JOIN selfheal.record_group AS g USING (id) WHERE u.schema_id = $1 LIMIT $2 FOR UPDATE OF "
        "g SKIP LOCKED",
        arg_text(schema_id), arg_int(most)));
}

List *
open_drifts(const char *schema_id)
{
    return unsolved_from(sql_run("SELECT drift_id, schema_ref, symptoms FROM selfheal.drift "
                                 "WHERE schema_id = $1 AND status <> 'accepted' ORDER BY drift_id",
                                 arg_text(schema_id)));
}

int64
drift_open(int64 group_id)
{
    return sql_int(sql_run("SELECT selfheal.open_drift($1)", arg_int(group_id)), 0, 0);
}

void
drift_take_groups(int64 drift_id, const int64 *groups, int group_count, const List *new_symptoms,
                  const int64 *sample_groups, int sample_count)
{
    sql_run("SELECT selfheal.add_to_drift($1, $2, $3, $4)", arg_int(drift_id),
            arg_ints(groups, group_count), arg_texts(new_symptoms),
            arg_ints(sample_groups, sample_count));
}

Drift
drift_read(int64 drift_id)
{
    SqlRows found =
        sql_run("SELECT d.schema_id, d.schema_ref, d.status, d.opinion, "
                "NOT d.model_asked AND selfheal.can_ask_model(d.schema_id), "
                "EXISTS (SELECT FROM selfheal.mapping AS l WHERE l.schema_id = d.schema_id "
                "AND l.drift_id = d.drift_id AND l.status = 'active'), m.mapping_id, m.rules "
                "FROM selfheal.drift AS d LEFT JOIN selfheal.mapping AS m "
                "ON m.schema_id = d.schema_id AND m.drift_id = d.drift_id AND m.status = "
                "'proposed' WHERE d.drift_id = $1",
                arg_int(drift_id));

    return (Drift){drift_id,
                   sql_text(found, 0, 0),
                   sql_text(found, 0, 1),
                   sql_text(found, 0, 2),
                   sql_jsonb(found, 0, 3),
                   sql_bool(found, 0, 4),
                   sql_bool(found, 0, 5),
                   sql_int(found, 0, 6),
                   sql_jsonb(found, 0, 7)};
}

int64
drift_due(const char *schema_id)
{
    return sql_int(sql_run("SELECT min(drift_id) FROM selfheal.due_drift WHERE schema_id = $1 "
                           "AND NOT selfheal.release_pending($1)",
                           arg_text(schema_id)),
                   0, 0);
}

static bool
visit_arrival(SqlRows row, void *arg)
{
    const Visit *visit = arg;
    Arrival arrival = {.payload = sql_jsonb(row, 0, 0)};

    if (!sql_is_null(row, 0, 1))
        arrival.raw_text = DatumGetTextP(sql_datum(row, 0, 1));
    /* An erased original has neither. */
    return (arrival.payload == nullptr && arrival.raw_text == nullptr) ||
           visit->visit(arrival, visit->arg);
}

void
drift_visit_samples(int64 drift_id, ArrivalVisitor visit, void *arg)
{
    Visit visitor = {visit, arg};

    sql_each(visit_arrival, &visitor, "SELECT payload, raw_text FROM selfheal.drift_payloads($1)",
             arg_int(drift_id));
}

void
visit_held(const char *schema_id, int64 drift_id, const int64 *groups, int group_count,
           ArrivalVisitor visit, void *arg)
{
    Visit visitor = {visit, arg};

    if (group_count > 0)
        sql_each(visit_arrival, &visitor,
                 "SELECT payload, raw_text FROM selfheal.held_record WHERE group_id = ANY ($1)",
                 arg_ints(groups, group_count));
    else
        sql_each(
            visit_arrival, &visitor,
            "SELECT h.payload, h.raw_text FROM selfheal.record_group AS g "
            "JOIN selfheal.held_record AS h ON h.group_id = g.id "
            "WHERE g.schema_id = $1 AND g.symptoms IS NOT NULL AND ($2 = 0 OR g.drift_id = $2)",
            arg_text(schema_id), arg_int(drift_id));
}

void
drift_record_decision(int64 drift_id, const Decision *decision)
{
    sql_run("SELECT selfheal.record_decision($1, $2, $3, $4, $5, $6, $7, $8, $9, $10)",
            arg_int(drift_id), arg_text(decision->status), arg_text(decision->reason),
            arg_jsonb(decision->rules), arg_jsonb(decision->evidence), arg_jsonb(decision->opinion),
            arg_bool(decision->wants_model), arg_int(decision->would_heal),
            arg_jsonb(decision->masked_before), arg_jsonb(decision->masked_after));
}

void
drift_set_status(int64 drift_id, const char *status, const char *reason)
{
    sql_run("SELECT selfheal.set_drift_status($1, $2, $3)", arg_int(drift_id), arg_text(status),
            arg_text(reason));
}

void
proposal_add_healed(int64 mapping_id, int64 rows)
{
    sql_run("UPDATE selfheal.mapping SET would_heal = would_heal + $2 WHERE mapping_id = $1",
            arg_int(mapping_id), arg_int(rows));
}

void
store_rollback_sample(const Contract *contract, const Diagnosis *diagnosis, const Jsonb *payload)
{
    sql_run("SELECT selfheal.store_rollback_sample($1, $2, $3, $4, $5, $6, $7, $8)",
            arg_text(contract->schema_id), arg_text(contract->version), arg_bool(contract->pinned),
            arg_text(diagnosis->failure_class), arg_text(diagnosis->cause),
            arg_texts(diagnosis->fields), arg_texts(diagnosis->symptoms), arg_jsonb(payload));
}
