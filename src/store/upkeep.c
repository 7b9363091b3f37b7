/* What the worker asks of the tables apart from drifts and releases. */
#include "compat.h"

#include "mapping/matcher.h"
#include "store/sql.h"
#include "store/upkeep.h"

bool
database_in_use(bool woken)
{
    return sql_bool(sql_run("SELECT selfheal.in_use($1)", arg_bool(woken)), 0, 0);
}

static bool
add_part(SqlRows row, void *profile)
{
    profile_add(profile, jvalue_root(sql_jsonb(row, 0, 0)));
    return true;
}

static void
add_up_profile(const char *schema_id)
{
    Profile *sum = profile_create();

    sql_each(add_part, sum,
             "DELETE FROM selfheal.profile_part WHERE schema_id = $1 RETURNING profile",
             arg_text(schema_id));
    sql_run("INSERT INTO selfheal.profile_part (schema_id, profile) VALUES ($1, $2)",
            arg_text(schema_id), arg_jsonb(profile_to_jsonb(sum)));
}

TimestampTz
store_upkeep(void)
{
    SqlRows due = sql_run("SELECT next_due, scattered FROM selfheal.upkeep()");
    List *schemas = sql_texts(due, 0, 1);
    ListCell *cell;

    foreach (cell, schemas)
        add_up_profile(lfirst(cell));
    return sql_int(due, 0, 0);
}

bool
schema_has_work(const char *schema_id, bool with_models)
{
    return sql_bool(
        sql_run("SELECT selfheal.has_work($1, $2)", arg_text(schema_id), arg_bool(with_models)), 0,
        0);
}

bool
own_rows_are_held(const char *schema_id)
{
    return sql_run(
               "SELECT FROM selfheal.record_group WHERE schema_id = $1 AND logged_at >= now() "
               "AND outcome = 'held' AND arrival_xid = pg_current_xact_id_if_assigned() LIMIT 1",
               arg_text(schema_id))
               .count > 0;
}

/* After a release, the test of the groups saves a scan of all that it deleted. */
int64
count_held(const char *schema_id)
{
    return sql_int(
        sql_run("SELECT count(*) FROM selfheal.held WHERE schema_id = $1 AND EXISTS (SELECT "
                "FROM selfheal.record_group WHERE schema_id = $1 AND tried_revision IS NOT NULL "
                "AND symptoms IS NOT NULL)",
                arg_text(schema_id)),
        0, 0);
}
