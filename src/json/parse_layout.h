/* Where one record ends and the next begins, told from brackets, commas and indentation. */
#pragma once

#include "json/parse_state.h"

/* Searches for a closer that has no opener. */
typedef enum OrphanSearch {
    AFTER_DOCUMENT,
    AMONG_ITEMS,
    AMONG_ITEMS_WITHOUT_COMMAS,
    ORPHAN_SEARCHES
} OrphanSearch;

typedef struct Layout {
    const Parser *text;
    char previous_start;     /* the first byte of the last record if it was one line, else zero */
    bool previous_had_comma; /* that line ended in a comma */

    /* How far the text has been read ahead in vain. No stretch is tried twice. */
    const char *searched[ORPHAN_SEARCHES];
    const char *joined_until;
} Layout;

typedef struct Extent {
    const char *end;
    bool is_fragment;        /* a closer after it shows that it is the inside of something larger */
    bool has_flush_document; /* a line of it looks like the start of another record */
} Extent;

/* Skips spaces, line breaks and the separators of JSON text sequences. */
extern const char *skip_to_record(const Parser *text, const char *at);
/* The width of the blanks before `at`, which must be the first token of its line. */
extern int indentation(const Parser *text, const char *at);

extern Extent measure_record(Layout *layout, const char *start, int indent);
