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
    MemoryContext query_context; /* NULL for a utility statement */
    const QueryDesc *query;
    Journal *journal;
    struct Statement *outer;
} Statement;

/* A statement that no hook brackets. It lives in its executor's memory. */
typedef struct LooseStatement {
    Statement statement;
    LoadCounts counts; /* while no hook brackets any statement around it either */
    SubTransactionId subtransaction;
    bool is_open;
    dlist_node link;
    MemoryContextCallback at_end;
} LooseStatement;

/* What a rollback of a subtransaction takes the counts back to. */
typedef struct SavedCounts {
    SubTransactionId subtransaction;
    LoadCounts counts;
    struct SavedCounts *outer;
} SavedCounts;

/* Only the outermost statement warns, for all that ran inside it and was not rolled back. */
static LoadCounts outermost_counts;
static LoadCounts committed_counts; /* of those, what a procedure has committed */
static SavedCounts *saved_counts;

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

static void
warn_if_held(LoadCounts counts)
{
    if (counts.held > 0)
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

static LoadCounts
take_outermost_counts(void)
{
    LoadCounts counts = outermost_counts;

    outermost_counts = committed_counts = (LoadCounts){};
    return counts;
}

static void
warn_if_outermost(void)
{
    if (running == nullptr)
        warn_if_held(take_outermost_counts());
}

static void
close_journal(Statement *statement)
{
    if (statement->journal != nullptr)
        journal_close(statement->journal);
}

static void
close_loose(LooseStatement *loose, bool succeeded)
{
    if (!loose->is_open)
        return;
    loose->is_open = false;
    dlist_delete(&loose->link);
    if (!succeeded)
        return;
    close_journal(&loose->statement);
    warn_if_held(loose->counts);
}

static void
at_executor_freed(void *loose)
{
    close_loose(loose, IsTransactionState());
}

static LooseStatement *
find_loose(MemoryContext query_context)
{
    dlist_iter iterator;

    dlist_foreach (iterator, &loose_statements) {
        LooseStatement *loose = dlist_container(LooseStatement, link, iterator.cur);

        if (loose->statement.query_context == query_context)
            return loose;
    }

    LooseStatement *loose = MemoryContextAllocZero(query_context, sizeof(LooseStatement));

    loose->statement.query_context = query_context;
    loose->subtransaction = GetCurrentSubTransactionId();
    loose->is_open = true;
    loose->at_end = (MemoryContextCallback){.func = at_executor_freed, .arg = loose};
    MemoryContextRegisterResetCallback(query_context, &loose->at_end);
    dlist_push_head(&loose_statements, &loose->link);
    return loose;
}

const QueryDesc *
statement_query(MemoryContext query_context)
{
    return running != nullptr && running->query_context == query_context ? running->query : nullptr;
}

static Statement *
find_statement(MemoryContext query_context, bool is_trigger)
{
    if (statement_query(query_context) != nullptr)
        return running;
    return is_trigger ? &find_loose(query_context)->statement : nullptr;
}

Journal *
statement_journal(MemoryContext query_context, bool is_trigger)
{
    Statement *statement = find_statement(query_context, is_trigger);

    single_use_journal = nullptr;
    if (statement == nullptr)
        return single_use_journal = journal_open(CurrentMemoryContext);
    /* Not under the executor's context: its children are gone by the time that we hear of it. */
    if (statement->journal == nullptr)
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
    if (running != nullptr)
        add_counts(&outermost_counts, counts);
    else if (is_trigger)
        add_counts(&find_loose(query_context)->counts, counts);
    else
        warn_if_held(counts);
}

static Statement
describe_statement(const QueryDesc *query)
{
    return (Statement){.query_context = query ? query->estate->es_query_cxt : nullptr,
                       .query = query,
                       .outer = running};
}

#define RUN_AS_STATEMENT(its_query, call)                                                          \
    do {                                                                                           \
        Statement statement = describe_statement(its_query);                                       \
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
        close_journal(&statement);                                                                 \
    } while (0)

static void
run_executor(QueryDesc *query, ScanDirection direction, EXECUTOR_RUN_PARAMETERS)
{
    RUN_AS_STATEMENT(query, next_run(query, direction, EXECUTOR_RUN_ARGUMENTS));
    /* A query that writes is finished next. Any other may be left open, as a cursor is. */
    if (query->operation == CMD_SELECT && !query->plannedstmt->hasModifyingCTE)
        warn_if_outermost();
}

/* AFTER triggers do their work only now, and so may a WITH clause that writes. */
static void
finish_executor(QueryDesc *query)
{
    RUN_AS_STATEMENT(query, next_finish(query));
    warn_if_outermost();
}

static void
run_utility(PlannedStmt *plan, const char *source, bool read_only_tree,
            ProcessUtilityContext context, ParamListInfo parameters, QueryEnvironment *environment,
            DestReceiver *destination, QueryCompletion *completion)
{
    if (IsA(plan->utilityStmt, TransactionStmt) &&
        ((TransactionStmt *) plan->utilityStmt)->kind == TRANS_STMT_COMMIT_PREPARED)
        wake_worker_for_prepared();
    RUN_AS_STATEMENT(nullptr, next_utility(plan, source, read_only_tree, context, parameters,
                                           environment, destination, completion));
    warn_if_outermost();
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

static void
at_transaction_end(XactEvent event, void *)
{
    /* An executor that outlives its transaction, as logical replication's may, loses nothing. */
    close_loose_since(TopSubTransactionId,
                      event == XACT_EVENT_PRE_COMMIT || event == XACT_EVENT_PRE_PREPARE);
    saved_counts = nullptr;
    if (running == nullptr)
        take_outermost_counts();
    else if (event == XACT_EVENT_COMMIT)
        committed_counts = outermost_counts;
    else if (event == XACT_EVENT_ABORT)
        outermost_counts = committed_counts;
}

static void
follow_subtransaction(SubXactEvent event, SubTransactionId subtransaction)
{
    SavedCounts *saved = saved_counts;

    if (event == SUBXACT_EVENT_START_SUB && running != nullptr) {
        saved_counts = MemoryContextAlloc(TopTransactionContext, sizeof(SavedCounts));
        *saved_counts = (SavedCounts){subtransaction, outermost_counts, saved};
    } else if (event != SUBXACT_EVENT_PRE_COMMIT_SUB && saved != nullptr &&
               saved->subtransaction == subtransaction) {
        if (event == SUBXACT_EVENT_ABORT_SUB)
            outermost_counts = saved->counts;
        saved_counts = saved->outer;
        pfree(saved);
    }
    if (event == SUBXACT_EVENT_ABORT_SUB && running == nullptr)
        take_outermost_counts();
}

static void
at_subtransaction_event(SubXactEvent event, SubTransactionId subtransaction, SubTransactionId,
                        void *)
{
    if (event == SUBXACT_EVENT_PRE_COMMIT_SUB || event == SUBXACT_EVENT_ABORT_SUB)
        close_loose_since(subtransaction, event == SUBXACT_EVENT_PRE_COMMIT_SUB);
    follow_subtransaction(event, subtransaction);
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
    RegisterXactCallback(at_transaction_end, nullptr);
    RegisterSubXactCallback(at_subtransaction_event, nullptr);
}
