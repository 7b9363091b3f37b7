/* Dates, times and durations, after RFC 3339. */
#include "compat.h"

#include "schema/formats.h"
#include "utils/datetime.h"

constexpr int DATE_LENGTH = 10;
#define MINUTES_PER_DAY (HOURS_PER_DAY * MINS_PER_HOUR)

/* Too large for any field if they are not both digits. */
static inline int
two_digits(const char *at)
{
    return is_ascii_digit(at[0]) && is_ascii_digit(at[1]) ? (at[0] - '0') * 10 + at[1] - '0' : 100;
}

bool
is_date(JValue text)
{
    if (text.length != DATE_LENGTH || text.data[4] != '-' || text.data[7] != '-')
        return false;

    int century = two_digits(text.data);
    int year = two_digits(text.data + 2);
    int month = two_digits(text.data + 5);
    int day = two_digits(text.data + 8);

    return century < 100 && year < 100 && month >= 1 && month <= MONTHS_PER_YEAR && day >= 1 &&
           day <= day_tab[isleap(century * 100 + year)][month - 1];
}

/* The minutes that an HH:MM stands for, or -1. */
static inline int
clock_minutes(const char *at)
{
    int hour = two_digits(at);
    int minute = two_digits(at + 3);

    return at[2] == ':' && hour < HOURS_PER_DAY && minute < MINS_PER_HOUR
               ? hour * MINS_PER_HOUR + minute
               : -1;
}

bool
is_time(JValue text)
{
    if (text.length < strlen("00:00:00Z") || text.data[5] != ':')
        return false;

    int minutes = clock_minutes(text.data);
    int second = two_digits(text.data + 6);
    Scanner scanner = scanner_open(jvalue_string(text.data + 8, text.length - 8));

    if (minutes < 0 ||
        (scanner_skip(&scanner, '.') && scanner_skip_all(&scanner, is_ascii_digit) == 0))
        return false;

    JValue zone = scanner_rest(&scanner);

    if (zone.length == strlen("+00:00") && (zone.data[0] == '+' || zone.data[0] == '-')) {
        int offset = clock_minutes(zone.data + 1);

        if (offset < 0)
            return false;
        minutes += zone.data[0] == '+' ? MINUTES_PER_DAY - offset : offset;
    } else if (zone.length != 1 || (zone.data[0] != 'Z' && zone.data[0] != 'z'))
        return false;

    /* A leap second ends the day in UTC. */
    return second < 60 || (second == 60 && minutes % MINUTES_PER_DAY == MINUTES_PER_DAY - 1);
}

bool
is_date_time(JValue text)
{
    return text.length > DATE_LENGTH && is_date(jvalue_string(text.data, DATE_LENGTH)) &&
           (text.data[DATE_LENGTH] == 'T' || text.data[DATE_LENGTH] == 't') &&
           is_time(jvalue_string(text.data + DATE_LENGTH + 1, text.length - DATE_LENGTH - 1));
}

/* Passes counts whose units follow each other in this order with no gap; false if none. */
static bool
skip_units(Scanner *scanner, const char *units)
{
    bool any = false;

    for (; *units != '\0'; units++) {
        Scanner ahead = *scanner;

        if (scanner_skip_all(&ahead, is_ascii_digit) > 0 && scanner_skip(&ahead, *units)) {
            *scanner = ahead;
            any = true;
        } else if (any)
            break;
    }
    return any;
}

bool
is_duration(JValue text)
{
    Scanner scanner = scanner_open(text);

    if (!scanner_skip(&scanner, 'P'))
        return false;
    if (skip_units(&scanner, "W"))
        return scanner_done(&scanner);

    bool complete = skip_units(&scanner, "YMD");

    if (scanner_skip(&scanner, 'T'))
        complete = skip_units(&scanner, "HMS");
    return complete && scanner_done(&scanner);
}
