/*
 * HTTP POST for the worker, which polls, and for SQL callers, who wait. Only http and https are
 * spoken, redirects are not followed, and loopback is never proxied. Nothing here raises for a
 * failed call, and no problem that it reports quotes the URL, a header or a body.
 */
#pragma once

#include "nodes/pg_list.h"

/* How soon a step should be due again while it has a call in flight. */
constexpr int HTTP_POLL_MS = 10;

typedef struct HttpRequest {
    const char *url;
    List *headers; /* char *, each "Name: value"; the JSON content type is always sent */
    const char *body;
    int timeout_ms; /* for the whole call, less long gaps between polls */
    int max_reply_bytes;
} HttpRequest;

typedef enum HttpResult {
    HTTP_ANSWERED, /* with any status */
    HTTP_BAD_URL,
    HTTP_UNREACHABLE, /* nothing was sent */
    HTTP_TIMED_OUT,
    HTTP_BROKEN, /* the connection failed after the request, or part of it, was sent */
    HTTP_TOO_LARGE
} HttpResult;

typedef struct HttpReply {
    HttpResult result;
    const char *problem; /* a phrase, unless the result is HTTP_ANSWERED */
    int status;          /* 0 when none came */
    char *body;          /* terminated, but any bytes: check the encoding before it becomes text */
    int length;
    int64 retry_after_ms; /* from retry-after-ms or Retry-After, at most a day; else 0 */
    int latency_ms;
} HttpReply;

typedef struct HttpCall HttpCall;

/*
 * Copies the request; nothing is sent before the first poll. The call lives in a new child of
 * `parent`, and is abandoned cleanly if that is reset or deleted.
 */
extern HttpCall *http_start(const HttpRequest *request, MemoryContext parent);

/* Moves the call on without blocking. NULL while it is in flight; then its reply, every time. */
extern HttpReply *http_poll(HttpCall *call);

/* Waits for the reply. A cancel, a statement timeout or a shutdown interrupts it at once. */
extern HttpReply *http_wait(HttpCall *call);

/* A header of the reply, or NULL. Valid until the next use of the call. */
extern const char *http_header(HttpCall *call, const char *name);

/* Frees the call and its reply, abandoning it if it is in flight. */
extern void http_end(HttpCall *call);

/*
 * The one line in a file, such as a key or a webhook's URL, less a byte order mark and the white
 * space around it. Otherwise NULL, with a phrase in *problem such as "the file is empty".
 */
extern char *read_secret_file(const char *path, const char **problem);
