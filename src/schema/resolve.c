/* Follows references: documents, their dialects, $id, anchors and the dynamic scope. */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "schema/dialect.h"
#include "schema/resolve.h"
#include "schema/uri.h"
#include "stated_limits.h"

typedef struct Document {
    JValue value;
    const char *name; /* under which it was found */
    Resource *root;
    bool indexed;
    bool may_be_dynamic;
} Document;

/* A document, or a subschema with an $id of its own. */
struct Resource {
    Document *document;
    JValue value;
    const char *uri;
    Dialect dialect;
    List *dynamic_anchors;
};

/* $recursiveAnchor is a dynamic anchor with an empty name. */
typedef struct Anchor {
    JValue name;
    JValue value;
    bool dynamic;
} Anchor;

/*
 * The resources on the way here that brought a new dynamic anchor. Nodes are compiled once for
 * each scope, so $dynamicRef is a plain reference by the time that a payload is validated.
 */
struct Scope {
    const Scope *outer;
    Resource *resource;
};

/* Their addresses tell apart the kinds of interned things. */
static const char document_by_name, resource_by_value, resource_by_uri, anchor_by_name, inner_scope;

typedef struct Interned {
    InternKey key;
    void *value;
} Interned;

static uint32
hash_intern_key(const void *pointer, Size)
{
    const InternKey *key = pointer;
    uint32 hash = hash_bytes((const unsigned char *) key->parts, sizeof(key->parts));

    return key->name.length > 0 ? hash ^ (uint32) jvalue_hash(key->name) : hash;
}

static int
compare_intern_keys(const void *left, const void *right, Size)
{
    const InternKey *a = left;
    const InternKey *b = right;

    return memcmp(a->parts, b->parts, sizeof(a->parts)) != 0 || a->name.length != b->name.length ||
           (a->name.length > 0 && jkey_compare(a->name, b->name) != 0);
}

void **
schema_slot(Schema *schema, InternKey key)
{
    bool found;

    if (schema->interned == nullptr) {
        HASHCTL options = {.keysize = sizeof(InternKey),
                           .entrysize = sizeof(Interned),
                           .hash = hash_intern_key,
                           .match = compare_intern_keys,
                           .hcxt = schema->context};

        schema->interned = hash_create("selfheal schema parts", 32, &options,
                                       HASH_ELEM | HASH_FUNCTION | HASH_COMPARE | HASH_CONTEXT);
    }

    Interned *entry = hash_search(schema->interned, &key, HASH_ENTER, &found);

    if (!found)
        entry->value = nullptr;
    return &entry->value;
}

static void **
named_slot(Schema *schema, const char *kind, const void *owner, JValue name)
{
    return schema_slot(schema, (InternKey){{kind, owner}, name});
}

void
pointer_append_key(StringInfo pointer, JValue key)
{
    enlargeStringInfo(pointer, (int) key.length * 2 + 1);

    char *out = pointer->data + pointer->len;

    *out++ = '/';
    for (uint32 i = 0; i < key.length; i++) {
        char c = key.data[i];

        if (c == '~' || c == '/') {
            *out++ = '~';
            c = c == '~' ? '0' : '1';
        }
        *out++ = c;
    }
    *out = '\0';
    pointer->len = (int) (out - pointer->data);
}

/* Nested values are nested ranges of bytes, so an address is enough to find the way again. */
static void
append_way_to(StringInfo path, JValue from, JValue target)
{
    while (from.data != target.data) {
        JCursor cursor = jcursor_open(from);
        bool in_object = from.type == J_OBJECT;
        JValue key = JVALUE_ABSENT;

        do {
            if (!(in_object ? jcursor_next_member(&cursor, &key, &from)
                            : jcursor_next_item(&cursor, &from)))
                return;
        } while (target.data >= from.data + from.length);
        if (in_object)
            pointer_append_key(path, key);
        else
            appendStringInfo(path, "/%u", cursor.index - 1);
    }
}

char *
place_path(const Schema *schema, Place place, const char *keyword)
{
    StringInfoData path;

    initStringInfo(&path);
    if (place.resource == nullptr)
        return path.data;
    if (place.resource->document != schema->document)
        appendStringInfo(&path, "%s#", place.resource->document->name);
    append_way_to(&path, place.resource->document->value, place.value);
    if (keyword != nullptr)
        appendStringInfo(&path, "/%s", keyword);
    return path.data;
}

