/* HTTP through libcurl, without blocking the process or disturbing its signals. */
#include "compat.h"

#include <arpa/inet.h>
#include <curl/curl.h>
#include <fcntl.h>
#include <signal.h>
#include <unistd.h>

#include "gateway/http.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "storage/latch.h"
#include "utils/memutils.h"
#include "utils/timestamp.h"
#include "utils/wait_event.h"

#define CONNECT_TIMEOUT_MS 10000L
#define MAX_RETRY_AFTER_MS (SECS_PER_DAY * 1000.0)
#define MAX_SECRET_BYTES 8192

/* The rest of a longer time between two polls is our own delay, and not the other side's. */
constexpr long LONGEST_COUNTED_GAP_MS = 250;

/* Calls share no connection: libcurl silently sends a request again when a reused one is dead. */
struct HttpCall {
    MemoryContext context;
    MemoryContextCallback on_reset;
    CURLM *multi;
    CURL *easy;
    CURLU *url;
    struct curl_slist *headers;
    int max_reply_bytes;
    int64 microseconds_left;
    TimestampTz polled_at; /* 0 before the first poll */
    bool overflowed;
    bool finished;
    HttpReply reply;
};

static void
require_memory(bool obtained)
{
    if (!obtained)
        ereport(ERROR, (errcode(ERRCODE_OUT_OF_MEMORY), errmsg("could not set up an HTTP call")));
}

static void
close_connection(HttpCall *call)
{
    if (call->multi == nullptr)
        return;
    curl_multi_remove_handle(call->multi, call->easy);
    curl_multi_cleanup(call->multi);
    call->multi = nullptr;
}

static void
release_handles(void *arg)
{
    HttpCall *call = arg;

    close_connection(call);
    curl_easy_cleanup(call->easy);
    curl_url_cleanup(call->url);
    curl_slist_free_all(call->headers);
}

/* Must not raise, so the buffer has its full size from the start; untouched pages cost nothing. */
static size_t
receive(char *data, size_t size, size_t count, void *arg)
{
    HttpCall *call = arg;
    size_t bytes = size * count;

    if (bytes > (size_t) (call->max_reply_bytes - call->reply.length)) {
        call->overflowed = true;
        return 0;
    }
    memcpy(call->reply.body + call->reply.length, data, bytes);
    call->reply.length += (int) bytes;
    return bytes;
}

static const char *
url_part(CURLU *url, CURLUPart which)
{
    char *part = nullptr;
    char copy[256] = "";

    if (curl_url_get(url, which, &part, 0) == CURLUE_OK)
        strlcpy(copy, part, sizeof(copy));
    curl_free(part);
    return pstrdup(copy);
}

static bool
is_loopback(const char *host)
{
    const char *last_dot = strrchr(host, '.');
    struct in_addr address;

    if (inet_pton(AF_INET, host, &address) == 1)
        return ntohl(address.s_addr) >> 24 == IN_LOOPBACKNET;
    return strcmp(host, "[::1]") == 0 ||
           pg_strcasecmp(last_dot != nullptr ? last_dot + 1 : host, "localhost") == 0;
}

static bool
set_url(HttpCall *call, const char *url)
{
    if (curl_url_set(call->url, CURLUPART_URL, url, 0) != CURLUE_OK)
        return false;

    const char *scheme = url_part(call->url, CURLUPART_SCHEME);

    if (is_loopback(url_part(call->url, CURLUPART_HOST)))
        require_memory(curl_easy_setopt(call->easy, CURLOPT_PROXY, "") == CURLE_OK);
    curl_easy_setopt(call->easy, CURLOPT_CURLU, call->url);
    return strcmp(scheme, "http") == 0 || strcmp(scheme, "https") == 0;
}

static void
add_header(HttpCall *call, const char *header)
{
    struct curl_slist *longer = curl_slist_append(call->headers, header);

    require_memory(longer != nullptr);
    call->headers = longer;
}

