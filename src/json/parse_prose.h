/* The search for a document, and what it learns from the words around one. */
#pragma once

#include "json/parse_chars.h"

#define NO_DOCUMENT "the text holds no document"
#define LARGER_STRUCTURE "the text around the document looks like more of the data"

/* Documents found, by how sure it is that they are meant as documents. */
typedef struct Finds {
    int count;
    Reading first;
    const char *last_start; /* of the second, or of the only one */
    bool fenced;            /* the first is in a fence */
} Finds;

typedef struct Search {
    Parser *parser;
    uint32 fixes;
    bool in_fence;
    bool has_prose;
    bool prose_in_line;    /* since the line's start or the last fence */
    pg_wchar last;         /* the last character of prose, or zero after a document */
    const char *call;      /* the name before a parenthesis that is still open */
    int labels;            /* words such as "name:" that start a line or follow a comma */
    const char *label_end; /* of the last one */
    bool label_is_lower_case;
    bool fields_in_line; /* the line starts like id=7 or <Order, so spaces separate labels */
    bool quote_starts_line;
    bool in_quotation;  /* since a quote that follows a word, before any document */
    bool labelled;      /* a document follows one directly */
    const char *member; /* a quoted key and its colon, in prose outside a fence */

    const char *line_end;
    const char *prose_until; /* the end of a line that began like a scalar and was not one */

    int citations; /* such as [1] */
    Finds documents;
    Finds scalars;  /* alone on a line */
    Finds mentions; /* [0, 1] or {} in a sentence */
    Fault fault;
} Search;

static inline const char *
give_up(Search *search, Cause cause, const char *at, const char *detail)
{
    search->fault = (Fault) {cause, detail, at};
    return nullptr;
}

/* An error page may well hold braces, in its styles and scripts. */
extern bool is_web_page(const Parser *parser);

/* With no words around it, [pending] is a broken document. */
extern bool is_aside(const Search *search, const char *opener);

extern bool is_list_of_numbers(const ParseNode *root);
extern bool is_mention(const Search *search, const ParseNode *root);

/* Braces in a sentence, in code or in a style sheet are not a broken document. */
extern bool looks_like_json(const Parser *parser, const char *at);

/* The delimiter of a table's row or of a list without its opener, as against "Sure, …". */
extern bool follows_field(const Search *search, const char *at);

/* Whether `next`, the first token after a document's end, is a member, a column or an operator. */
extern bool data_goes_on(const Parser *parser, const char *end, const char *next);

extern const char *read_prose(Search *search, const char *at);
