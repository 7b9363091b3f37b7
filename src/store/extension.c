/* The extension as this database has it. */
#include "compat.h"

#include "access/genam.h"
#include "access/htup_details.h"
#include "access/table.h"
#include "catalog/namespace.h"
#include "catalog/pg_extension.h"
#include "commands/extension.h"
#include "storage/lmgr.h"
#include "utils/builtins.h"
#include "utils/catcache.h"
#include "utils/fmgroids.h"
#include "utils/lsyscache.h"
#include "utils/rel.h"
#include "utils/syscache.h"

#include "store/extension.h"

static Oid
revision_table(void)
{
    return get_relname_relid("revision", get_namespace_oid("selfheal", true));
}

bool
extension_is_installed(void)
{
    return OidIsValid(revision_table());
}

/* NULL when the extension is absent. */
static char *
installed_version(Oid *owner)
{
    Relation catalog = table_open(ExtensionRelationId, AccessShareLock);
    char *version = nullptr;
    ScanKeyData key;
    bool is_null;

    ScanKeyInit(&key, Anum_pg_extension_extname, BTEqualStrategyNumber, F_NAMEEQ,
                CStringGetDatum("selfheal"));

    SysScanDesc scan = systable_beginscan(catalog, ExtensionNameIndexId, true, nullptr, 1, &key);
    HeapTuple tuple = systable_getnext(scan);

    if (HeapTupleIsValid(tuple)) {
        *owner = ((Form_pg_extension) GETSTRUCT(tuple))->extowner;
        version = TextDatumGetCString(
            heap_getattr(tuple, Anum_pg_extension_extversion, RelationGetDescr(catalog), &is_null));
    }
    systable_endscan(scan);
    table_close(catalog, AccessShareLock);
    return version;
}

Oid
extension_owner(void)
{
    Oid owner = InvalidOid;
    char *version = installed_version(&owner);

    if (version == nullptr)
        ereport(ERROR, errcode(ERRCODE_UNDEFINED_OBJECT),
                errmsg("extension \"selfheal\" is not installed in this database"),
                errhint("Run CREATE EXTENSION selfheal."), errhidevalues());
    if (!creating_extension && strcmp(version, SELFHEAL_VERSION) != 0)
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("the selfheal library is version %s, but this database has version %s",
                       SELFHEAL_VERSION, version),
                errhint("Run ALTER EXTENSION selfheal UPDATE. If the library is the older one, "
                        "install the newer package and restart the server."),
                errhidevalues());
    pfree(version);
    return owner;
}

bool
extension_is_current(void)
{
    Oid owner;
    const char *version = installed_version(&owner);

    return version != nullptr && strcmp(version, SELFHEAL_VERSION) == 0;
}

Oid
extension_lock(void)
{
    Oid locked = InvalidOid;

    /* It may be dropped, and even made again, while we wait. */
    for (Oid found; (found = get_extension_oid("selfheal", true)) != locked; locked = found)
        if (OidIsValid(found))
            LockDatabaseObject(ExtensionRelationId, found, 0, AccessShareLock);
    return locked;
}

bool
extension_is_subscribed(void)
{
    CatCList *subscriptions =
        SearchSysCacheList1(SUBSCRIPTIONRELMAP, ObjectIdGetDatum(revision_table()));
    bool is_subscribed = subscriptions->n_members > 0;

    ReleaseSysCacheList(subscriptions);
    return is_subscribed;
}

void
extension_require_unsubscribed(void)
{
    if (extension_is_subscribed())
        ereport(ERROR, errcode(ERRCODE_OBJECT_NOT_IN_PREREQUISITE_STATE),
                errmsg("selfheal cannot write here, as a subscription fills its tables"),
                errhint("Load on the publisher and use heal_preview() here, or leave the schema "
                        "selfheal out of the publication."),
                errhidevalues());
}
