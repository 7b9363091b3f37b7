/*
 * Gives each running statement one journal, and one warning at its end if it held rows.
 *
 * A journal must be written in the subtransaction that filled it, before any later statement can
 * look. Executor hooks bracket most statements. They miss COPY, and a statement during which the
 * library was loaded; there a trigger learns of the end from its executor's memory being freed.
 */
#include "compat.h"

#include "access/xact.h"
#include "executor/executor.h"
#include "lib/ilist.h"
#include "tcop/utility.h"
#include "utils/memutils.h"

#include "pipeline/statement.h"
#include "store/signal.h"

typedef struct Statement {
    MemoryContext query_context; /* NULL for a utility statement, which only gathers counts */
    Journal *journal;
    LoadCounts counts;
    struct Statement *outer;
} Statement;

/* A statement that no hook brackets. It lives in its executor's memory. */
typedef struct LooseStatement {
    Statement statement;
    SubTransactionId subtransaction;
    bool is_open;
    dlist_node link;
    MemoryContextCallback at_end;
} LooseStatement;

static Statement *running;
static dlist_head loose_statements = DLIST_STATIC_INIT(loose_statements);
static Journal *single_use_journal;

static ExecutorRun_hook_type next_run;
static ExecutorFinish_hook_type next_finish;
static ProcessUtility_hook_type next_utility;

static void
add_counts(LoadCounts *total, LoadCounts counts)
{
    total->clean += counts.clean;
    total->repaired += counts.repaired;
    total->held += counts.held;
}

/* Only the outermost statement warns, for all that ran inside it. */
static void
report(LoadCounts counts)
{
    if (running != NULL)
        add_counts(&running->counts, counts);
    else if (counts.held > 0)
        ereport(WARNING, errcode(ERRCODE_WARNING),
                errmsg("selfheal held %lld of %lld payloads (%lld clean, %lld repaired): see "
                       "selfheal.held",
                       (long long) counts.held,
                       (long long) (counts.held + counts.clean + counts.repaired),
                       (long long) counts.clean, (long long) counts.repaired),
                errhint("Nothing is lost. selfheal.held gives the causes, and selfheal.review the "
                        "mappings that wait for approval."),
                errhidevalues());
}

static void
finish(Statement *statement)
{
    if (statement->journal != NULL)
        journal_close(statement->journal);
    report(statement->counts);
}

static void
close_loose(LooseStatement *loose, bool succeeded)
{
    if (!loose->is_open)
        return;
    loose->is_open = false;
    dlist_delete(&loose->link);
    if (succeeded)
        finish(&loose->statement);
}

static void
at_executor_freed(void *loose)
{
    close_loose(loose, IsTransactionState());
}

static Statement *
find_statement(MemoryContext query_context, bool is_trigger)
{
    dlist_iter iterator;

    if (running != NULL && running->query_context == query_context)
        return running;
    if (!is_trigger)
        return NULL;
    dlist_foreach (iterator, &loose_statements) {
        LooseStatement *loose = dlist_container(LooseStatement, link, iterator.cur);

        if (loose->statement.query_context == query_context)
            return &loose->statement;
    }

    LooseStatement *loose = MemoryContextAllocZero(query_context, sizeof(LooseStatement));

    loose->statement.query_context = query_context;
    loose->subtransaction = GetCurrentSubTransactionId();
    loose->is_open = true;
    loose->at_end = (MemoryContextCallback){.func = at_executor_freed, .arg = loose};
    MemoryContextRegisterResetCallback(query_context, &loose->at_end);
    dlist_push_head(&loose_statements, &loose->link);
    return &loose->statement;
}

Journal *
statement_journal(MemoryContext query_context, bool is_trigger)
{
    Statement *statement = find_statement(query_context, is_trigger);

    single_use_journal = NULL;
    if (statement == NULL)
        return single_use_journal = journal_open(CurrentMemoryContext);
    /* Not under the executor's context: its children are gone by the time that we hear of it. */
    if (statement->journal == NULL)
        statement->journal = journal_open(CurTransactionContext);
    return statement->journal;
}

void
statement_put_back(Journal *journal)
{
    if (journal == single_use_journal)
        journal_close(journal);
}

void
statement_count(MemoryContext query_context, bool is_trigger, LoadCounts counts)
{
    Statement *statement = find_statement(query_context, is_trigger);

    if (statement != NULL)
        add_counts(&statement->counts, counts);
    else
        report(counts);
}

#define RUN_AS_STATEMENT(context, call)                                                            \
    do {                                                                                           \
        Statement statement = {.query_context = (context), .outer = running};                      \
                                                                                                   \
        running = &statement;                                                                      \
        PG_TRY();                                                                                  \
        {                                                                                          \
            call;                                                                                  \
        }                                                                                          \
        PG_FINALLY();                                                                              \
        {                                                                                          \
            running = statement.outer;                                                             \
        }                                                                                          \
        PG_END_TRY();                                                                              \
        finish(&statement);                                                                        \
    } while (0)

static void
run_executor(QueryDesc *query, ScanDirection direction, EXECUTOR_RUN_PARAMETERS)
{
    RUN_AS_STATEMENT(query->estate->es_query_cxt,
                     next_run(query, direction, EXECUTOR_RUN_ARGUMENTS));
}

/* A WITH clause that writes may do its work only now. */
static void
finish_executor(QueryDesc *query)
{
    RUN_AS_STATEMENT(query->estate->es_query_cxt, next_finish(query));
}

static void
run_utility(PlannedStmt *plan, const char *source, bool read_only_tree,
            ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
            DestReceiver *destination, QueryCompletion *completion)
{
    if (IsA(plan->utilityStmt, TransactionStmt) &&
        ((TransactionStmt *) plan->utilityStmt)->kind == TRANS_STMT_COMMIT_PREPARED)
        wake_worker_for_prepared();
    RUN_AS_STATEMENT(NULL, next_utility(plan, source, read_only_tree, context, parameters,
                                        environment, destination, completion));
}

static void
close_loose_since(SubTransactionId first, bool succeeded)
{
    dlist_mutable_iter iterator;

    dlist_foreach_modify (iterator, &loose_statements) {
        LooseStatement *loose = dlist_container(LooseStatement, link, iterator.cur);

        if (loose->subtransaction >= first)
            close_loose(loose, succeeded);
    }
}

/* An executor that outlives its transaction, as logical replication's may, still loses nothing. */
static void
at_transaction_end(XactEvent event, void *arg pg_attribute_unused())
{
    close_loose_since(TopSubTransactionId,
                      event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE);
}

static void
at_subtransaction_end(SubXactEvent event, SubTransactionId ending,
                      SubTransactionId parent pg_attribute_unused(),
                      void *arg pg_attribute_unused())
{
    if (event == SUBXACT_EVENT_PRE_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
        close_loose_since(ending, event == SUBXACT_EVENT_PRE_COMMIT_SUB);
}

void
statement_init(void)
{
    next_run = ExecutorRun_hook ? ExecutorRun_hook : standard_ExecutorRun;
    ExecutorRun_hook = run_executor;
    next_finish = ExecutorFinish_hook ? ExecutorFinish_hook : standard_ExecutorFinish;
    ExecutorFinish_hook = finish_executor;
    next_utility = ProcessUtility_hook ? ProcessUtility_hook : standard_ProcessUtility;
    ProcessUtility_hook = run_utility;
    RegisterXactCallback(at_transaction_end, NULL);
    RegisterSubXactCallback(at_subtransaction_end, NULL);
}
