/* Reads and writes the paths of rules. */
#include "compat.h"

#include "mapping/path.h"
#include "miscadmin.h"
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
    *path = (Path){};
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

bool
path_may_exist(Path path, JValue value)
{
    if (path.depth == 0 || !jvalue_is_container(value))
        return path.depth == 0 ? value.type != J_ABSENT : value.type == J_STRING;

    Path rest = {path.segments + 1, path.depth - 1};
    JValue child;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    if (value.type == J_OBJECT && !segment_is_wildcard(path.segments[0]))
        return path_may_exist(rest, jvalue_member(value, path.segments[0]));
    for (JCursor cursor = jcursor_open(value); jcursor_next_item(&cursor, &child);)
        if (path_may_exist(rest, child))
            return true;
    return false;
}
