/* Gets at the bytes of a jsonb datum. */
#pragma once

#include "utils/jsonb.h"

extern Jsonb *jsonb_expand(struct varlena *stored);

/* DatumGetJsonbP(), but quicker for a compressed value. Use it for payloads. */
static inline Jsonb *
jsonb_from_datum(Datum datum)
{
    struct varlena *stored = (struct varlena *) DatumGetPointer(datum);

    return VARATT_IS_EXTENDED(stored) ? jsonb_expand(stored) : (Jsonb *) stored;
}
