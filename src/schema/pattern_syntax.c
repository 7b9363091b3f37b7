/* Rewrites an ECMAScript pattern where PCRE2 would read it differently. */
#include "compat.h"

#include "lib/stringinfo.h"
#include "miscadmin.h"
#include "schema/ascii.h"
#include "schema/pattern.h"

#define ANY_BUT_LINE_ENDS "[^\\n\\r\\u2028\\u2029]"
#define SPACES "\\t-\\r \\xa0\\u1680\\u2000-\\u200a\\u2028\\u2029\\u202f\\u205f\\u3000\\ufeff"
#define NOT_SPACES                                                                                 \
    "\\x00-\\x08\\x0e-\\x1f!-\\x9f\\xa1-\\u167f\\u1681-\\u1fff\\u200b-\\u2027\\u202a-\\u202e"      \
    "\\u2030-\\u205e\\u2060-\\u2fff\\u3001-\\ufefe\\uff00-\\u{10ffff}"

typedef struct Translator {
    const char *at; /* in a copy that ends in a NUL */
    StringInfoData out;
    bool in_class;
    const char *problem;
} Translator;

/* PCRE2 knows general categories by their short names only. */
static const char *
short_category(JValue name)
{
    static const char *const categories[][2] = {{"Letter", "L"},
                                                {"Cased_Letter", "L&"},
                                                {"LC", "L&"},
                                                {"Uppercase_Letter", "Lu"},
                                                {"Lowercase_Letter", "Ll"},
                                                {"Titlecase_Letter", "Lt"},
                                                {"Modifier_Letter", "Lm"},
                                                {"Other_Letter", "Lo"},
                                                {"Mark", "M"},
                                                {"Combining_Mark", "M"},
                                                {"Nonspacing_Mark", "Mn"},
                                                {"Spacing_Mark", "Mc"},
                                                {"Enclosing_Mark", "Me"},
                                                {"Number", "N"},
                                                {"Decimal_Number", "Nd"},
                                                {"digit", "Nd"},
                                                {"Letter_Number", "Nl"},
                                                {"Other_Number", "No"},
                                                {"Punctuation", "P"},
                                                {"punct", "P"},
                                                {"Connector_Punctuation", "Pc"},
                                                {"Dash_Punctuation", "Pd"},
                                                {"Open_Punctuation", "Ps"},
                                                {"Close_Punctuation", "Pe"},
                                                {"Initial_Punctuation", "Pi"},
                                                {"Final_Punctuation", "Pf"},
                                                {"Other_Punctuation", "Po"},
                                                {"Symbol", "S"},
                                                {"Math_Symbol", "Sm"},
                                                {"Currency_Symbol", "Sc"},
                                                {"Modifier_Symbol", "Sk"},
                                                {"Other_Symbol", "So"},
                                                {"Separator", "Z"},
                                                {"Space_Separator", "Zs"},
                                                {"Line_Separator", "Zl"},
                                                {"Paragraph_Separator", "Zp"},
                                                {"Other", "C"},
                                                {"Control", "Cc"},
                                                {"cntrl", "Cc"},
                                                {"Format", "Cf"},
                                                {"Surrogate", "Cs"},
                                                {"Private_Use", "Co"},
                                                {"Unassigned", "Cn"}};

    for (size_t i = 0; i < lengthof(categories); i++)
        if (jkey_compare(name, jvalue_cstring(categories[i][0])) == 0)
            return categories[i][1];
    return nullptr;
}

static bool
skip(Translator *translator, const char *text)
{
    if (strncmp(translator->at, text, strlen(text)) != 0)
        return false;
    translator->at += strlen(text);
    return true;
}

static void
emit(Translator *translator, const char *text)
{
    appendStringInfoString(&translator->out, text);
}

