/* Copies the bytes of a key or a value, for the code that writes jsonb. */
#pragma once

/* Most keys and values are short, and two overlapping moves beat a call. */
static inline void
copy_bytes(char *to, const char *from, uint32 size)
{
    if (size > 16) {
        memcpy(to, from, size);
    } else if (size >= 8) {
        memcpy(to, from, 8);
        memcpy(to + size - 8, from + size - 8, 8);
    } else if (size >= 4) {
        memcpy(to, from, 4);
        memcpy(to + size - 4, from + size - 4, 4);
    } else {
        for (uint32 i = 0; i < size; i++)
            to[i] = from[i];
    }
}
