/* Keeps what immutable functions compile from a jsonb argument: a schema, or an export. */
#pragma once

#include "utils/jsonb.h"

/* Compiles into the current context, which lives as long as the document does. */
typedef void *(*ArgumentCompiler)(const Jsonb *document);

/* The compiled argument, good until the next call. This owns the function's fn_extra. */
extern void *compiled_argument(FunctionCallInfo fcinfo, int argument, ArgumentCompiler compile);