static void
set_options(HttpCall *call, const HttpRequest *request)
{
    CURL *easy = call->easy;
    ListCell *cell;

    add_header(call, "Content-Type: application/json");
    add_header(call, "Expect:");
    foreach (cell, request->headers)
        add_header(call, lfirst(cell));
    curl_easy_setopt(easy, CURLOPT_HTTPHEADER, call->headers);
    curl_easy_setopt(easy, CURLOPT_USERAGENT, "selfheal/" SELFHEAL_VERSION);
    curl_easy_setopt(easy, CURLOPT_POSTFIELDS, pstrdup(request->body));
    curl_easy_setopt(easy, CURLOPT_PROTOCOLS_STR, "http,https");
    curl_easy_setopt(easy, CURLOPT_CONNECTTIMEOUT_MS, CONNECT_TIMEOUT_MS);
    curl_easy_setopt(easy, CURLOPT_NOSIGNAL, 1L);
    /* Otherwise ending a call waits for a name look-up that is stuck. */
    curl_easy_setopt(easy, CURLOPT_QUICK_EXIT, 1L);
    curl_easy_setopt(easy, CURLOPT_WRITEFUNCTION, receive);
    curl_easy_setopt(easy, CURLOPT_WRITEDATA, call);
}

HttpCall *
http_start(const HttpRequest *request, MemoryContext parent)
{
    static bool curl_is_ready = false;

    if (!curl_is_ready)
        require_memory(curl_global_init(CURL_GLOBAL_DEFAULT) == CURLE_OK);
    curl_is_ready = true;

    MemoryContext context = AllocSetContextCreate(parent, "selfheal HTTP", ALLOCSET_SMALL_SIZES);
    MemoryContext caller = MemoryContextSwitchTo(context);
    HttpCall *call = palloc0(sizeof(HttpCall));

    call->context = context;
    call->max_reply_bytes = request->max_reply_bytes;
    call->microseconds_left = request->timeout_ms * INT64CONST(1000);
    call->reply.body = palloc(request->max_reply_bytes + 1);
    call->reply.body[0] = '\0';
    call->on_reset = (MemoryContextCallback){.func = release_handles, .arg = call};
    MemoryContextRegisterResetCallback(context, &call->on_reset);

    call->multi = curl_multi_init();
    call->easy = curl_easy_init();
    call->url = curl_url();
    require_memory(call->multi != nullptr && call->easy != nullptr && call->url != nullptr);
    if (set_url(call, request->url)) {
        set_options(call, request);
        require_memory(curl_multi_add_handle(call->multi, call->easy) == CURLM_OK);
    } else {
        call->finished = true;
        call->reply.result = HTTP_BAD_URL;
        call->reply.problem = "the URL is not a valid http or https URL";
    }
    MemoryContextSwitchTo(caller);
    return call;
}

const char *
http_header(HttpCall *call, const char *name)
{
    struct curl_header *header;

    if (curl_easy_header(call->easy, name, 0, CURLH_HEADER, -1, &header) != CURLHE_OK)
        return nullptr;
    return header->value;
}

static bool
read_number(const char *text, double *number)
{
    char *end;

    if (text == nullptr)
        return false;
    *number = strtod(text, &end);
    return end != text && *end == '\0' && *number >= 0;
}

static int64
retry_after_ms(HttpCall *call)
{
    double wait = 0;

    if (!read_number(http_header(call, "retry-after-ms"), &wait)) {
        const char *value = http_header(call, "Retry-After");

        if (!read_number(value, &wait))
            wait = value != nullptr ? difftime(curl_getdate(value, nullptr), time(nullptr)) : 0;
        wait *= 1000;
    }
    return (int64) Max(0, Min(wait, MAX_RETRY_AFTER_MS));
}

static void
finish(HttpCall *call, CURLcode code)
{
    HttpReply *reply = &call->reply;
    long status = 0;
    long sent_bytes = 0;
    curl_off_t microseconds = 0;

    curl_easy_getinfo(call->easy, CURLINFO_RESPONSE_CODE, &status);
    curl_easy_getinfo(call->easy, CURLINFO_REQUEST_SIZE, &sent_bytes);
    curl_easy_getinfo(call->easy, CURLINFO_TOTAL_TIME_T, &microseconds);
    reply->status = (int) status;
    reply->latency_ms = (int) (microseconds / 1000);
    reply->retry_after_ms = retry_after_ms(call);
    reply->body[reply->length] = '\0';

    /* Unlike libcurl's error buffer, these phrases never name the host. */
    reply->problem = code == CURLE_OK ? nullptr : curl_easy_strerror(code);
    if (code == CURLE_OK)
        reply->result = HTTP_ANSWERED;
    else if (call->overflowed) {
        reply->result = HTTP_TOO_LARGE;
        reply->problem = "the reply is larger than the limit";
    } else if (sent_bytes == 0)
        reply->result = HTTP_UNREACHABLE;
    else
        reply->result = code == CURLE_OPERATION_TIMEDOUT ? HTTP_TIMED_OUT : HTTP_BROKEN;
    call->finished = true;
    close_connection(call);
}

