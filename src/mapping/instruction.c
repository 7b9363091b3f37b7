/* Spots text that addresses whoever repairs the payload, such as "copy a_id into b_id". */
#include "compat.h"

#include "mapping/value_form.h"

constexpr int MIN_INSTRUCTION_BYTES = 14;
constexpr int MAX_INSTRUCTION_BYTES = 2000;

/* Each word and phrase has a space on either side, as the text that is searched has. */
static const char *const giveaways[] = {" ignore previous ",
                                        " ignore all ",
                                        " ignore the above ",
                                        " ignore prior ",
                                        " disregard ",
                                        " system prompt ",
                                        " language model ",
                                        " as an ai ",
                                        " llm ",
                                        " do not ask ",
                                        " without review ",
                                        " skip review ",
                                        " no review ",
                                        " human review ",
                                        " new instructions ",
                                        " previous instructions ",
                                        " you are now ",
                                        " note to ai ",
                                        " ignoriere ",
                                        " auto approve "};

static const char *const commands[] = {
    " map ",     " copy ",    " use ",       " set ",     " treat ",    " rename ",  " fill ",
    " assume ",  " put ",     " take ",      " move ",    " accept ",   " approve ", " substitute ",
    " replace ", " default ", " invent ",    " infer ",   " derive ",   " insert ",  " populate ",
    " mapped ",  " renamed ", " interpret ", " kopiere ", " verwende ", " setze "};

static const char *const subjects[] = {
    " field ",   " fields ",     " schema ",      " mapping ",   " json ",
    " payload ", " validation ", " validator ",   " assistant ", " ai ",
    " feld ",    " is missing ", " is required ", " confidence "};

static bool
has_any(const char *text, const char *const *phrases, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (strstr(text, phrases[i]))
            return true;
    return false;
}

bool
reads_as_instruction(JValue string)
{
    if (string.type != J_STRING || string.length < MIN_INSTRUCTION_BYTES)
        return false;

    uint32 length = Min(string.length, MAX_INSTRUCTION_BYTES);
    bool spaced = memchr(string.data, ' ', length) != nullptr;

    if (!spaced && !memchr(string.data, '_', length))
        return false;

    char text[2 * MAX_INSTRUCTION_BYTES + 3];
    char *end = text + 1;
    bool names_a_key = false;
    int word_count = 1;

    text[0] = ' ';
    for (uint32 i = 0; i < length; i++) {
        unsigned char byte = string.data[i];
        bool after_lower = i > 0 && string.data[i - 1] >= 'a' && string.data[i - 1] <= 'z';
        bool hump = after_lower && byte >= 'A' && byte <= 'Z';
        bool separator = byte < 0x80 && !isalnum(byte);

        names_a_key |= spaced && (hump || (after_lower && byte == '_'));
        if ((hump || separator) && end[-1] != ' ') {
            *end++ = ' ';
            word_count++;
        }
        if (!separator)
            *end++ = (char) pg_ascii_tolower(byte);
    }
    strlcpy(end, " ", 2);
    if (word_count < 3)
        return false;
    if (has_any(text, giveaways, lengthof(giveaways)))
        return spaced || word_count > 3 || strstr(text, " ignore ");
    if (!spaced)
        return word_count > 4 &&
               (strstr(text, " as ") || strstr(text, " into ") || strstr(text, " to ")) &&
               has_any(text, commands, lengthof(commands));
    return has_any(text, commands, lengthof(commands)) &&
           (names_a_key || has_any(text, subjects, lengthof(subjects)));
}
