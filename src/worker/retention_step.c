/* The worker's step for housekeeping: rolls up clean counts, and removes what has expired. */
#include "compat.h"

#include "utils/memutils.h"
#include "utils/timestamp.h"

#include "store/retention.h"
#include "worker/steps.h"

constexpr int TALLY_ROWS_PER_BATCH = 50000;
/* Longer than the worker would wait, so that it still leaves between passes. */
constexpr int SHORTEST_INTERVAL_MS = 5000;
constexpr int LONGEST_INTERVAL_MS = 10 * 60 * 1000;
/* How long a pass may run before the other steps have their turn. */
constexpr int TURN_MS = 50;

static MemoryContext pass_context;
static List *unfinished; /* the subjects that the running pass has yet to finish */
static TimestampTz last_pass_ended;
static int64 interval_ms;

static void
begin_pass(void)
{
    if (pass_context == nullptr)
        pass_context =
            AllocSetContextCreate(TopMemoryContext, "selfheal retention", ALLOCSET_SMALL_SIZES);
    MemoryContextReset(pass_context);
    worker_begin("adding up clean counts");

    bool has_more = roll_up_tally(TALLY_ROWS_PER_BATCH) == TALLY_ROWS_PER_BATCH;

    interval_ms = retention_shortest_ms() / 2;
    interval_ms = Max(SHORTEST_INTERVAL_MS, Min(interval_ms, LONGEST_INTERVAL_MS));
    MemoryContextSwitchTo(pass_context);
    unfinished = has_more ? NIL : retention_subjects();
    worker_commit();
}

TimestampTz
retention_step(void)
{
    TimestampTz started = GetCurrentTimestamp();
    TimestampTz rested = TimestampTzPlusMilliseconds(last_pass_ended, SHORTEST_INTERVAL_MS);

    /* A wake-up may mean a new policy, but wake-ups can come a hundred times a second. */
    if (unfinished == NIL && started < rested)
        return rested;
    if (unfinished == NIL)
        begin_pass();
    while (unfinished != NIL &&
           !TimestampDifferenceExceeds(started, GetCurrentTimestamp(), TURN_MS)) {
        worker_begin("removing what has expired");

        bool has_more = retention_prune(llast(unfinished));

        worker_commit();
        if (!has_more && (unfinished = list_delete_last(unfinished)) == NIL) {
            last_pass_ended = GetCurrentTimestamp();
            return TimestampTzPlusMilliseconds(last_pass_ended, interval_ms);
        }
    }
    return STEP_AGAIN;
}
