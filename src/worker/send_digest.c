/* heal_send_digest: sends from the caller's own backend, so it needs no worker. */
#include "compat.h"

#include "utils/builtins.h"
#include "utils/timestamp.h"

#include "gateway/slack.h"
#include "store/alerts.h"
#include "store/signal.h"
#include "worker/alert_settings.h"
#include "worker/launcher.h"

constexpr int ATTEMPTS = 3;
constexpr int LONGEST_WAIT_MS = 10000;

static void
pause_for(int64 milliseconds)
{
    TimestampTz end = TimestampTzPlusMilliseconds(GetCurrentTimestamp(), milliseconds);

    while (GetCurrentTimestamp() < end)
        sleep_until(end);
}

static SlackOutcome
send_message(const char *url, const char *message)
{
    for (int attempt = 1;; attempt++) {
        HttpCall *call = slack_start(url, message, CurrentMemoryContext);
        SlackOutcome outcome = slack_outcome(http_wait(call));

        http_end(call);
        if (!outcome.may_retry || attempt == ATTEMPTS || outcome.retry_after_ms > LONGEST_WAIT_MS)
            return outcome;
        pause_for(Max(outcome.retry_after_ms, SLACK_PAUSE_MS));
    }
}

static void
raise_unsent(const char *problem, const char *hint)
{
    ereport(ERROR, errcode(ERRCODE_CONNECTION_FAILURE),
            errmsg("could not send the digest: %s", problem), errhint("%s", hint));
}

SQL_FUNCTION(heal_send_digest)
{
    Alert alert = alert_read(alerts_raise_digest());
    const char *problem;
    ListCell *cell;

    if (!webhook_is_set()) {
        ereport(WARNING, errmsg("the digest goes out by NOTIFY only"),
                errhint("Set selfheal.slack_webhook_file to send it to Slack."));
        PG_RETURN_TEXT_P(cstring_to_text("notify only"));
    }

    char *url = webhook_url(&problem);
    List *messages = slack_messages(alert.title, alert.details, alert.next_sql);

    if (url == nullptr)
        raise_unsent(problem,
                     "selfheal.slack_webhook_file must name a file that the server can read.");
    foreach (cell, messages) {
        if (foreach_current_index(cell) > 0)
            pause_for(SLACK_PAUSE_MS);

        SlackOutcome outcome = send_message(url, lfirst(cell));

        if (outcome.problem != nullptr && !(outcome.may_retry && signal_available()))
            raise_unsent(outcome.problem, outcome.may_retry
                                              ? "Try again later."
                                              : "Check the URL in selfheal.slack_webhook_file.");
        outbox_record(alert.id, outcome.problem,
                      outcome.problem == nullptr && lnext(messages, cell) == nullptr);
        if (outcome.problem != nullptr) {
            outbox_pause(Max(outcome.retry_after_ms, SLACK_PAUSE_MS), true);
            wake_worker_at_commit();
            ereport(WARNING, errmsg("the digest has not reached Slack yet: %s", outcome.problem),
                    errhint("The worker will try again. See selfheal.alerts."));
            PG_RETURN_TEXT_P(cstring_to_text("waiting"));
        }
    }
    PG_RETURN_TEXT_P(cstring_to_text("sent"));
}
