/* The tolerant parser: text with one reading becomes jsonb, and any other gets a cause. */
#pragma once

#include "utils/jsonb.h"

typedef struct ParseOptions {
    bool replace_nul; /* an escaped U+0000 becomes U+FFFD */
    bool nan_as_null;
} ParseOptions;

typedef struct ParseResult {
    Jsonb *value;       /* NULL when the text is refused */
    const char *cause;  /* "truncated", "ambiguous" and so on; a static string */
    const char *detail; /* a static phrase that quotes nothing from the text */
    int line;           /* of the cause, from 1 */
    int column;         /* in characters, from 1 */
    uint32 fixes;       /* a bit for each kind of fix; 0 for valid JSON */
} ParseResult;

/* Never raises for bad text. The text is valid UTF-8. */
extern void parse_document(const char *text, size_t length, ParseOptions options,
                           ParseResult *result);

/* The name of the fix at one bit of ParseResult.fixes, or NULL past the last. */
extern const char *parse_fix_name(int bit);

/* One document of a text that holds several, or one stretch of it that is refused. */
typedef struct ParsedRecord {
    const char *raw;
    size_t raw_length;
    int line;           /* on which it starts, from 1 */
    ParseResult result; /* with line and column counted in the whole text */
} ParsedRecord;

typedef struct RecordReader RecordReader;

/* For JSON Lines, and for documents that follow one another. The text must outlive the reader. */
extern RecordReader *parse_records(const char *text, size_t length, ParseOptions options);
extern bool parse_next_record(RecordReader *reader, ParsedRecord *record);
