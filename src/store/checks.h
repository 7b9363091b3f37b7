/* Business checks: jsonpath predicates, and functions that run as the role that added them. */
#pragma once

#include "json/value.h"
#include "nodes/pg_list.h"

/* Compiles a contract description's "checks" into the current context; NIL when there are none. */
extern List *checks_compile(JValue checks);

/* A BusinessCheck over such a list. A result that is unknown counts as a failure. */
extern const char *checks_first_failure(void *checks, const Jsonb *payload);

/* The names of all that fail. */
extern List *checks_failures(List *checks, const Jsonb *payload);

/* Raises unless the role may use the function as a check. */
extern void check_function_require_fit(Oid function, Oid role);

/* Raises unless the jsonpath is a predicate: a plain path would fail every payload. */
extern void check_predicate_require_fit(Datum predicate);
