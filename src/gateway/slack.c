/* Slack's incoming webhooks: messages within its limits, and what its replies mean. */
#include "compat.h"

#include "lib/stringinfo.h"
#include "mb/pg_wchar.h"
#include "miscadmin.h"
#include "utils/json.h"

#include "gateway/slack.h"

/* Slack allows 3,000 characters to a section. Counting bytes, after escaping, is on the safe side.
 */
constexpr int SECTION_BYTES = 3000;
/* It allows 50 blocks too, but turns down messages that are long as a whole. */
constexpr int SECTIONS_PER_MESSAGE = 4;
constexpr int TIMEOUT_MS = 10000;
constexpr int MAX_REPLY_BYTES = 64 * 1024;
constexpr int MAX_ERROR_WORD_BYTES = 40;

static const char *
entity_for(char character)
{
    switch (character) {
    case '&':
        return "&amp;";
    case '<':
        return "&lt;";
    case '>':
        return "&gt;";
    default:
        return nullptr;
    }
}

/* Escapes as much as one section holds, ending with a line where it can. Returns what is left. */
static const char *
fill_section(StringInfo section, const char *text)
{
    const char *next_line = nullptr;
    int whole_lines = 0;

    while (*text != '\0') {
        const char *entity = entity_for(*text);
        int width = pg_utf_mblen((const unsigned char *) text);
        int length = entity ? (int) strlen(entity) : width;

        if (section->len + length > SECTION_BYTES) {
            if (whole_lines == 0)
                break;
            section->data[section->len = whole_lines] = '\0';
            return next_line;
        }
        if (*text == '\n') {
            whole_lines = section->len;
            next_line = text + 1;
        }
        appendBinaryStringInfo(section, entity ? entity : text, length);
        text += width;
    }
    return text;
}

static List *
add_sections(List *sections, const char *text)
{
    while (*text != '\0') {
        StringInfo section = makeStringInfo();

        CHECK_FOR_INTERRUPTS();
        text = fill_section(section, text);
        sections = lappend(sections, section->data);
    }
    return sections;
}

static void
append_block(StringInfo message, const char *type, const char *text)
{
    appendStringInfo(
        message,
        "{\"type\":\"%s\",\"text\":{\"type\":\"plain_text\",\"emoji\":false,\"text\":", type);
    escape_json(message, text);
    appendStringInfoString(message, "}}");
}

List *
slack_messages(const char *title, const char *details, const char *next_sql)
{
    List *sections = add_sections(add_sections(NIL, details), next_sql);
    int count = Max(1, (list_length(sections) + SECTIONS_PER_MESSAGE - 1) / SECTIONS_PER_MESSAGE);
    List *messages = NIL;

    for (int part = 0; part < count; part++) {
        StringInfo message = makeStringInfo();
        const char *heading = count == 1
                                  ? psprintf("selfheal: %s", title)
                                  : psprintf("selfheal: %s (%d of %d)", title, part + 1, count);
        int first = part * SECTIONS_PER_MESSAGE;

        appendStringInfoString(message, "{\"text\":");
        escape_json(message, heading);
        appendStringInfoString(message,
                               ",\"unfurl_links\":false,\"unfurl_media\":false,\"blocks\":[");
        append_block(message, "header", heading);
        for (int i = first; i < Min(first + SECTIONS_PER_MESSAGE, list_length(sections)); i++) {
            appendStringInfoChar(message, ',');
            append_block(message, "section", list_nth(sections, i));
        }
        appendStringInfoString(message, "]}");
        messages = lappend(messages, message->data);
    }
    return messages;
}

static bool
is_url(const char *text)
{
    return pg_strncasecmp(text, "https://", strlen("https://")) == 0 ||
           pg_strncasecmp(text, "http://", strlen("http://")) == 0;
}

char *
slack_read_url(const char *path, const char **problem)
{
    if (is_url(path)) {
        *problem = "the setting holds a URL, where it should name a file that holds the URL";
        return nullptr;
    }

    char *url = read_secret_file(path, problem);

    if (url != nullptr && !is_url(url)) {
        *problem = "the file does not hold an http or https URL";
        return nullptr;
    }
    return url;
}

HttpCall *
slack_start(const char *url, const char *message, MemoryContext parent)
{
    return http_start(&(HttpRequest){.url = url,
                                     .body = message,
                                     .timeout_ms = TIMEOUT_MS,
                                     .max_reply_bytes = MAX_REPLY_BYTES},
                      parent);
}

/* Slack's errors are words such as no_service. Any other body may repeat the URL. */
static bool
has_error_word(const HttpReply *reply)
{
    return reply->length > 0 && reply->length <= MAX_ERROR_WORD_BYTES &&
           strchr(reply->body, '_') != nullptr &&
           strspn(reply->body, "abcdefghijklmnopqrstuvwxyz_") == (size_t) reply->length;
}

SlackOutcome
slack_outcome(const HttpReply *reply)
{
    /* A URL that is put right later should still get the alert. */
    if (reply->result != HTTP_ANSWERED && reply->status == 0)
        return (SlackOutcome){.problem = pstrdup(reply->problem), .may_retry = true};
    if (reply->status >= 200 && reply->status < 300)
        return (SlackOutcome){};
    return (SlackOutcome){
        .problem = reply->result == HTTP_ANSWERED && has_error_word(reply)
                       ? psprintf("Slack answered HTTP %d, %s", reply->status, reply->body)
                       : psprintf("Slack answered HTTP %d", reply->status),
        .may_retry = reply->status == 408 || reply->status == 429 || reply->status >= 500,
        .retry_after_ms = reply->retry_after_ms};
}