void
place_refuse(const Schema *schema, Place place, Keyword keyword, const char *problem,
             const char *hint)
{
    JValue key = keyword_key_of_non_schema(keyword, jvalue_get(place.value, keyword_name(keyword)));
    StringInfoData path;

    initStringInfo(&path);
    appendStringInfoString(&path, place_path(schema, place, keyword_name(keyword)));
    if (key.type == J_STRING)
        pointer_append_key(&path, key);
    ereport(ERROR, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
            errmsg("invalid schema at %s: %s", path.data, problem), errhint("%s", hint),
            errhidevalues());
}

Dialect
place_dialect(Place place)
{
    return place.resource->dialect;
}

static JValue
id_of(JValue value, Draft draft)
{
    JValue id = jvalue_get(value, draft == DRAFT_4 ? "id" : "$id");

    return id.type == J_STRING ? id : JVALUE_ABSENT;
}

static Resource *
resource_create(Schema *schema, Document *document, JValue value, const char *base, Dialect dialect)
{
    Resource *resource = palloc(sizeof(Resource));
    JValue metaschema = jvalue_get(value, "$schema");

    *resource = (Resource){document, value, base, dialect, NIL};
    if (metaschema.type == J_STRING) {
        const char *problem =
            dialect_read(metaschema, schema->find, schema->find_arg, &resource->dialect);

        if (problem != nullptr)
            place_refuse(schema, (Place){value, resource, nullptr}, KW_SCHEMA, problem,
                         "Name draft 4, 6, 7, 2019-09 or 2020-12, or register the metaschema.");
    }

    JValue id = id_of(value, resource->dialect.draft);

    if (id.type == J_STRING)
        resource->uri = uri_resolve(base, uri_without_fragment(id));
    return resource;
}

/* The resource that a value inside `outer` belongs to. */
static Resource *
resource_of(Schema *schema, Resource *outer, JValue value)
{
    JValue id = id_of(value, outer->dialect.draft);

    if (id.length == 0 || id.data[0] == '#' || value.data == outer->value.data ||
        (outer->dialect.draft <= DRAFT_7 && jvalue_get(value, "$ref").type == J_STRING))
        return outer;

    void **slot = schema_slot(
        schema, (InternKey){.parts = {&resource_by_value, outer->document, value.data}});

    if (*slot == nullptr)
        *slot = resource_create(schema, outer->document, value, outer->uri, outer->dialect);
    return *slot;
}

static bool
mentions(JValue document, const char *word)
{
    return document.type == J_OBJECT &&
           memmem(document.data, document.length, word, strlen(word)) != nullptr;
}

static Document *
document_load(Schema *schema, const Jsonb *source, const char *name, Dialect dialect)
{
    Document *document = palloc0(sizeof(Document));

    document->value = jvalue_root(source);
    document->name = name;
    if (schema->document == nullptr)
        schema->document = document;
    document->root = resource_create(schema, document, document->value, name, dialect);
    document->may_be_dynamic = mentions(document->value, "$dynamicAnchor") ||
                               mentions(document->value, "$recursiveAnchor");
    return document;
}

static void
add_anchor(Schema *schema, Resource *resource, JValue name, JValue value, bool dynamic)
{
    if (name.type != J_STRING)
        return;

    void **slot = named_slot(schema, &anchor_by_name, resource, name);

    if (*slot != nullptr)
        return;

    Anchor *anchor = palloc(sizeof(Anchor));

    *anchor = (Anchor){name, value, dynamic};
    if (dynamic)
        resource->dynamic_anchors = lappend(resource->dynamic_anchors, anchor);
    *slot = anchor;
}

typedef struct Indexing {
    Schema *schema;
    Resource *resource;
} Indexing;

