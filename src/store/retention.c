/* Retention and the roll-up of clean counts. The set-wise work is in the install script. */
#include "compat.h"

#include "store/retention.h"
#include "store/sql.h"

List *
retention_subjects(void)
{
    return sql_texts(sql_run("SELECT selfheal.schemas_to_prune()"), 0, 0);
}

int64
retention_shortest_ms(void)
{
    return sql_int(
        sql_run("SELECT (extract(epoch FROM now() - max(originals_before)) * 1000)::bigint "
                "FROM selfheal.retention"),
        0, 0);
}

bool
retention_prune(const char *schema_id)
{
    return sql_int(sql_run("SELECT selfheal.prune($1)", arg_text(schema_id)), 0, 0) > 0;
}

int64
roll_up_tally(int64 most)
{
    return sql_int(sql_run("SELECT selfheal.roll_up_tally($1)", arg_int(most)), 0, 0);
}
