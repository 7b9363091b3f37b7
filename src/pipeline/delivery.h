/* Puts healed records into their table, each by what the table has under its key. */
#pragma once

#include "pipeline/target.h"

typedef enum Fate {
    FATE_WRITTEN,
    FATE_SUPERSEDED, /* by a later row with its key */
    FATE_SKIPPED,    /* over an older one */
    FATE_BLOCKED,    /* the note says why */
    /* The rest are for a row that is derived again. */
    FATE_AS_LEFT, /* found unedited, with nothing to write */
    FATE_EDITED,
    FATE_MISSING,
    FATE_KEYLESS
} Fate;

typedef struct Parcel {
    int64 record_id;
    /*
     * With redo_by, that role only replaces the payload of the row that has the key among
     * row->row_values, and only if the payload still has row->prior_hash.
     */
    const Provenance *from;
    const RowFacts *row;
    Arrival arrival;
    Datum stored;                /* for the target column; 0 only looks for the row */
    Datum old_stored;            /* if not 0, what a generated key is computed from */
    const char *conflict_choice; /* this and the next: what heal_release() asked for, or NULL */
    const char *release_as;
    /* Results. */
    Fate fate;
    const char *note;
    const ArrayType *key; /* as text, where it is known */
} Parcel;

/*
 * Delivers parcels in order, and returns how many it dealt with. With a revision, as in release,
 * it stops where another transaction is in the way, or when failures have taken long.
 * Without one it deals with all, or raises.
 */
extern int deliver(const Target *target, Parcel *parcels, int count, int64 revision);