static void
index_subschema(void *arg, JValue value)
{
    const Indexing *outer = arg;
    Schema *schema = outer->schema;
    Resource *resource = resource_of(schema, outer->resource, value);
    Keywords keywords;

    check_stack_depth();
    CHECK_FOR_INTERRUPTS();
    keywords_read(value, resource->dialect, &keywords);
    if (resource->value.data == value.data) {
        void **slot =
            named_slot(schema, &resource_by_uri, resource->document, jvalue_cstring(resource->uri));

        if (*slot == nullptr)
            *slot = resource;
        if (keyword_value(&keywords, KW_RECURSIVE_ANCHOR).type == J_TRUE)
            add_anchor(schema, resource, jvalue_cstring(""), value, true);
    }
    add_anchor(schema, resource, keyword_value(&keywords, KW_DYNAMIC_ANCHOR), value, true);
    add_anchor(schema, resource, keyword_value(&keywords, KW_ANCHOR), value, false);

    JValue id = id_of(value, resource->dialect.draft);

    if (id.type == J_STRING && uri_fragment(id).length > 0)
        add_anchor(schema, resource, uri_fragment(id), value, false);

    Indexing inner = {schema, resource};

    for (Keyword keyword = 0; keyword < KEYWORD_COUNT; keyword++)
        if (keywords.present & KEYWORD_BIT(keyword))
            keyword_visit_subschemas(keyword, keywords.values[keyword], index_subschema, &inner);
}

/* Most schemas refer by JSON Pointer alone, and never pay for this walk. */
static void
document_index(Schema *schema, Document *document)
{
    if (!document->indexed && document->value.type == J_OBJECT)
        index_subschema(&(Indexing){schema, document->root}, document->value);
    document->indexed = true;
}

static const Anchor *
find_anchor(Schema *schema, Resource *resource, JValue name)
{
    document_index(schema, resource->document);
    return *named_slot(schema, &anchor_by_name, resource, name);
}

/* The outermost resource of the scope that has this dynamic anchor. */
static Resource *
scope_find(Schema *schema, const Scope *scope, JValue name)
{
    Resource *outermost = nullptr;

    for (; scope != nullptr; scope = scope->outer) {
        const Anchor *anchor = find_anchor(schema, scope->resource, name);

        if (anchor != nullptr && anchor->dynamic)
            outermost = scope->resource;
    }
    return outermost;
}

static const Scope *
scope_enter(Schema *schema, const Scope *outer, Resource *resource)
{
    ListCell *cell;

    if (!resource->document->may_be_dynamic)
        return outer;
    document_index(schema, resource->document);
    foreach (cell, resource->dynamic_anchors) {
        if (scope_find(schema, outer, ((Anchor *) lfirst(cell))->name) != nullptr)
            continue;

        void **slot = schema_slot(schema, (InternKey){.parts = {&inner_scope, outer, resource}});

        if (*slot == nullptr) {
            if (++schema->scope_count > MAX_DYNAMIC_SCOPES)
                ereport(
                    ERROR, errcode(ERRCODE_PROGRAM_LIMIT_EXCEEDED),
                    errmsg("schema is past the limit on dynamic scopes (%d)", MAX_DYNAMIC_SCOPES),
                    errhint("Use fewer distinct names for $dynamicAnchor."));

            Scope *scope = palloc(sizeof(Scope));

            *scope = (Scope){outer, resource};
            *slot = scope;
        }
        return *slot;
    }
    return outer;
}

Place
place_enter(Schema *schema, Place place)
{
    place.resource = resource_of(schema, place.resource, place.value);
    place.scope = scope_enter(schema, place.scope, place.resource);
    return place;
}

Place
place_of_root(Schema *schema, const Jsonb *source, const char *name)
{
    Document *document =
        document_load(schema, source, name != nullptr ? name : "", DEFAULT_DIALECT);

    return (Place){document->value, document->root, nullptr};
}

static Resource *
resource_within(Schema *schema, Document *document, const char *uri)
{
    if (strcmp(uri, document->root->uri) == 0)
        return document->root;
    document_index(schema, document);

    Resource *embedded = *named_slot(schema, &resource_by_uri, document, jvalue_cstring(uri));

    return embedded == nullptr && strcmp(uri, document->name) == 0 ? document->root : embedded;
}

/*
 * Looks in no third document that happens to be loaded: the answer would depend on which
 * payloads came first.
 */
