/* What loads, the launcher and the workers tell each other through shared memory. */
#pragma once

#include "datatype/timestamp.h"
#include "storage/latch.h"
#include "utils/jsonb.h"

/* Databases that can wait for a worker, or have work that is due later, at one time. */
constexpr int MAX_DATABASES = 1024;
constexpr int MAX_WORKER_STEPS = 8;

/* False when the library was not preloaded: there is no worker then, and the rest does nothing. */
extern bool signal_available(void);

/* Wakes this database's worker, starting one if need be. In SQL: selfheal.wake_worker(). */
extern void wake_worker_at_commit(void);
extern void wake_worker_now(void);

/* Call before COMMIT PREPARED. Wakes it afterwards, if a prepared transaction asked for that. */
extern void wake_worker_for_prepared(void);

/* Wakes it at commit, but only if the launcher does not know this database yet. */
extern void introduce_database(void);

/* Passes the payload to the worker if the current (sub)transaction rolls back. */
extern void send_sample_on_rollback(const char *schema_ref, const Jsonb *payload);
extern bool wants_rollback_sample(void);

/* The worker takes a copy, and drops the sample once it has dealt with it. */
extern bool sample_peek(char **schema_ref, Jsonb **payload);
extern void sample_drop(void);
extern bool samples_are_waiting(void);

typedef struct DatabaseState {
    Oid database;
    int worker_pid; /* 0 when no worker runs */
    Latch *worker_latch;
    TimestampTz due;                  /* when a worker is next wanted */
    TimestampTz heartbeat;            /* when one last went round; 0 for never */
    TimestampTz not_before;           /* holds back a worker that failed to start, or died */
    bool woken;                       /* since the worker last began a round */
    bool starved;                     /* the last attempt to start one found no free worker slot */
    int backoff_ms[MAX_WORKER_STEPS]; /* 0 unless that step raised when it last ran */
    char last_error[256];             /* of a step that has not succeeded since */
} DatabaseState;

/* Under the lock, a database's state, added if it is new; NULL when the table is full. */
extern DatabaseState *database_state_lock(Oid database);
/* Under the lock, the whole table. A free place has an invalid database. */
extern DatabaseState *database_states_lock(void);
/* Under the lock, frees the place of a database that is gone or has no selfheal. */
extern void database_state_forget(DatabaseState *state);
extern void database_states_unlock(void);

/* NULL while there is no launcher. */
extern void set_launcher_latch(Latch *latch);
extern void wake_launcher(void);

extern void signal_init(void);
