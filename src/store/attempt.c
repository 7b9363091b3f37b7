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

Failure
failure_catch(MemoryContext context)
{
    MemoryContextSwitchTo(context);

    ErrorData *error = CopyErrorData();

    FlushErrorState();
    return (Failure){error->sqlerrcode, error->constraint_name, error->column_name,
                     error->message_id};
}

bool
attempt_work(void (*work)(void *), void *arg, Failure *failure)
{
    MemoryContext context = CurrentMemoryContext;
    ResourceOwner owner = CurrentResourceOwner;
    volatile bool succeeded = true;

    BeginInternalSubTransaction(nullptr);
    MemoryContextSwitchTo(context);
    PG_TRY();
    {
        work(arg);
        ReleaseCurrentSubTransaction();
    }
    PG_CATCH();
    {
        MemoryContextSwitchTo(context);

        ErrorData *grave = concerns_everything(geterrcode()) ? CopyErrorData() : nullptr;

        succeeded = false;
        *failure = failure_catch(context);
        RollbackAndReleaseCurrentSubTransaction();
        if (grave != nullptr)
            ReThrowError(grave);
    }
    PG_END_TRY();
    MemoryContextSwitchTo(context);
    CurrentResourceOwner = owner;
    return succeeded;
}

char *
attempt(void (*work)(void *), void *arg)
{
    Failure failure;

    if (attempt_work(work, arg, &failure))
        return nullptr;
    failure_raise_if_passing(&failure);
    return failure_explain(failure);
}

bool
failure_is_passing(const Failure *failure)
{
    return failure->sqlstate == ERRCODE_LOCK_NOT_AVAILABLE ||
           failure->sqlstate == ERRCODE_T_R_DEADLOCK_DETECTED ||
           failure->sqlstate == ERRCODE_T_R_SERIALIZATION_FAILURE;
}

void
failure_raise_if_passing(const Failure *failure)
{
    if (failure_is_passing(failure))
        ereport(ERROR, errcode(failure->sqlstate), errmsg("another transaction is in the way"),
                errhint("Try again."));
}

char *
failure_describe(const Failure *failure)
{
    const char *code = unpack_sql_state(failure->sqlstate);

    if (failure->constraint != nullptr)
        return psprintf("SQLSTATE %s, constraint \"%s\"", code, failure->constraint);
    if (failure->column != nullptr)
        return psprintf("SQLSTATE %s, column \"%s\"", code, failure->column);
    return psprintf("SQLSTATE %s", code);
}

char *
failure_explain(Failure failure)
{
    bool has_format = failure.format != nullptr && strcmp(failure.format, "%s") != 0;

    return psprintf("SQLSTATE %s (%s)", unpack_sql_state(failure.sqlstate),
                    has_format ? failure.format : "raised by a function");
}
