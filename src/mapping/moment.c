/* Reads and writes dates and times. Nothing is guessed: no century, no order of day and month. */
#include "compat.h"

#include "mapping/moment.h"
#include "utils/datetime.h"

constexpr int MAX_PATTERN_TOKENS = 40;
constexpr int MAX_FRACTION_DIGITS = 9;
#define FIRST_EPOCH_SECOND INT64CONST(-62135596800) /* 0001-01-01T00:00:00Z */
#define LAST_EPOCH_SECOND INT64CONST(253402300799)  /* 9999-12-31T23:59:59Z */

/* The parts that are written in digits come first. */
typedef enum Part {
    PART_YEAR,
    PART_MONTH,
    PART_DAY,
    PART_HOUR,
    PART_MINUTE,
    PART_SECOND,
    PART_MONTH_NAME,
    PART_WEEKDAY,
    PART_MERIDIEM,
    PART_ZONE,
    PART_LITERAL,
    PART_COUNT
} Part;

typedef struct Token {
    Part part;
    char literal;
    bool may_be_short; /* one digit will do, since no other digits touch it */
} Token;

struct DatePattern {
    Token tokens[MAX_PATTERN_TOKENS];
    int count;
    bool has[PART_COUNT];
};

/* Matched without regard to case, the first that fits. */
static const struct {
    const char *name;
    Part part;
} part_names[] = {
    {"YYYY", PART_YEAR},       {"DAY", PART_WEEKDAY},    {"MONTH", PART_MONTH_NAME},
    {"MMMM", PART_MONTH_NAME}, {"MON", PART_MONTH_NAME}, {"MMM", PART_MONTH_NAME},
    {"MM", PART_MONTH},        {"MI", PART_MINUTE},      {"M", PART_MONTH},
    {"DD", PART_DAY},          {"DY", PART_WEEKDAY},     {"D", PART_DAY},
    {"HH24", PART_HOUR},       {"HH12", PART_HOUR},      {"HH", PART_HOUR},
    {"H", PART_HOUR},          {"SS", PART_SECOND},      {"AM", PART_MERIDIEM},
    {"PM", PART_MERIDIEM},     {"TZ", PART_ZONE},        {"Z", PART_ZONE},
};

static const char *const month_names[MONTHS_PER_YEAR] = {
    "january", "february", "march",     "april",   "may",      "june",
    "july",    "august",   "september", "october", "november", "december"};

static const char *const weekday_names[] = {"sunday",   "monday", "tuesday", "wednesday",
                                            "thursday", "friday", "saturday"};

static bool
is_digit(char c)
{
    return c >= '0' && c <= '9';
}

