/*
 * Expands pglz, the server's default compression. Its own routine moves a byte or a memcpy() at a
 * time and takes longer than validation does. The format is on disk, so it cannot change.
 */
#include "compat.h"

#include "access/detoast.h"
#include "access/toast_compression.h"
#include "json/detoast.h"

/* A control byte has a bit for each of the next eight items: 0 for a literal, 1 for a copy. */
#define ITEMS_PER_GROUP 8
#define SHORTEST_COPY 3
#define EXTENDED_COPY 18

/* Bytes move in whole strides, so a group may read and write this far past what it needs. */
#define STRIDE 16
#define GROUP_READS (1 + ITEMS_PER_GROUP * 3 + STRIDE)
#define GROUP_WRITES (ITEMS_PER_GROUP * (EXTENDED_COPY + 255) + 2 * STRIDE)

typedef struct Output {
    uint8 *start;
    uint8 *at;
    uint8 *end;
} Output;

static pg_attribute_always_inline void
copy_earlier_bytes(uint8 *to, size_t distance, size_t length)
{
    const uint8 *from = to - distance;

    if (likely(distance >= STRIDE)) {
        memcpy(to, from, STRIDE);
        memcpy(to + STRIDE, from + STRIDE, STRIDE);
        for (size_t i = (size_t) 2 * STRIDE; i < length; i += STRIDE)
            memcpy(to + i, from + i, STRIDE);
    } else if (distance >= 4) {
        for (size_t i = 0; i < length; i += 4)
            memcpy(to + i, from + i, 4);
    } else {
        for (size_t i = 0; i < length; i++)
            to[i] = from[i];
    }
}

/* Expands the groups that start before `stop`. Returns where it got to, or NULL for bad data. */
static const uint8 *
expand_groups(const uint8 *in, const uint8 *stop, Output *output)
{
    const uint8 *start = output->start;
    const uint8 *end = output->end;
    uint8 *out = output->at;

    while (in < stop && out < end) {
        uint32 control = *in++ | 1 << ITEMS_PER_GROUP;

        for (;;) {
            size_t literals = __builtin_ctz(control);

            memcpy(out, in, ITEMS_PER_GROUP);
            in += literals;
            out += literals;
            control >>= literals + 1;
            if (control == 0)
                break;

            size_t length = (in[0] & 0x0F) + SHORTEST_COPY;
            size_t distance = (in[0] & 0xF0) << 4 | in[1];
            size_t extended = length == EXTENDED_COPY;

            length += in[2] & -extended;
            in += 2 + extended;
            if (unlikely(distance - 1 >= (size_t) (out - start)))
                return NULL;
            copy_earlier_bytes(out, distance, length);
            out += length;
        }
    }
    output->at = out;
    return in;
}

static bool
expand_pglz(const uint8 *in, size_t length, Output *output)
{
    const uint8 *end = in + length;
    uint8 tail[2 * GROUP_READS] = {0};

    if (length > GROUP_READS)
        in = expand_groups(in, end - GROUP_READS, output);
    if (in == NULL || end - in > GROUP_READS)
        return false;
    /* The last groups are read from a copy with room behind it. */
    length = end - in;
    memcpy(tail, in, length);
    in = expand_groups(tail, tail + length, output);
    /* Unused bits of the last control byte read as literals, and overshoot both ends alike. */
    return in != NULL && in >= tail + length && in - (tail + length) == output->at - output->end;
}

/* NULL for what is better left to the server: another method, or data that it will call corrupt. */
static Jsonb *
expand_compressed(const struct varlena *compressed)
{
    if (VARDATA_COMPRESSED_GET_COMPRESS_METHOD(compressed) != TOAST_PGLZ_COMPRESSION_ID)
        return NULL;

    size_t size = VARDATA_COMPRESSED_GET_EXTSIZE(compressed);
    Jsonb *expanded = palloc(VARHDRSZ + size + (size_t) GROUP_WRITES);
    uint8 *start = (uint8 *) VARDATA(expanded);

    SET_VARSIZE(expanded, VARHDRSZ + size);
    if (expand_pglz((const uint8 *) compressed + VARHDRSZ_COMPRESSED,
                    VARSIZE(compressed) - VARHDRSZ_COMPRESSED,
                    &(Output){start, start, start + size}))
        return expanded;
    pfree(expanded);
    return NULL;
}

Jsonb *
jsonb_expand(struct varlena *stored)
{
    struct varlena *fetched = VARATT_IS_EXTERNAL(stored) ? detoast_external_attr(stored) : stored;
    Jsonb *expanded = VARATT_IS_COMPRESSED(fetched) ? expand_compressed(fetched) : NULL;

    if (expanded == NULL)
        expanded = (Jsonb *) detoast_attr(fetched);
    if (fetched != stored && (void *) fetched != expanded)
        pfree(fetched);
    return expanded;
}
