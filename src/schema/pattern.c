/* Runs patterns on PCRE2, within a limit on steps. */
#include "compat.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "miscadmin.h"
#include "schema/pattern.h"

/*
 * PCRE2's own limit starts again at each place where a match might begin, and nothing can cancel
 * it. So it is only trusted with short texts and a low limit. The rest goes to a slower copy of
 * the pattern that reports every step.
 */
constexpr int QUICK_TEXT_BYTES = 1024;
constexpr int QUICK_MATCH_LIMIT = 10000;
constexpr int EXTRA_STEPS_PER_BYTE = 100;
constexpr int JIT_STACK_BYTES = 64 * 1024 * 1024;

struct Pattern {
    SimplePattern *simple;
    pcre2_code *quick;
    pcre2_code *metered;
    bool quick_is_native;
    JValue source;
    MemoryContextCallback cleanup;
};

typedef struct Meter {
    PatternBudget *budget;
    PCRE2_SIZE position;
} Meter;

/* One set serves the whole backend: matches never nest. */
static struct {
    pcre2_compile_context *compiling;
    pcre2_match_context *quick;
    pcre2_match_context *metered;
    pcre2_match_data *match;
    Meter meter;
    bool ready;
} engine;

static void *
allocated(void *pointer)
{
    if (pointer == nullptr)
        ereport(ERROR, errcode(ERRCODE_OUT_OF_MEMORY), errmsg("out of memory for a pattern"));
    return pointer;
}

/* One item can scan far, so the distance moved counts too. */
static int
count_step(pcre2_callout_block *step, void *arg)
{
    Meter *meter = arg;

    CHECK_FOR_INTERRUPTS();
    meter->budget->steps_spent++;
    if (step->current_position > meter->position)
        meter->budget->steps_spent += (int64) (step->current_position - meter->position) / 4;
    meter->position = step->current_position;
    return meter->budget->steps_spent > MAX_PATTERN_STEPS ? PCRE2_ERROR_MATCHLIMIT : 0;
}

static void
start_engine(void)
{
    if (engine.ready)
        return;
    engine.compiling = allocated(pcre2_compile_context_create(nullptr));
    engine.quick = allocated(pcre2_match_context_create(nullptr));
    engine.metered = allocated(pcre2_match_context_create(nullptr));
    engine.match = allocated(pcre2_match_data_create(1, nullptr));
    pcre2_set_compile_extra_options(engine.compiling,
                                    PCRE2_EXTRA_ALT_BSUX | PCRE2_EXTRA_ALLOW_SURROGATE_ESCAPES);
    pcre2_set_match_limit(engine.quick, QUICK_MATCH_LIMIT);
    pcre2_set_match_limit(engine.metered, PG_UINT32_MAX);
    pcre2_set_heap_limit(engine.metered, JIT_STACK_BYTES / 1024);
    pcre2_set_callout(engine.metered, count_step, &engine.meter);
    /* Only reserved: pages are touched as a match needs them. Without JIT this is NULL. */
    pcre2_jit_stack_assign(engine.metered, nullptr,
                           pcre2_jit_stack_create((size_t) 32 * 1024, JIT_STACK_BYTES, nullptr));
    engine.ready = true;
}

static pcre2_code *
compile(JValue source, uint32 options, const char **problem)
{
    static PCRE2_UCHAR message[256];
    char *translated = pattern_translate(source, problem);
    int error;
    PCRE2_SIZE offset;

    if (translated == nullptr)
        return nullptr;
    start_engine();
    options |= PCRE2_UTF | PCRE2_DOLLAR_ENDONLY | PCRE2_ALT_BSUX | PCRE2_ALLOW_EMPTY_CLASS |
               PCRE2_MATCH_UNSET_BACKREF | PCRE2_NEVER_BACKSLASH_C | PCRE2_DUPNAMES;

    pcre2_code *code = pcre2_compile((PCRE2_SPTR) translated, PCRE2_ZERO_TERMINATED, options,
                                     &error, &offset, engine.compiling);

    pfree(translated);
    if (code == nullptr) {
        pcre2_get_error_message(error, message, sizeof(message));
        *problem = (const char *) message;
    }
    return code;
}

const char *
pattern_problem(JValue source)
{
    const char *problem = nullptr;

    pcre2_code_free(compile(source, 0, &problem));
    return problem;
}

static void
free_codes(void *arg)
{
    Pattern *pattern = arg;

    pcre2_code_free(pattern->quick);
    pcre2_code_free(pattern->metered);
}

Pattern *
pattern_create(JValue source)
{
    Pattern *pattern = palloc0(sizeof(Pattern));

    pattern->source = source;
    pattern->simple = simple_pattern_parse(source);
    pattern->cleanup = (MemoryContextCallback){.func = free_codes, .arg = pattern};
    MemoryContextRegisterResetCallback(CurrentMemoryContext, &pattern->cleanup);
    return pattern;
}

JValue
pattern_source(const Pattern *pattern)
{
    return pattern->source;
}

static int
match_quickly(Pattern *pattern, JValue text)
{
    if (unlikely(pattern->quick == nullptr)) {
        const char *problem = nullptr;

        pattern->quick = compile(pattern->source, 0, &problem);
        if (pattern->quick == nullptr)
            ereport(ERROR, errcode(ERRCODE_INVALID_REGULAR_EXPRESSION),
                    errmsg("bad pattern \"%s\": %s", jvalue_to_cstring(pattern->source), problem),
                    errhidevalues());
        pattern->quick_is_native = pcre2_jit_compile(pattern->quick, PCRE2_JIT_COMPLETE) == 0;
    }
    return (pattern->quick_is_native ? pcre2_jit_match : pcre2_match)(
        pattern->quick, (PCRE2_SPTR) text.data, text.length, 0, 0, engine.match, engine.quick);
}

static int
match_metered(Pattern *pattern, JValue text, PatternBudget *budget)
{
    if (pattern->metered == nullptr) {
        const char *problem;

        pattern->metered = compile(pattern->source, PCRE2_AUTO_CALLOUT, &problem);
        /* The callouts can push a very long pattern past the size that PCRE2 compiles. */
        if (pattern->metered == nullptr)
            return match_quickly(pattern, text);
        (void) pcre2_jit_compile(pattern->metered, PCRE2_JIT_COMPLETE);
    }
    budget->steps_spent -= (int64) text.length * EXTRA_STEPS_PER_BYTE;
    engine.meter = (Meter){budget, 0};
    return pcre2_match(pattern->metered, (PCRE2_SPTR) text.data, text.length, 0, 0, engine.match,
                       engine.metered);
}

static pg_noinline bool
matches_on_engine(Pattern *pattern, JValue text, PatternBudget *budget)
{
    if (budget->limit != nullptr)
        return false;

    int status =
        text.length <= QUICK_TEXT_BYTES ? match_quickly(pattern, text) : PCRE2_ERROR_MATCHLIMIT;

    if (status < PCRE2_ERROR_NOMATCH)
        status = match_metered(pattern, text, budget);
    if (status < PCRE2_ERROR_NOMATCH)
        budget->limit = "pattern matching steps (" CppAsString2(MAX_PATTERN_STEPS) ")";
    return status >= 0;
}

bool
pattern_matches(Pattern *pattern, JValue text, PatternBudget *budget)
{
    CHECK_FOR_INTERRUPTS();
    if (pattern->simple != nullptr)
        return simple_pattern_matches(pattern->simple, text);
    return matches_on_engine(pattern, text, budget);
}