static bool
is_letter(char c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static bool
take_word(const char **text, const char *word, size_t length)
{
    if (pg_strncasecmp(*text, word, length) != 0)
        return false;
    *text += length;
    return true;
}

static Token
take_token(const char **text)
{
    /* The D of MDYYYY is a day, and its Y the year's. */
    if (pg_strncasecmp(*text, "DYY", 3) == 0 && take_word(text, "D", 1))
        return (Token){.part = PART_DAY};
    for (size_t i = 0; i < lengthof(part_names); i++)
        if (take_word(text, part_names[i].name, strlen(part_names[i].name)))
            return (Token){.part = part_names[i].part};
    return (Token){.part = PART_LITERAL, .literal = *(*text)++};
}

static const char *
compile_pattern(const char *text, DatePattern *pattern)
{
    bool *has = pattern->has;
    Part previous = PART_LITERAL;

    while (*text) {
        Token token = take_token(&text);

        if (pattern->count == MAX_PATTERN_TOKENS)
            return "the date pattern is too long";
        if (token.part == PART_MONTH && previous == PART_HOUR)
            token.part = PART_MINUTE;
        if (token.part != PART_LITERAL) {
            if (has[token.part])
                return "the date pattern has a part twice";
            previous = token.part;
        } else if ((token.literal | 0x20) == 'y')
            return "the date pattern needs the year as YYYY, since a century is never guessed";
        else if (is_letter(token.literal) && token.literal != 'T')
            return "the date pattern has a letter that stands for nothing";
        has[token.part] = true;
        pattern->tokens[pattern->count++] = token;
    }
    if (!has[PART_YEAR] || !has[PART_DAY] || has[PART_MONTH] == has[PART_MONTH_NAME])
        return "the date pattern needs a year, a month and a day";
    if (has[PART_HOUR] != has[PART_MINUTE] ||
        (!has[PART_HOUR] && (has[PART_SECOND] || has[PART_MERIDIEM] || has[PART_ZONE])))
        return "a time in a date pattern needs an hour and a minute";

    for (int i = 0; i < pattern->count; i++) {
        Token *token = &pattern->tokens[i];

        token->may_be_short = token->part >= PART_MONTH && token->part <= PART_HOUR &&
                              (i == 0 || token[-1].part > PART_SECOND) &&
                              (i + 1 == pattern->count || token[1].part > PART_SECOND);
    }
    return nullptr;
}

DatePattern *
date_pattern_parse(const char *text, const char **problem)
{
    DatePattern *pattern = palloc0(sizeof(DatePattern));

    *problem = compile_pattern(text, pattern);
    return *problem ? nullptr : pattern;
}

static bool
take_digits(const char **text, int least, int most, int *number)
{
    int count = 0;

    for (*number = 0; count < most && is_digit(**text); count++)
        *number = *number * 10 + (*(*text)++ - '0');
    return count >= least;
}

/* False when a digit that is not zero would be lost. */
static bool
take_fraction(const char **text, Moment *moment)
{
    if (**text != '.' || !is_digit((*text)[1]))
        return true;
    for (++*text; is_digit(**text); ++*text) {
        if (moment->fraction_digits < MAX_FRACTION_DIGITS) {
            moment->fraction = moment->fraction * 10 + (**text - '0');
            moment->fraction_digits++;
        } else if (**text != '0')
            return false;
    }
    return true;
}

/* In full or by its first three letters. The position counts from 1. */
static bool
take_name(const char **text, const char *const *names, int count, int *position)
{
    for (*position = 1; *position <= count; ++*position) {
        const char *name = names[*position - 1];

        if (take_word(text, name, strlen(name)) || take_word(text, name, 3))
            return true;
    }
    return false;
}

static bool
take_zone(const char **text, int *offset)
{
    if (take_word(text, "Z", 1) || take_word(text, "UTC", 3) || take_word(text, "GMT", 3))
        return true;

    int sign = take_word(text, "+", 1) ? 1 : take_word(text, "-", 1) ? -1 : 0;
    int hours = 0;
    int minutes = 0;

    if (sign == 0 || !take_digits(text, 2, 2, &hours))
        return false;
    if ((take_word(text, ":", 1) || is_digit(**text)) && !take_digits(text, 2, 2, &minutes))
        return false;
    *offset = sign * (hours * SECS_PER_HOUR + minutes * SECS_PER_MINUTE);
    return hours < HOURS_PER_DAY && minutes < MINS_PER_HOUR;
}

static bool
take_part(const char **text, Token token, int *parts, Moment *moment)
{
    switch (token.part) {
    case PART_YEAR:
        return take_digits(text, 4, 4, &parts[PART_YEAR]);
    case PART_SECOND:
        return take_digits(text, 2, 2, &parts[PART_SECOND]) && take_fraction(text, moment);
    case PART_MONTH_NAME:
        return take_name(text, month_names, lengthof(month_names), &parts[PART_MONTH]);
    case PART_WEEKDAY:
        return take_name(text, weekday_names, lengthof(weekday_names), &parts[PART_WEEKDAY]);
    case PART_MERIDIEM:
        parts[PART_MERIDIEM] = take_word(text, "PM", 2);
        return parts[PART_MERIDIEM] || take_word(text, "AM", 2);
    case PART_ZONE:
        return take_zone(text, &moment->offset);
    case PART_LITERAL:
        return take_word(text, &token.literal, 1) ||
               (token.literal == 'T' && take_word(text, " ", 1));
    default:
        return take_digits(text, token.may_be_short ? 1 : 2, 2, &parts[token.part]);
    }
}

static bool
is_in_range(int64 seconds)
{
    return seconds >= FIRST_EPOCH_SECOND && seconds <= LAST_EPOCH_SECOND;
}

Converted
moment_read(const DatePattern *pattern, const char *text, Moment *moment)
{
    int parts[PART_COUNT] = {};

    *moment = (Moment){.has_time = pattern->has[PART_HOUR]};
    for (int i = 0; i < pattern->count; i++)
        if (!take_part(&text, pattern->tokens[i], parts, moment))
            return CONVERT_DOES_NOT_APPLY;
    if (*text)
        return CONVERT_DOES_NOT_APPLY;

    int year = parts[PART_YEAR];
    int month = parts[PART_MONTH];
    int day = parts[PART_DAY];
    int hour = parts[PART_HOUR];

    if (pattern->has[PART_MERIDIEM]) {
        if (hour < 1 || hour > 12)
            return CONVERT_REFUSED;
        hour = hour % 12 + 12 * parts[PART_MERIDIEM];
    }
    if (year < 1 || month < 1 || month > MONTHS_PER_YEAR || day < 1 ||
        day > day_tab[isleap(year)][month - 1] || hour >= HOURS_PER_DAY ||
        parts[PART_MINUTE] >= MINS_PER_HOUR || parts[PART_SECOND] >= SECS_PER_MINUTE)
        return CONVERT_REFUSED;

    if (pattern->has[PART_WEEKDAY] && j2day(date2j(year, month, day)) + 1 != parts[PART_WEEKDAY])
        return CONVERT_REFUSED;

    int of_day = hour * SECS_PER_HOUR + parts[PART_MINUTE] * SECS_PER_MINUTE + parts[PART_SECOND];

    moment->seconds = (int64) (date2j(year, month, day) - UNIX_EPOCH_JDATE) * SECS_PER_DAY + of_day;
    return is_in_range(moment->seconds - moment->offset) ? CONVERT_DONE : CONVERT_REFUSED;
}

Converted
moment_read_rfc3339(const char *text, Moment *moment)
{
    static DatePattern pattern;

    if (pattern.count == 0)
        compile_pattern("YYYY-MM-DDTHH:MI:SSTZ", &pattern);
    return moment_read(&pattern, text, moment);
}

/* Turns -2.25 as "-2 and .25" into "-3 and .75", when given -1, and back, when given 1. */
static void
complement_fraction(Moment *moment, int carry)
{
    int64 one = 1;

    if (moment->fraction == 0)
        return;
    for (int i = 0; i < moment->fraction_digits; i++)
        one *= 10;
    moment->fraction = one - moment->fraction;
    moment->seconds += carry;
}

bool
moment_from_epoch(const char *seconds, Moment *moment)
{
    char *end;

    /* On overflow, strtoll returns a value that is out of our range. */
    *moment = (Moment){.seconds = strtoll(seconds, &end, 10), .has_time = true};

    const char *rest = end;

    if (!is_in_range(moment->seconds) || !take_fraction(&rest, moment))
        return false;
    if (seconds[0] == '-')
        complement_fraction(moment, -1);
    return is_in_range(moment->seconds);
}

static char *
format_day(int64 seconds)
{
    int year, month, day;

    j2date(date2j(1, 1, 1) + (int) ((seconds - FIRST_EPOCH_SECOND) / SECS_PER_DAY), &year, &month,
           &day);
    return psprintf("%04d-%02d-%02d", year, month, day);
}

static const char *
format_fraction(Moment moment)
{
    return moment.fraction ? psprintf(".%0*d", moment.fraction_digits, (int) moment.fraction) : "";
}

char *
moment_to_date(Moment moment)
{
    return format_day(moment.seconds);
}

char *
moment_to_date_time(Moment moment)
{
    int64 utc = moment.seconds - moment.offset;
    int of_day = (int) ((utc - FIRST_EPOCH_SECOND) % SECS_PER_DAY);

    return psprintf("%sT%02d:%02d:%02d%sZ", format_day(utc), of_day / SECS_PER_HOUR,
                    of_day / SECS_PER_MINUTE % MINS_PER_HOUR, of_day % SECS_PER_MINUTE,
                    format_fraction(moment));
}

char *
moment_to_epoch(Moment moment)
{
    moment.seconds -= moment.offset;

    bool is_negative = moment.seconds < 0;

    if (is_negative)
        complement_fraction(&moment, 1);
    return psprintf("%s%lld%s", is_negative ? "-" : "", llabs(moment.seconds),
                    format_fraction(moment));
}
