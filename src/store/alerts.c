/* Alerts and their outbox in the tables. What they say, and when, is in the install script. */
#include "compat.h"

#include "store/alerts.h"
#include "store/sql.h"

TimestampTz
alerts_raise_due(void)
{
    return sql_int(sql_run("SELECT selfheal.raise_due_alerts()"), 0, 0);
}

int64
alerts_raise_digest(void)
{
    return sql_int(sql_run("SELECT selfheal.raise_digest(t - interval '168 hours', t) FROM "
                           "clock_timestamp() AS t"),
                   0, 0);
}

Alert
alert_read(int64 alert_id)
{
    SqlRows found =
        sql_run("SELECT title, details, next_sql, parts_sent::bigint FROM selfheal.alert "
                "LEFT JOIN selfheal.outbox USING (alert_id) WHERE alert_id = $1",
                arg_int(alert_id));

    return (Alert){alert_id, sql_text(found, 0, 0), sql_text(found, 0, 1), sql_text(found, 0, 2),
                   (int) sql_int(found, 0, 3)};
}

int64
outbox_claim(TimestampTz *due)
{
    SqlRows claimed = sql_run("SELECT alert_id, due_at FROM selfheal.claim_alert()");

    *due = sql_int(claimed, 0, 1);
    return sql_int(claimed, 0, 0);
}

void
outbox_record(int64 alert_id, const char *problem, bool is_final)
{
    sql_run("SELECT selfheal.record_delivery($1, $2, $3)", arg_int(alert_id), arg_text(problem),
            arg_bool(is_final));
}

void
outbox_pause(int64 milliseconds, bool backs_off)
{
    sql_run(
        "UPDATE selfheal.installation SET slack_ready_at = "
        "greatest(clock_timestamp() + $1 * interval '1 ms', CASE WHEN $2 THEN slack_ready_at END)",
        arg_int(milliseconds), arg_bool(backs_off));
}
