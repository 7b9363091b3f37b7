/* Slack's incoming webhooks: messages within its limits, and what its replies mean. */
#pragma once

#include "gateway/http.h"

/* Slack takes one message a second. */
constexpr int SLACK_PAUSE_MS = 1000;

/*
 * The JSON bodies, as char *, of the messages that an alert needs. The title is shown as markup,
 * so it must be our own words. The rest may be anybody's, and stays plain text.
 */
extern List *slack_messages(const char *title, const char *details, const char *next_sql);

/* The URL in a file, or NULL with a phrase in *problem that does not quote the file. */
extern char *slack_read_url(const char *path, const char **problem);

extern HttpCall *slack_start(const char *url, const char *message, MemoryContext parent);

typedef struct SlackOutcome {
    const char *problem; /* NULL when the message was taken */
    bool may_retry;
    int64 retry_after_ms;
} SlackOutcome;

extern SlackOutcome slack_outcome(const HttpReply *reply);
