/* Splitting and resolving URI references, after RFC 3986. */
#include "compat.h"

#include "lib/stringinfo.h"
#include "schema/uri.h"

/* Takes what follows the first delimiter off the text. */
static JValue
cut_after(JValue *text, char delimiter)
{
    const char *end = text->data + text->length;
    const char *found = memchr(text->data, delimiter, text->length);

    if (found == nullptr)
        return JVALUE_ABSENT;
    text->length = found - text->data;
    return jvalue_string(found + 1, end - found - 1);
}

UriParts
uri_split(JValue reference)
{
    UriParts parts = {.scheme = JVALUE_ABSENT, .authority = JVALUE_ABSENT};

    parts.fragment = cut_after(&reference, '#');
    parts.query = cut_after(&reference, '?');

    const char *at = reference.data;
    const char *end = at + reference.length;
    const char *stop = at;

    while (stop < end && *stop != ':' && *stop != '/')
        stop++;
    if (stop < end && *stop == ':') {
        parts.scheme = jvalue_string(at, stop - at);
        at = stop + 1;
    }
    if (end - at >= 2 && at[0] == '/' && at[1] == '/') {
        at += 2;
        stop = memchr(at, '/', end - at);
        parts.authority = jvalue_string(at, (stop != nullptr ? stop : end) - at);
        at += parts.authority.length;
    }
    parts.path = jvalue_string(at, end - at);
    return parts;
}

JValue
uri_without_fragment(JValue reference)
{
    (void) cut_after(&reference, '#');
    return reference;
}

JValue
uri_fragment(JValue reference)
{
    JValue fragment = cut_after(&reference, '#');

    return fragment.type == J_STRING ? fragment : jvalue_cstring("");
}

static void
append_part(StringInfo uri, const char *before, JValue part, const char *after)
{
    if (part.type == J_STRING)
        appendStringInfo(uri, "%s%.*s%s", before, (int) part.length, part.data, after);
}

static void
append_without_dot_segments(StringInfo uri, JValue path)
{
    int root = uri->len + (path.length > 0 && path.data[0] == '/');

    while (path.type == J_STRING) {
        JValue segment = path;

        path = cut_after(&segment, '/');
        if (jkey_compare(segment, jvalue_cstring("..")) == 0) {
            if (uri->len > root)
                uri->len--;
            while (uri->len > root && uri->data[uri->len - 1] != '/')
                uri->len--;
            uri->data[uri->len] = '\0';
        } else if (jkey_compare(segment, jvalue_cstring(".")) != 0)
            append_part(uri, "", segment, path.type == J_STRING ? "/" : "");
    }
}

static JValue
merge_paths(UriParts base, JValue relative)
{
    int kept = (int) base.path.length;
    bool needs_root = base.authority.type == J_STRING && kept == 0;

    while (kept > 0 && base.path.data[kept - 1] != '/')
        kept--;
    return jvalue_cstring(psprintf("%s%.*s%.*s", needs_root ? "/" : "", kept, base.path.data,
                                   (int) relative.length, relative.data));
}

char *
uri_resolve(const char *base_text, JValue reference)
{
    UriParts base = uri_split(jvalue_cstring(base_text));
    UriParts target = uri_split(reference);
    StringInfoData uri;

    if (target.scheme.type == J_ABSENT) {
        target.scheme = base.scheme;
        if (target.authority.type == J_ABSENT) {
            target.authority = base.authority;
            if (target.path.length == 0) {
                target.path = base.path;
                if (target.query.type == J_ABSENT)
                    target.query = base.query;
            } else if (target.path.data[0] != '/')
                target.path = merge_paths(base, target.path);
        }
    }
    initStringInfo(&uri);
    append_part(&uri, "", target.scheme, ":");
    append_part(&uri, "//", target.authority, "");
    append_without_dot_segments(&uri, target.path);
    append_part(&uri, "?", target.query, "");

    /* Schemas keep these for good, and the buffer is a kilobyte. */
    char *result = pstrdup(uri.data);

    pfree(uri.data);
    return result;
}

char *
uri_decode(JValue text)
{
    char *decoded = palloc(text.length + 1);
    char *out = decoded;

    for (uint32 i = 0; i < text.length; i++) {
        const char *at = text.data + i;
        int byte = 0;

        if (at[0] == '%' && i + 2 < text.length && is_hex_digit(at[1]) && is_hex_digit(at[2]))
            byte = hex_digit_value(at[1]) * 16 + hex_digit_value(at[2]);
        *out++ = (char) (byte != 0 ? byte : at[0]);
        i += byte != 0 ? 2 : 0;
    }
    *out = '\0';
    return decoded;
}