/* libcurl's own timeout would drop a reply that came in time, while the worker was busy. */
static bool
is_out_of_time(HttpCall *call)
{
    TimestampTz now = GetCurrentTimestamp();

    if (call->polled_at != 0 && now > call->polled_at)
        call->microseconds_left -= Min(now - call->polled_at, LONGEST_COUNTED_GAP_MS * 1000);
    call->polled_at = now;
    return call->microseconds_left <= 0;
}

HttpReply *
http_poll(HttpCall *call)
{
    if (call->finished)
        return &call->reply;

    sigset_t every_signal;
    sigset_t previous;
    int count;

    /* The resolver's thread inherits this mask, and must never run the server's handlers. */
    sigfillset(&every_signal);
    sigprocmask(SIG_SETMASK, &every_signal, &previous);
    CURLMcode state = curl_multi_perform(call->multi, &count);
    sigprocmask(SIG_SETMASK, &previous, nullptr);

    const CURLMsg *message = curl_multi_info_read(call->multi, &count);

    if (message != nullptr && message->msg == CURLMSG_DONE)
        finish(call, message->data.result);
    else if (state != CURLM_OK)
        finish(call, CURLE_FAILED_INIT);
    else if (is_out_of_time(call))
        finish(call, CURLE_OPERATION_TIMEDOUT);
    return call->finished ? &call->reply : nullptr;
}

HttpReply *
http_wait(HttpCall *call)
{
    while (http_poll(call) == nullptr) {
        (void) WaitLatch(MyLatch, WL_LATCH_SET | WL_TIMEOUT | WL_EXIT_ON_PM_DEATH, HTTP_POLL_MS,
                         PG_WAIT_EXTENSION);
        ResetLatch(MyLatch);
        CHECK_FOR_INTERRUPTS();
    }
    return &call->reply;
}

void
http_end(HttpCall *call)
{
    MemoryContextDelete(call->context);
}

/* Returns the length, or -1. Opening without blocking keeps a named pipe from hanging us. */
static ssize_t
read_small_file(const char *path, char *buffer, size_t size, const char **problem)
{
    int file = OpenTransientFile(path, O_RDONLY | O_NONBLOCK | PG_BINARY);
    ssize_t length = file < 0 ? -1 : read(file, buffer, size);

    if (length < 0)
        *problem = psprintf("the file cannot be read: %m");
    if (file >= 0)
        CloseTransientFile(file);
    return length;
}

char *
read_secret_file(const char *path, const char **problem)
{
    char buffer[MAX_SECRET_BYTES + 1];
    ssize_t length = read_small_file(path, buffer, sizeof(buffer), problem);

    if (length < 0)
        return nullptr;

    const char *start = length >= 3 && memcmp(buffer, "\xEF\xBB\xBF", 3) == 0 ? buffer + 3 : buffer;
    const char *end = buffer + length;

    while (start < end && isspace((unsigned char) *start))
        start++;
    while (start < end && isspace((unsigned char) end[-1]))
        end--;

    *problem = nullptr;
    if (length > MAX_SECRET_BYTES)
        *problem = "the file is longer than " CppAsString2(MAX_SECRET_BYTES) " bytes";
    else if (start == end)
        *problem = "the file is empty";
    /* Anything else could end a header and begin another. */
    for (const char *c = start; c < end && *problem == nullptr; c++)
        if (*c <= ' ' || *c > '~')
            *problem = "the file must hold one line of ASCII, without spaces";
    return *problem == nullptr ? pnstrdup(start, end - start) : nullptr;
}
