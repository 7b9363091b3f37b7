/* Gets at the bytes of a jsonb datum. */
#pragma once

#include "utils/jsonb.h"

/* DatumGetJsonbP() for payloads, which mostly come from a scan. */
static inline Jsonb *
jsonb_from_datum(Datum datum)
{
    struct varlena *stored = (struct varlena *) DatumGetPointer(datum);

    /*
     * A scan waits mostly for memory. A page fills from its end, so the next row lies just before
     * this one; asking for it now hides that wait. A prefetch of any other address does no harm.
     */
    for (size_t back = 0; back < Min(VARSIZE_ANY(stored) + 128, 2048); back += 64)
        __builtin_prefetch((const char *) stored - 64 - back);
    return VARATT_IS_EXTENDED(stored) ? DatumGetJsonbP(datum) : (Jsonb *) stored;
}
