/* What a $schema stands for: a draft, and the vocabularies in use. */
#include "compat.h"

#include "schema/dialect.h"
#include "schema/uri.h"

/* Metaschemas may build on each other, but not without end. */
constexpr int MAX_METASCHEMA_CHAIN = 8;

const Dialect *
dialect_of_draft(Draft draft)
{
    static const Dialect dialects[] = {{DRAFT_4, VOCABULARY_STANDARD},
                                       {DRAFT_6, VOCABULARY_STANDARD},
                                       {DRAFT_7, VOCABULARY_STANDARD},
                                       {DRAFT_2019, VOCABULARY_STANDARD},
                                       {DRAFT_2020, VOCABULARY_STANDARD}};

    return &dialects[draft];
}

/* Schemas in the wild use http and https for every draft. */
static bool
is_standard_uri(JValue uri, const char *path)
{
    UriParts parts = uri_split(uri);

    return jkey_compare(parts.authority, jvalue_cstring("json-schema.org")) == 0 &&
           jkey_compare(parts.path, jvalue_cstring(path)) == 0;
}

static const Dialect *
standard_dialect(JValue uri)
{
    static const struct {
        const char *path;
        Draft draft;
    } drafts[] = {{"/draft-04/schema", DRAFT_4},         {"/draft-06/schema", DRAFT_6},
                  {"/draft-07/schema", DRAFT_7},         {"/draft/2019-09/schema", DRAFT_2019},
                  {"/draft/2020-12/schema", DRAFT_2020}, {"/schema", DRAFT_2020}};

    for (size_t i = 0; i < lengthof(drafts); i++)
        if (is_standard_uri(uri, drafts[i].path))
            return dialect_of_draft(drafts[i].draft);
    return nullptr;
}

/* 0 for one that is not known. */
static uint32
vocabulary_bits(JValue uri)
{
    static const struct {
        const char *path;
        uint32 bits;
    } known[] = {
        {"/draft/2019-09/vocab/core", VOCABULARY_CORE},
        {"/draft/2019-09/vocab/applicator", VOCABULARY_APPLICATOR | VOCABULARY_UNEVALUATED},
        {"/draft/2019-09/vocab/validation", VOCABULARY_VALIDATION},
        {"/draft/2019-09/vocab/meta-data", VOCABULARY_CORE},
        {"/draft/2019-09/vocab/format", VOCABULARY_CORE},
        {"/draft/2019-09/vocab/content", VOCABULARY_CORE},
        {"/draft/2020-12/vocab/core", VOCABULARY_CORE},
        {"/draft/2020-12/vocab/applicator", VOCABULARY_APPLICATOR},
        {"/draft/2020-12/vocab/unevaluated", VOCABULARY_UNEVALUATED},
        {"/draft/2020-12/vocab/validation", VOCABULARY_VALIDATION},
        {"/draft/2020-12/vocab/meta-data", VOCABULARY_CORE},
        {"/draft/2020-12/vocab/format-annotation", VOCABULARY_CORE},
        {"/draft/2020-12/vocab/format-assertion", VOCABULARY_FORMAT_ASSERTION},
        {"/draft/2020-12/vocab/content", VOCABULARY_CORE}};

    for (size_t i = 0; i < lengthof(known); i++)
        if (is_standard_uri(uri, known[i].path))
            return known[i].bits;
    return 0;
}

static const char *
read_vocabularies(JValue listed, Dialect *dialect)
{
    JCursor cursor = jcursor_open(listed);
    JValue uri, required;

    dialect->vocabularies = VOCABULARY_CORE;
    while (jcursor_next_member(&cursor, &uri, &required)) {
        if (vocabulary_bits(uri) == 0 && required.type == J_TRUE)
            return psprintf("the metaschema requires the unknown vocabulary \"%s\"",
                            jvalue_to_cstring(uri));
        dialect->vocabularies |= vocabulary_bits(uri);
    }
    return nullptr;
}

const char *
dialect_read(JValue uri, SchemaFinder find, void *arg, Dialect *dialect)
{
    JValue vocabularies = JVALUE_ABSENT;

    for (int i = 0; uri.type == J_STRING && standard_dialect(uri) == nullptr; i++) {
        char *name = jvalue_to_cstring(uri_without_fragment(uri));
        const Jsonb *metaschema = find != nullptr ? find(arg, name) : nullptr;

        if (metaschema == nullptr || i == MAX_METASCHEMA_CHAIN)
            return psprintf("\"%s\" is not a known draft or a metaschema built on one", name);
        if (i == 0)
            vocabularies = jvalue_get(jvalue_root(metaschema), "$vocabulary");
        uri = jvalue_get(jvalue_root(metaschema), "$schema");
    }
    *dialect = uri.type == J_STRING ? *standard_dialect(uri) : DEFAULT_DIALECT;
    if (vocabularies.type == J_OBJECT && dialect->draft >= DRAFT_2019)
        return read_vocabularies(vocabularies, dialect);
    return nullptr;
}
