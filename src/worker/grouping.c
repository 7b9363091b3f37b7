/*
 * Sorts groups of unsolved records into drifts, so that one drift is one decision. Two groups
 * show the same drift when they share a telling symptom, however their optional fields differ.
 */
#include "compat.h"

#include "common/hashfn.h"
#include "miscadmin.h"
#include "utils/hsearch.h"

#include "stated_limits.h"
#include "store/attempt.h"
#include "store/drifts.h"
#include "store/registry.h"
#include "worker/dry_run.h"
#include "worker/grouping.h"

constexpr int MAX_SYMPTOMS_PER_DRIFT = 500;

/* An open drift, or groups that will make one. */
typedef struct Cluster {
    int64 drift_id; /* 0 until it is stored */
    const char *schema_ref;
    List *symptoms; /* as stored */
    List *groups;
    struct Cluster *merged_into;
} Cluster;

typedef struct Link {
    uint64 symptom;
    Cluster *cluster;
} Link;

static HTAB *
new_symptom_table(void)
{
    HASHCTL control = {
        .keysize = sizeof(uint64), .entrysize = sizeof(Link), .hcxt = CurrentMemoryContext};

    return hash_create("selfheal symptoms", 256, &control, HASH_ELEM | HASH_BLOBS | HASH_CONTEXT);
}

static Link *
find_link(HTAB *links, const char *schema_ref, const char *symptom, bool *found)
{
    uint64 key = hash_bytes_extended(
        (const unsigned char *) symptom, (int) strlen(symptom),
        hash_bytes((const unsigned char *) schema_ref, (int) strlen(schema_ref)));

    return hash_search(links, &key, HASH_ENTER, found);
}

/* What is missing tells little: an empty payload lacks every field that any drift has renamed. */
static List *
telling_symptoms(List *symptoms)
{
    List *telling = NIL;
    ListCell *cell;

    foreach (cell, symptoms)
        if (strncmp(lfirst(cell), "missing ", strlen("missing ")) != 0)
            telling = lappend(telling, lfirst(cell));
    return telling != NIL ? telling : symptoms;
}

static Cluster *
final_cluster(Cluster *cluster)
{
    while (cluster->merged_into != nullptr)
        cluster = cluster->merged_into;
    return cluster;
}

/* Drifts that are stored stay apart: someone may be reviewing them. */
static Cluster *
merge(Cluster *a, Cluster *b)
{
    if (a == b || (a->drift_id != 0 && b->drift_id != 0))
        return a;

    bool keep_b =
        b->drift_id != 0 || (a->drift_id == 0 && list_length(b->groups) > list_length(a->groups));
    Cluster *kept = keep_b ? b : a;
    Cluster *gone = keep_b ? a : b;

    kept->groups = list_concat(kept->groups, gone->groups);
    gone->groups = NIL;
    gone->merged_into = kept;
    return kept;
}

static Cluster *
link_cluster(HTAB *links, List **clusters, int64 drift_id, Unsolved *first)
{
    Cluster *cluster = palloc0(sizeof(Cluster));
    List *telling = telling_symptoms(first->symptoms);
    ListCell *cell;
    bool found;

    *cluster = (Cluster){.drift_id = drift_id,
                         .schema_ref = first->schema_ref,
                         .symptoms = drift_id != 0 ? first->symptoms : NIL};
    *clusters = lappend(*clusters, cluster);
    foreach (cell, telling) {
        Link *link = find_link(links, first->schema_ref, lfirst(cell), &found);

        if (found)
            cluster = merge(cluster, final_cluster(link->cluster));
        else
            link->cluster = cluster;
    }
    return cluster;
}

static int64 *
group_ids(const Cluster *cluster)
{
    int64 *ids = palloc(sizeof(int64) * list_length(cluster->groups));

    for (int i = 0; i < list_length(cluster->groups); i++)
        ids[i] = ((Unsolved *) list_nth(cluster->groups, i))->id;
    return ids;
}

