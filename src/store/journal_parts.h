/* The inside of a journal, shared by the files that fill and write it. */
#pragma once

#include "store/journal.h"
#include "utils/hsearch.h"

/* Rules that the matcher found during this journal, stored as one mapping when it closes. */
typedef struct FoundRules {
    int64 mapping_id;
    List *rules;
} FoundRules;

/* Originals that will be stored together. */
typedef struct OpenBatch {
    int64 id; /* 0 while it is empty */
    List *originals;
    int64 *spared_by;
    int spared_count;
} OpenBatch;

/* What a journal has for one schema. */
typedef struct Section {
    char *schema_id;
    FoundRules moves;
    FoundRules set_asides;
    bool found_in_release;
    Profile *profile;
    bool profile_is_news; /* other backends should read the profile again */
    OpenBatch batches[2]; /* indexed by whether retention must spare them */
} Section;

typedef struct Group {
    uint64 key;
    int64 id;
    int32 row_count;
    int64 first_record;
    int64 last_record;
    Section *section;
    int64 *spared_by; /* the mappings that set a value aside with no approval */
    int spared_count;
    SqlArg *values;
} Group;

struct Journal {
    MemoryContext context;
    List *sections;
    Section *last_section;
    Oid record_sequence;

    MemoryContext group_context;
    HTAB *groups;
    List *groups_in_order;

    MemoryContext row_context;
    List *entries; /* rows of log_entry and of held_record, as SqlArg arrays */
    List *held;
    Size row_bytes;
};

extern Section *journal_section(Journal *journal, const Contract *contract);
extern int64 next_id(const char *sequence);

/* Gives each applied rule that has no mapping one. False if there was none to give. */
extern bool journal_adopt_rules(Journal *journal, const Record *record);
extern void journal_write_learned(const Section *section);

extern Group *journal_group(Journal *journal, const Record *record);
extern void journal_write_groups(Journal *journal);
