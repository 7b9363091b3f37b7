/* What the server calls when it loads the library. */
#include "compat.h"

PG_MODULE_MAGIC;
