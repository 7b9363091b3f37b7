/* Classes of ASCII characters, whatever the locale. */
#pragma once

static inline bool
is_ascii_digit(int c)
{
    return c >= '0' && c <= '9';
}

static inline bool
is_ascii_letter(int c)
{
    return (c | 0x20) >= 'a' && (c | 0x20) <= 'z';
}

static inline bool
is_ascii_alphanumeric(int c)
{
    return is_ascii_letter(c) || is_ascii_digit(c);
}

static inline bool
is_hex_digit(int c)
{
    return ((unsigned) (c - '0') < 10) | ((unsigned) ((c | 0x20) - 'a') < 6);
}

static inline int
hex_digit_value(int c)
{
    return is_ascii_digit(c) ? c - '0' : (c | 0x20) - 'a' + 10;
}

static inline bool
is_one_of(int c, const char *characters)
{
    return c != '\0' && strchr(characters, c) != nullptr;
}
