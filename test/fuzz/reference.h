/* Plain and slow code to hold the parser against. It shares nothing with the parser. */
#pragma once

#include "json/value.h"

#define require(condition)                                                                         \
    do {                                                                                           \
        if (!(condition)) {                                                                        \
            fprintf(stderr, "%s:%d: %s does not hold\n", __FILE__, __LINE__, #condition);          \
            abort();                                                                               \
        }                                                                                          \
    } while (0)

/* By the grammar of RFC 8259. The text ends with a zero byte and holds no other. */
extern bool is_valid_json(const char *text);
extern bool is_valid_utf8(const char *text, size_t length);

/* Aborts if the value is not one that the server could have made. */
extern void print_json(FILE *out, JValue value);
