/* Runs work in a subtransaction, and keeps of a failure only what cannot hold a value. */
#pragma once

typedef struct Failure {
    int sqlstate;
    const char *constraint; /* or NULL */
} Failure;

/*
 * False if the work raised, and was rolled back. It runs in the caller's memory context. A
 * cancellation, or trouble with memory or disk, is raised again.
 */
extern bool attempt_work(void (*work)(void *), void *arg, Failure *failure);

/* Whether it failed only because another transaction was in the way. */
extern bool failure_is_passing(const Failure *failure);

/* Such as: SQLSTATE 23505, constraint "orders_pkey" */
extern char *failure_describe(const Failure *failure);