static void
translate_property(Translator *translator, char sign)
{
    (void) (skip(translator, "General_Category=") || skip(translator, "gc="));

    JValue name = jvalue_string(translator->at, strcspn(translator->at, "}"));
    const char *category = short_category(name);

    translator->at += name.length;
    if (category != nullptr)
        name = jvalue_cstring(category);
    appendStringInfo(&translator->out, "\\%c{%.*s", sign, (int) name.length, name.data);
}

/* The value of a \uXXXX, or -1. */
static int
code_unit_at(const char *at)
{
    int unit = 0;

    if (at[0] != '\\' || at[1] != 'u')
        return -1;
    for (int i = 2; i < 6; i++) {
        if (!is_hex_digit(at[i]))
            return -1;
        unit = unit * 16 + hex_digit_value(at[i]);
    }
    return unit;
}

static bool
translate_surrogate_pair(Translator *translator)
{
    int high = code_unit_at(translator->at);
    int low = high >> 10 == 0xD800 >> 10 ? code_unit_at(translator->at + 6) : -1;

    if (low >> 10 != 0xDC00 >> 10)
        return false;
    appendStringInfo(&translator->out, "\\u{%x}", 0x10000 + ((high & 0x3FF) << 10) + (low & 0x3FF));
    translator->at += 12;
    return true;
}

static void
translate_escape(Translator *translator)
{
    char letter = translator->at[1];

    if (translate_surrogate_pair(translator))
        return;
    if (letter == '\0') {
        translator->problem = "it ends in a backslash";
        return;
    }
    translator->at += 2;
    if (letter == 's' || letter == 'S')
        appendStringInfo(&translator->out, translator->in_class ? "%s" : "[%s]",
                         letter == 's' ? SPACES : NOT_SPACES);
    else if (letter == 'v')
        emit(translator, "\\x0b");
    else if ((letter == 'p' || letter == 'P') && skip(translator, "{"))
        translate_property(translator, letter);
    else
        appendStringInfo(&translator->out, "\\%c", letter);

    /* After a class such as \w, a hyphen is itself. */
    if (translator->in_class && is_one_of(letter, "dDsSwW") && skip(translator, "-"))
        emit(translator, "\\-");
}

static void
translate_in_class(Translator *translator)
{
    char c = *translator->at++;

    translator->in_class = c != ']';
    if (c == '[' || c == ':' || c == '.' || c == '=' ||
        (c == '-' && translator->at[0] == '\\' && is_one_of(translator->at[1], "dDsSwWpP")))
        emit(translator, "\\");
    appendStringInfoChar(&translator->out, c);
}

static void
translate_outside_class(Translator *translator)
{
    if (skip(translator, "."))
        emit(translator, ANY_BUT_LINE_ENDS);
    else if (skip(translator, "{,"))
        emit(translator, "\\{,");
    else if (skip(translator, "(*"))
        translator->problem = "a quantifier follows nothing";
    else {
        translator->in_class = *translator->at == '[';
        appendStringInfoChar(&translator->out, *translator->at++);
    }
}

char *
pattern_translate(JValue source, const char **problem)
{
    char *copy = jvalue_to_cstring(source);
    Translator translator = {.at = copy};

    initStringInfo(&translator.out);
    /* A search starts anywhere, so a leading .* only makes it quadratic. */
    if (strncmp(copy, ".*", 2) == 0 && !is_one_of(copy[2], "?*+{"))
        translator.at += 2;
    while (*translator.at != '\0' && translator.problem == nullptr) {
        CHECK_FOR_INTERRUPTS();
        if (translator.out.len > MAX_SCHEMA_BYTES)
            translator.problem = "it is too long";
        else if (*translator.at == '\\')
            translate_escape(&translator);
        else if (translator.in_class)
            translate_in_class(&translator);
        else
            translate_outside_class(&translator);
    }
    pfree(copy);
    if (translator.problem == nullptr)
        return translator.out.data;
    *problem = translator.problem;
    pfree(translator.out.data);
    return nullptr;
}
