/* Matches patterns such as ^SKU-[0-9]{6}$ in one pass, with no engine and no backtracking. */
#include "compat.h"

#include "schema/ascii.h"
#include "schema/pattern.h"

constexpr int MAX_RUNS = 16;
constexpr int MAX_FIXED_LENGTH = 40;
constexpr int MAX_WRITTEN_COUNT = 9999;

/* Between `least` and `most` characters of one class. */
typedef struct ClassRun {
    uint32 least;
    uint32 most;
} ClassRun;

struct SimplePattern {
    int run_count;
    bool reaches_end;
    /* The leading runs of a fixed count, spelled out: for each place, its run's bit. */
    int fixed_runs;
    uint32 fixed_length;
    uint16 class_at[MAX_FIXED_LENGTH];
    ClassRun runs[MAX_RUNS];
    uint16 classes_of[256]; /* for each byte, a bit for each run whose class has it */
};

typedef struct Reader {
    const char *at; /* in a copy that ends in a NUL */
    SimplePattern pattern;
} Reader;

static void
add_range(Reader *reader, int first, int last)
{
    for (int c = first; c <= last; c++)
        reader->pattern.classes_of[c] |= 1 << reader->pattern.run_count;
}

static bool
read_class_escape(Reader *reader)
{
    if (reader->at[0] != '\\' || !is_one_of(reader->at[1], "dw"))
        return false;
    add_range(reader, '0', '9');
    if (reader->at[1] == 'w') {
        add_range(reader, 'a', 'z');
        add_range(reader, 'A', 'Z');
        add_range(reader, '_', '_');
    }
    reader->at += 2;
    return true;
}

/* A printable ASCII character that stands for itself, or -1. */
static int
read_literal(Reader *reader, const char *special)
{
    bool escaped = reader->at[0] == '\\';
    int c = (uint8) reader->at[escaped];

    if (c < ' ' || c > '~' || (escaped ? is_ascii_alphanumeric(c) : is_one_of(c, special)))
        return -1;
    reader->at += 1 + escaped;
    return c;
}

static bool
read_bracketed_class(Reader *reader)
{
    if (*++reader->at == '^')
        return false;
    while (*reader->at != ']') {
        if (read_class_escape(reader)) {
            if (reader->at[0] == '-' && reader->at[1] != ']')
                return false;
            continue;
        }

        int first = read_literal(reader, "");
        int last = first;

        if (first >= 0 && reader->at[0] == '-' && reader->at[1] != ']') {
            reader->at++;
            last = read_literal(reader, "");
        }
        if (first < 0 || last < first)
            return false;
        add_range(reader, first, last);
    }
    reader->at++;
    return true;
}

static bool
read_class(Reader *reader)
{
    if (*reader->at == '[')
        return read_bracketed_class(reader);
    if (read_class_escape(reader))
        return true;

    int c = read_literal(reader, "^$.*+?()[]{}|");

    if (c >= 0)
        add_range(reader, c, c);
    return c >= 0;
}

static bool
read_count(Reader *reader, uint32 *count)
{
    if (!is_ascii_digit(*reader->at))
        return false;
    for (*count = 0; is_ascii_digit(*reader->at) && *count <= MAX_WRITTEN_COUNT; reader->at++)
        *count = *count * 10 + (*reader->at - '0');
    return true;
}

static bool
read_quantifier(Reader *reader, ClassRun *run)
{
    char sign = *reader->at;

    *run = (ClassRun){1, 1};
    if (!is_one_of(sign, "*+?{"))
        return true;
    reader->at++;
    if (sign != '{') {
        *run = (ClassRun){sign == '+', sign == '?' ? 1 : PG_UINT32_MAX};
        return true;
    }
    if (!read_count(reader, &run->least))
        return false;
    run->most = run->least;
    if (*reader->at == ',') {
        reader->at++;
        if (!read_count(reader, &run->most))
            run->most = PG_UINT32_MAX;
    }
    return *reader->at++ == '}' && run->least <= run->most;
}

/* Whether each run can take all that it finds, because what follows never starts with the same. */
static bool
never_backtracks(const SimplePattern *pattern)
{
    uint32 following = 0;

    for (int i = pattern->run_count - 1; i >= 0; i--) {
        const ClassRun *run = &pattern->runs[i];

        for (int c = 0; c < 128 && run->least < run->most; c++)
            if ((pattern->classes_of[c] & (1 << i)) && (pattern->classes_of[c] & following))
                return false;
        following = (run->least == 0 ? following : 0) | 1 << i;
    }
    return true;
}

static bool
read_pattern(Reader *reader)
{
    SimplePattern *pattern = &reader->pattern;

    if (*reader->at++ != '^')
        return false;
    while (*reader->at != '\0' && strcmp(reader->at, "$") != 0) {
        if (pattern->run_count == MAX_RUNS || !read_class(reader) ||
            !read_quantifier(reader, &pattern->runs[pattern->run_count]))
            return false;
        pattern->run_count++;
    }
    pattern->reaches_end = *reader->at == '$';
    return never_backtracks(pattern);
}

static void
spell_out_fixed_runs(SimplePattern *pattern)
{
    for (; pattern->fixed_runs < pattern->run_count; pattern->fixed_runs++) {
        ClassRun run = pattern->runs[pattern->fixed_runs];

        if (run.least != run.most || pattern->fixed_length + run.least > MAX_FIXED_LENGTH)
            return;
        for (uint32 i = 0; i < run.least; i++)
            pattern->class_at[pattern->fixed_length++] = 1 << pattern->fixed_runs;
    }
}

SimplePattern *
simple_pattern_parse(JValue source)
{
    char *copy = jvalue_to_cstring(source);
    Reader reader = {.at = copy};
    SimplePattern *pattern = nullptr;

    if (read_pattern(&reader)) {
        pattern = palloc(sizeof(SimplePattern));
        *pattern = reader.pattern;
        spell_out_fixed_runs(pattern);
    }
    pfree(copy);
    return pattern;
}

bool
simple_pattern_matches(const SimplePattern *pattern, JValue text)
{
    const uint8 *at = (const uint8 *) text.data;
    uint32 left = text.length - pattern->fixed_length;
    uint32 misses = 0;

    if (text.length < pattern->fixed_length)
        return false;
    for (uint32 i = 0; i < pattern->fixed_length; i++)
        misses |= pattern->class_at[i] & ~pattern->classes_of[at[i]];
    if (misses != 0)
        return false;
    at += pattern->fixed_length;
    for (int i = pattern->fixed_runs; i < pattern->run_count; i++) {
        uint32 most = Min(pattern->runs[i].most, left);
        uint32 taken = 0;

        while (taken < most && (pattern->classes_of[at[taken]] & (1 << i)))
            taken++;
        if (taken < pattern->runs[i].least)
            return false;
        at += taken;
        left -= taken;
    }
    return left == 0 || !pattern->reaches_end;
}
