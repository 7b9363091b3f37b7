/* The worker's step for alerts: raises those that are due, and takes the outbox to Slack. */
#include "compat.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "gateway/slack.h"
#include "store/alerts.h"
#include "worker/alert_settings.h"
#include "worker/steps.h"

/* The one message in flight. No transaction is open while it is. */
static struct {
    HttpCall *call;
    int64 alert_id;
    bool is_last_part;
} sending;

static void
record(int64 alert_id, SlackOutcome outcome, bool is_last_part)
{
    outbox_record(alert_id, outcome.problem, outcome.problem ? !outcome.may_retry : is_last_part);
    outbox_pause(Max(outcome.retry_after_ms, SLACK_PAUSE_MS), outcome.may_retry);
}

/* Returns when the outbox next needs the worker. */
static TimestampTz
start_sending(void)
{
    TimestampTz due;
    int64 alert_id = outbox_claim(&due);
    const char *problem;

    if (alert_id == 0)
        return due;

    char *url = webhook_url(&problem);

    if (url == nullptr) {
        record(alert_id, (SlackOutcome){.problem = problem, .may_retry = webhook_is_set()}, false);
        return STEP_AGAIN;
    }

    Alert alert = alert_read(alert_id);
    List *messages = slack_messages(alert.title, alert.details, alert.next_sql);
    /* Erasure can shorten an alert that is partly sent. */
    int part = Min(alert.parts_sent, list_length(messages) - 1);

    sending.alert_id = alert_id;
    sending.is_last_part = part == list_length(messages) - 1;
    sending.call = slack_start(url, list_nth(messages, part), TopMemoryContext);
    return STEP_AGAIN;
}

TimestampTz
alert_step(void)
{
    if (sending.call != nullptr) {
        const HttpReply *reply = http_poll(sending.call);

        if (reply == nullptr)
            return TimestampTzPlusMilliseconds(GetCurrentTimestamp(), HTTP_POLL_MS);

        /* The call is kept until its outcome is stored, so that an error here repeats no message.
         */
        worker_begin("noting what Slack answered");
        record(sending.alert_id, slack_outcome(reply), sending.is_last_part);
        worker_commit();
        http_end(sending.call);
        sending.call = nullptr;
    }

    worker_begin("raising alerts");

    TimestampTz next_alert = alerts_raise_due();

    worker_commit();
    worker_begin("sending alerts");

    TimestampTz next_message = start_sending();

    worker_commit();
    return Min(next_alert, next_message);
}
