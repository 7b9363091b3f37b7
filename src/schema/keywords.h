/* The keywords of JSON Schema: in which drafts each counts, and what its value must be. */
#pragma once

#include "json/value.h"
#include "nodes/pg_list.h"

typedef enum Draft {
    DRAFT_4,
    DRAFT_6,
    DRAFT_7,
    DRAFT_2019,
    DRAFT_2020
} Draft;

typedef enum Vocabulary {
    VOCABULARY_CORE = 1 << 0, /* with the annotations, which are always read */
    VOCABULARY_APPLICATOR = 1 << 1,
    VOCABULARY_UNEVALUATED = 1 << 2,
    VOCABULARY_VALIDATION = 1 << 3,
    VOCABULARY_FORMAT_ASSERTION = 1 << 4,
    VOCABULARY_STANDARD = VOCABULARY_FORMAT_ASSERTION - 1
} Vocabulary;

typedef struct Dialect {
    Draft draft;
    uint32 vocabularies;
} Dialect;

typedef enum Keyword {
    KW_SCHEMA,
    KW_ID,
    KW_DRAFT4_ID,
    KW_ANCHOR,
    KW_DYNAMIC_ANCHOR,
    KW_RECURSIVE_ANCHOR,
    KW_REF,
    KW_DYNAMIC_REF,
    KW_RECURSIVE_REF,
    KW_DEFS,
    KW_DEFINITIONS,
    KW_TITLE,
    KW_DESCRIPTION,
    /* Up to draft 7, a $ref hides all that follow. */
    KW_FORMAT,
    KW_ALL_OF,
    KW_ANY_OF,
    KW_ONE_OF,
    KW_NOT,
    KW_IF,
    KW_THEN,
    KW_ELSE,
    KW_DEPENDENCIES,
    KW_DEPENDENT_SCHEMAS,
    KW_DEPENDENT_REQUIRED,
    KW_TYPE,
    KW_ENUM,
    KW_CONST,
    KW_MIN_LENGTH,
    KW_MAX_LENGTH,
    KW_PATTERN,
    KW_MINIMUM,
    KW_MAXIMUM,
    KW_EXCLUSIVE_MINIMUM,
    KW_EXCLUSIVE_MAXIMUM,
    KW_MULTIPLE_OF,
    KW_PREFIX_ITEMS,
    KW_ITEMS,
    KW_ADDITIONAL_ITEMS,
    KW_UNEVALUATED_ITEMS,
    KW_CONTAINS,
    KW_MIN_CONTAINS,
    KW_MAX_CONTAINS,
    KW_MIN_ITEMS,
    KW_MAX_ITEMS,
    KW_UNIQUE_ITEMS,
    KW_PROPERTIES,
    KW_PATTERN_PROPERTIES,
    KW_ADDITIONAL_PROPERTIES,
    KW_UNEVALUATED_PROPERTIES,
    KW_PROPERTY_NAMES,
    KW_REQUIRED,
    KW_MIN_PROPERTIES,
    KW_MAX_PROPERTIES,
    KEYWORD_COUNT
} Keyword;

typedef uint64 KeywordSet;

#define KEYWORD_BIT(keyword) (UINT64CONST(1) << (keyword))
#define KEYWORD_RANGE(first, last) (KEYWORD_BIT((last) + 1) - KEYWORD_BIT(first))

#define LENGTH_KEYWORDS KEYWORD_RANGE(KW_MIN_LENGTH, KW_MAX_LENGTH)
#define BOUND_KEYWORDS KEYWORD_RANGE(KW_MINIMUM, KW_EXCLUSIVE_MAXIMUM)
#define STRING_KEYWORDS (KEYWORD_RANGE(KW_MIN_LENGTH, KW_PATTERN) | KEYWORD_BIT(KW_FORMAT))
#define NUMBER_KEYWORDS KEYWORD_RANGE(KW_MINIMUM, KW_MULTIPLE_OF)
#define ARRAY_KEYWORDS KEYWORD_RANGE(KW_PREFIX_ITEMS, KW_UNIQUE_ITEMS)
#define OBJECT_KEYWORDS                                                                            \
    (KEYWORD_RANGE(KW_PROPERTIES, KW_MAX_PROPERTIES) |                                             \
     KEYWORD_RANGE(KW_DEPENDENCIES, KW_DEPENDENT_REQUIRED))

/* The keywords of one schema object. Only the values of those present are set. */
typedef struct Keywords {
    KeywordSet present;
    JValue values[KEYWORD_COUNT];
} Keywords;

static inline JValue
keyword_value(const Keywords *keywords, Keyword keyword)
{
    return keywords->present & KEYWORD_BIT(keyword) ? keywords->values[keyword] : JVALUE_ABSENT;
}

extern const char *keyword_name(Keyword keyword);
extern void keywords_read(JValue object, Dialect dialect, Keywords *keywords);

/* NULL for a good value; otherwise what it must be, such as "an array of strings". */
extern const char *keyword_complaint(Keyword keyword, JValue value, Draft draft);

/* For an object of schemas, the key of the first member that is none; otherwise absent. */
extern JValue keyword_key_of_non_schema(Keyword keyword, JValue value);

/* Calls back for each object that stands where the keyword takes a schema. */
extern void keyword_visit_subschemas(Keyword keyword, JValue value,
                                     void (*visit)(void *arg, JValue subschema), void *arg);

/* The TypeBits of a value of `type`; 0 when it is malformed. */
extern uint32 types_from_keyword(JValue value);
/* Such as "string or null". */
extern char *types_to_cstring(uint32 types);
