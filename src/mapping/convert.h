/*
 * The closed list of conversions (see rule.h). Up to four can be joined with `|`, and run from
 * left to right: "number|scale:2", "unwrap|number", "decimal:,|scale:2".
 *
 * date:PATTERN knows YYYY, MM, M, DD, D, MON, MONTH, DY, DAY (English names), HH, H, mm or MI, ss
 * or SS (a fraction may follow), AM, and TZ (Z or an offset); T and all but letters stand for
 * themselves. It writes a date or a date-time, as the target wants. A time without TZ is read as
 * UTC.
 *
 * Where a rule keeps its path and the drifted values are strings, write "number|scale:2" rather
 * than "scale:2": the type then tells the styles apart, and numbers are not held for their two
 * readings.
 */
#pragma once

#include "schema/shape.h"

typedef struct Conversion Conversion;

/* Returns NULL and sets *problem, a phrase that quotes nothing, for text that is not on the list.
 */
extern Conversion *conversion_parse(const char *text, const char **problem);

/* One after the other, or NULL when that would be too many. */
extern Conversion *conversion_join(const Conversion *first, const Conversion *second);

extern bool conversion_is_none(const Conversion *conversion);
/* False for one that a person must approve. */
extern bool conversion_is_lossless(const Conversion *conversion);

typedef enum Converted {
    CONVERT_DOES_NOT_APPLY, /* the value is not written in this style; `none` never applies */
    CONVERT_DONE,
    CONVERT_REFUSED /* it cannot be converted, and must not pass as it is either: 31.02.2026 */
} Converted;

/*
 * The target, which may be NULL, chooses the form of the result: an enum's spelling, a date or a
 * date-time, a number or a string. Whether the target accepts the result is for the caller to ask.
 * Parts of a joined conversion are skipped where they do not apply. The result is
 * allocated in the current context, or points into the value, the conversion or the schema.
 */
extern Converted conversion_apply(const Conversion *conversion, JValue value, const Shape *target,
                                  JValue *result);

/*
 * Whether only a person can say that a lossless conversion keeps this value's meaning: "a,b" may
 * be two items, and a false in place of text may be no text at all.
 */
extern bool conversion_is_doubtful(const Conversion *conversion, JValue value, const Shape *target);

/* Whether a string has the marks of a list in some other notation: "a,b", "[1, 2". */
extern bool string_has_list_marks(JValue string);

/* The TypeBits that the conversion's first part reads. */
extern uint32 conversion_input_types(const Conversion *conversion);

/* The array or object that a string holds as strict JSON, or JVALUE_ABSENT. */
extern JValue json_in_string(JValue string);
/* A container as a string of JSON. */
extern JValue json_to_string(JValue container);