static Resource *
find_resource(Schema *schema, const Resource *from, const char *uri)
{
    Resource *resource = resource_within(schema, from->document, uri);

    if (resource == nullptr)
        resource = resource_within(schema, schema->document, uri);
    if (resource != nullptr || schema->find == nullptr)
        return resource;

    /* A document without $schema is read anew for each draft that refers to it. */
    const Dialect *inherited = dialect_of_draft(from->dialect.draft);
    void **slot = named_slot(schema, &document_by_name, inherited, jvalue_cstring(uri));

    if (*slot == nullptr) {
        const Jsonb *source = schema->find(schema->find_arg, uri);

        if (source == nullptr)
            return nullptr;
        *slot = document_load(schema, source, uri, *inherited);
    }
    return ((Document *) *slot)->root;
}

static JValue
child_by_token(JValue parent, JValue token)
{
    if (parent.type != J_ARRAY)
        return jvalue_member(parent, token);

    uint32 index = 0;

    if (token.length == 0 || token.length > 9 || (token.length > 1 && token.data[0] == '0'))
        return JVALUE_ABSENT;
    for (uint32 i = 0; i < token.length; i++) {
        if (!is_ascii_digit(token.data[i]))
            return JVALUE_ABSENT;
        index = index * 10 + (token.data[i] - '0');
    }
    return jvalue_item(parent, index);
}

/* Unescapes the pointer where it stands. */
static Place
follow_pointer(Schema *schema, Place place, char *pointer)
{
    while (*pointer == '/' && place.value.type != J_ABSENT) {
        char *token = ++pointer;
        size_t length = 0;

        for (; *pointer != '\0' && *pointer != '/'; pointer++) {
            if (pointer[0] == '~' && (pointer[1] == '0' || pointer[1] == '1'))
                token[length++] = *++pointer == '0' ? '~' : '/';
            else
                token[length++] = *pointer;
        }
        place.value = child_by_token(place.value, jvalue_string(token, length));
        place.resource = resource_of(schema, place.resource, place.value);
    }
    return place;
}

static Place
follow_anchor(Schema *schema, Place place, JValue name, bool dynamic)
{
    const Anchor *anchor = find_anchor(schema, place.resource, name);

    if (dynamic && anchor != nullptr && anchor->dynamic) {
        Resource *outermost = scope_find(schema, place.scope, name);

        if (outermost != nullptr) {
            place.resource = outermost;
            anchor = find_anchor(schema, outermost, name);
        }
    }
    if (anchor != nullptr)
        place.value = anchor->value;
    else if (name.length > 0)
        place.value = JVALUE_ABSENT;
    return place;
}

Place
place_follow(Schema *schema, Place from, Keyword keyword, JValue reference)
{
    JValue address = uri_without_fragment(reference);
    Resource *resource = from.resource;

    if (address.length > 0) {
        resource = find_resource(schema, from.resource, uri_resolve(from.resource->uri, address));
        if (resource == nullptr)
            resource = find_resource(schema, from.resource, jvalue_to_cstring(address));
        if (resource == nullptr)
            place_refuse(schema, from, keyword,
                         psprintf("\"%s\" is not a known schema", jvalue_to_cstring(address)),
                         "References find registered schemas by name or $id, never the network. "
                         "Register that schema first, or put it under $defs.");
    }

    char *fragment = uri_decode(uri_fragment(reference));
    Place target = {resource->value, resource, from.scope};

    if (fragment[0] == '/')
        target = follow_pointer(schema, target, fragment);
    else if (fragment[0] != '\0' || keyword == KW_RECURSIVE_REF)
        target = follow_anchor(schema, target, jvalue_cstring(fragment), keyword != KW_REF);

    if (target.value.type != J_OBJECT && target.value.type != J_TRUE &&
        target.value.type != J_FALSE)
        place_refuse(schema, from, keyword,
                     psprintf("\"%s\" leads to no schema", jvalue_to_cstring(reference)),
                     "What follows the # is an anchor, or a JSON Pointer such as /$defs/name.");
    return target;
}

char *
schema_declared_id(const Jsonb *document)
{
    JValue root = jvalue_root(document);
    JValue metaschema = jvalue_get(root, "$schema");
    Dialect dialect = DEFAULT_DIALECT;

    if (metaschema.type == J_STRING)
        (void) dialect_read(metaschema, nullptr, nullptr, &dialect);

    JValue id = id_of(root, dialect.draft);

    if (id.type != J_STRING || uri_split(id).scheme.type == J_ABSENT)
        return nullptr;
    return uri_resolve("", uri_without_fragment(id));
}