/* Keeps the review's count true as more rows arrive for a proposal that stands. */
static void
count_for_proposal(void *arg)
{
    const Cluster *cluster = arg;
    Drift drift = drift_read(cluster->drift_id);
    const char *problem = nullptr;

    if (drift.proposal_id == 0)
        return;

    Contract *trial =
        contract_with_rules(registry_acquire(drift.schema_ref),
                            rules_from_json(jvalue_root(drift.proposed_rules), &problem));

    proposal_add_healed(
        drift.proposal_id,
        dry_run_held(trial, drift.id, group_ids(cluster), list_length(cluster->groups)).healed);
    registry_release();
}

static void
store_cluster(Cluster *cluster)
{
    HTAB *known = new_symptom_table();
    int64 *samples = palloc(sizeof(int64) * list_length(cluster->groups));
    int sample_count = 0;
    List *new_symptoms = NIL;
    ListCell *cell;
    ListCell *symptom;
    bool found;

    foreach (symptom, cluster->symptoms)
        find_link(known, "", lfirst(symptom), &found);
    foreach (cell, cluster->groups) {
        const Unsolved *group = lfirst(cell);
        int before = list_length(new_symptoms);

        foreach (symptom, group->symptoms) {
            if (hash_get_num_entries(known) >= MAX_SYMPTOMS_PER_DRIFT)
                break;
            find_link(known, "", lfirst(symptom), &found);
            if (!found)
                new_symptoms = lappend(new_symptoms, lfirst(symptom));
        }
        if (list_length(new_symptoms) > before)
            samples[sample_count++] = group->id;
    }
    hash_destroy(known);
    if (cluster->drift_id == 0)
        cluster->drift_id = drift_open(((Unsolved *) linitial(cluster->groups))->id);
    drift_take_groups(cluster->drift_id, group_ids(cluster), list_length(cluster->groups),
                      new_symptoms, samples, sample_count);
    /* A business check that raises is reported when the drift is next decided. */
    (void) attempt(count_for_proposal, cluster);
}

/* Past the limit, what is new joins the last drift: a feed of ever new keys makes a bounded queue.
 */
static void
limit_open_drifts(const List *clusters)
{
    List *open = NIL;
    ListCell *cell;

    foreach (cell, clusters) {
        Cluster *cluster = lfirst(cell);

        if (cluster->merged_into != nullptr)
            continue;
        for (int i = list_length(open) - 1;
             list_length(open) >= MAX_OPEN_DRIFTS && cluster->drift_id == 0 && i >= 0; i--) {
            Cluster *last = list_nth(open, i);

            if (strcmp(last->schema_ref, cluster->schema_ref) == 0) {
                last->groups = list_concat(last->groups, cluster->groups);
                cluster->groups = NIL;
                cluster->merged_into = last;
                break;
            }
        }
        if (cluster->merged_into == nullptr)
            open = lappend(open, cluster);
    }
}

int
sort_groups_into_drifts(const char *schema_id)
{
    List *groups = unexamined_groups(schema_id, GROUPS_PER_BATCH);
    List *drifts = groups != NIL ? open_drifts(schema_id) : NIL;
    HTAB *links = new_symptom_table();
    List *clusters = NIL;
    ListCell *cell;

    foreach (cell, drifts)
        link_cluster(links, &clusters, ((Unsolved *) lfirst(cell))->id, lfirst(cell));
    foreach (cell, groups) {
        Cluster *cluster = link_cluster(links, &clusters, 0, lfirst(cell));

        CHECK_FOR_INTERRUPTS();
        cluster->groups = lappend(cluster->groups, lfirst(cell));
    }
    limit_open_drifts(clusters);
    foreach (cell, clusters)
        if (((Cluster *) lfirst(cell))->groups != NIL)
            store_cluster(lfirst(cell));
    return list_length(groups);
}
