/*
 * Collects log entries, originals, held records and newly found rules, and writes them in bulk.
 * A journal is used and closed within the subtransaction that opened it; an error just drops it.
 */
#pragma once

#include "datatype/timestamp.h"
#include "store/contract.h"
#include "utils/array.h"
#include "utils/uuid.h"

typedef struct Journal Journal;

/* A payload as it arrived: one of the two is set. */
typedef struct Arrival {
    const Jsonb *payload;
    const text *raw_text;
} Arrival;

/* What the controller made of an arrival. A refused text is VERDICT_HELD with parse.cause set. */
typedef struct Ruling {
    Outcome outcome;
    ParseResult parse;
} Ruling;

/* Where records came from: the columns of record_group by the same names. */
typedef struct Provenance {
    uint64 identity; /* equal for provenances that are alike; see provenance_seal() */
    TimestampTz logged_at;
    const char *loader;
    const char *source_table; /* this and the next three are NULL for heal_repair() */
    const char *source_leaf;
    const pg_uuid_t *attachment;
    const ArrayType *column_names;
    uint64 arrival_xid; /* 0 for the current transaction, and then xid_epoch is ignored */
    int64 xid_epoch;
    bool on_request;
    bool was_requested;
    const char *redo_by;
    /* For a later outcome, which is settled now by current_actor(). */
    bool is_later;
    bool is_due; /* it stays held, but release has not tried it as it is now */
    const char *reason;
} Provenance;

/* What is known of an attached table's row: the columns of held_record and log_entry. */
typedef struct RowFacts {
    const ArrayType *row_key;    /* for a settled record */
    const ArrayType *row_values; /* this and the rest for a held one */
    const Jsonb *corrected;
    bool prior_known;
    int64 prior_hash;
    TransactionId prior_xid;
    const char *note;
} RowFacts;

typedef struct OriginalPlace {
    int64 batch_id; /* 0 to have the original stored */
    int slot;
} OriginalPlace;

typedef struct Record {
    int64 id;            /* 0 for a new record; else the caller has deleted its old row */
    const char *outcome; /* a literal from record_group.outcome; "held" goes to held_record */
    const Provenance *provenance;
    Contract *contract;
    Arrival arrival;
    OriginalPlace place;
    const Ruling *ruling;
    const text *ref;
    RowFacts row;
} Record;

/* Sets the identity, once the other fields are filled. */
extern void provenance_seal(Provenance *provenance);

/* record_group.xid_epoch for this database of this cluster. */
extern int64 current_xid_epoch(void);

extern Journal *journal_open(MemoryContext parent);

/* Copies what it needs. A newly held record whose ruling is not VERDICT_HELD is due for release. */
extern void journal_add(Journal *journal, const Record *record);

/* Whether the profile's sample takes the contract's next accepted payload. */
extern bool profile_wants_payload(Contract *contract);
extern void journal_observe(Journal *journal, Contract *contract, const Jsonb *accepted);

/* Writes what is left, and frees the journal. */
extern void journal_close(Journal *journal);

/* Why a ruling is held or doubted, syntax included. */
extern Diagnosis *ruling_diagnose(Contract *contract, const Ruling *ruling);

/* The names of its syntax fixes, and the Rules that changed an accepted payload. */
extern List *ruling_syntax_fixes(const Ruling *ruling);
extern List *ruling_changes(const Ruling *ruling);

/* Lets the worker learn of an unsolved ruling even if this transaction rolls back. */
extern void ruling_send_on_rollback(const Contract *contract, const Ruling *ruling);
