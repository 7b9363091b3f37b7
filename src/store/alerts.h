/* Alerts and their outbox in the tables. What they say, and when, is in the install script. */
#pragma once

#include "datatype/timestamp.h"

/* Raises every alert and digest that is due, and returns when to look again. */
extern TimestampTz alerts_raise_due(void);

/* Raises the digest of the last seven days, and returns its id. */
extern int64 alerts_raise_digest(void);

typedef struct Alert {
    int64 id;
    char *title;
    char *details;
    char *next_sql;
    int parts_sent;
} Alert;

extern Alert alert_read(int64 alert_id);

/* The alert to send now, with the attempt counted; or 0, and when one is due. */
extern int64 outbox_claim(TimestampTz *due);

/* One message went out, or it had this problem. A final outcome takes the alert out of the outbox.
 */
extern void outbox_record(int64 alert_id, const char *problem, bool is_final);

/* Nothing is sent for this long. Backing off also keeps the longer wait that the claim set. */
extern void outbox_pause(int64 milliseconds, bool backs_off);
