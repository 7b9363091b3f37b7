/* What loads, the launcher and the workers tell each other through shared memory. */
#pragma once

#include "datatype/timestamp.h"

/* False when the library was not preloaded: there is no worker then, and the rest does nothing. */
extern bool signal_available(void);

/* Wakes this database's worker, starting one if need be. In SQL: selfheal.wake_worker(). */
extern void wake_worker_at_commit(void);
extern void wake_worker_now(void);
