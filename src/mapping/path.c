/* Reads and writes the paths of rules. */
#include "compat.h"

#include "mapping/path.h"
#include "stated_limits.h"

bool
segment_equal(JValue a, JValue b)
{
    return a.type == b.type && (segment_is_wildcard(a) || jkey_compare(a, b) == 0);
}

static bool
parse_segment(const char *text, size_t length, JValue *segment)
{
    if (length == 1 && text[0] == '*') {
        *segment = SEGMENT_WILDCARD;
        return true;
    }
    if (length == 2 && text[0] == '~' && text[1] == '2') {
        *segment = jvalue_cstring("*");
        return true;
    }

    char *key = palloc(length + 1);
    size_t used = 0;

    for (size_t i = 0; i < length; i++) {
        if (text[i] != '~')
            key[used++] = text[i];
        else if (text[i + 1] == '0' || text[i + 1] == '1')
            key[used++] = text[++i] == '0' ? '~' : '/';
        else
            return false;
    }
    key[used] = '\0';
    *segment = jvalue_string(key, used);
    return true;
}

bool
path_parse(const char *text, Path *path)
{
    *path = (Path){0};
    if (*text != '\0' && *text != '/')
        return false;
    for (const char *c = text; *c; c++)
        path->depth += *c == '/';
    if (path->depth > MAX_PAYLOAD_DEPTH)
        return false;
    path->segments = palloc(path->depth * sizeof(JValue));
    for (int i = 0; i < path->depth; i++) {
        size_t length = strcspn(++text, "/");

        if (!parse_segment(text, length, &path->segments[i]))
            return false;
        text += length;
    }
    return true;
}

char *
path_append(const char *parent, JValue segment)
{
    if (segment_is_wildcard(segment))
        return psprintf("%s/*", parent);
    if (segment.length == 1 && segment.data[0] == '*')
        return psprintf("%s/~2", parent);

    size_t parent_length = strlen(parent);
    char *text = palloc(parent_length + 2 * (size_t) segment.length + 2);
    char *end = stpcpy(text, parent);

    *end++ = '/';
    for (uint32 i = 0; i < segment.length; i++) {
        char c = segment.data[i];

        if (c == '~' || c == '/')
            end = stpcpy(end, c == '~' ? "~0" : "~1");
        else
            *end++ = c;
    }
    *end = '\0';
    return text;
}

int
path_count_wildcards(Path path)
{
    int count = 0;

    for (int i = 0; i < path.depth; i++)
        count += segment_is_wildcard(path.segments[i]);
    return count;
}

bool
path_is_within(const char *path, const char *ancestor)
{
    size_t length = strlen(ancestor);

    return strncmp(path, ancestor, length) == 0 && (path[length] == '\0' || path[length] == '/');
}
