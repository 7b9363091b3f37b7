/* Runs work in a subtransaction, and keeps of a failure only what cannot hold a value. */
#include "compat.h"

#include "access/xact.h"
#include "utils/resowner.h"

#include "store/attempt.h"

static bool
concerns_everything(int sqlstate)
{
    int category = ERRCODE_TO_CATEGORY(sqlstate);

    return sqlstate == ERRCODE_QUERY_CANCELED || category == ERRCODE_INSUFFICIENT_RESOURCES ||
           category == ERRCODE_SYSTEM_ERROR;
}

bool
attempt_work(void (*work)(void *), void *arg, Failure *failure)
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    ErrorData *volatile error = NULL;

    BeginInternalSubTransaction(NULL);
    MemoryContextSwitchTo(context);
    PG_TRY();
    {
        work(arg);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);
        error = CopyErrorData();
        FlushErrorState();
        RollbackAndReleaseCurrentSubTransaction();
    }
    PG_END_TRY();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;
    if (error == NULL)
        return true;
    if (concerns_everything(error->sqlerrcode))
        ReThrowError(error);
    failure->sqlstate = error->sqlerrcode;
    failure->constraint = error->constraint_name ? pstrdup(error->constraint_name) : NULL;
    FreeErrorData(error);
    return false;
}

bool
failure_is_passing(const Failure *failure)
{
    return failure->sqlstate == ERRCODE_LOCK_NOT_AVAILABLE ||
           failure->sqlstate == ERRCODE_T_R_DEADLOCK_DETECTED ||
           failure->sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

char *
failure_describe(const Failure *failure)
{
    const char *code = unpack_sql_state(failure->sqlstate);

    return failure->constraint
               ? psprintf("SQLSTATE %s, constraint \"%s\"", code, failure->constraint)
               : psprintf("SQLSTATE %s", code);
}
