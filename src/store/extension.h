/* The extension as this database has it. */
#pragma once

extern bool extension_is_installed(void);

/* Raises if the extension is absent, or if another version of the library made its tables. */
extern Oid extension_owner(void);

/* Whether it is installed, in the version of this library. */
extern bool extension_is_current(void);

/* Makes DROP EXTENSION wait for this transaction. Returns the extension's oid, if there is one. */
extern Oid extension_lock(void);

/* Whether a subscription fills its tables, which only the publisher may then write. */
extern bool extension_is_subscribed(void);
extern void extension_require_unsubscribed(void);
