/* Runs work in a subtransaction, and keeps of a failure only what cannot hold a value. */
#pragma once

typedef struct Failure {
    int sqlstate;
    const char *constraint; /* this and the rest may be NULL */
    const char *column;
    const char *format; /* of the message, with no value filled in */
} Failure;

/*
 * False if the work raised, and was rolled back. It runs in the caller's memory context. A
 * cancellation, or trouble with memory or disk, is raised again.
 */
extern bool attempt_work(void (*work)(void *), void *arg, Failure *failure);

/* The same, giving NULL or the failure explained. A passing failure is raised again too. */
extern char *attempt(void (*work)(void *), void *arg);

/* Within PG_CATCH: takes the error, and makes that context current. */
extern Failure failure_catch(MemoryContext context);

/* Whether it failed only because another transaction was in the way. */
extern bool failure_is_passing(const Failure *failure);
extern void failure_raise_if_passing(const Failure *failure);

/* For a held row's note: SQLSTATE 23505, constraint "orders_pkey" */
extern char *failure_describe(const Failure *failure);

/* For an operator: SQLSTATE 22012 (division by zero) */
extern char *failure_explain(Failure failure);
