/* The settings of alerts and of the weekly digest. */
#include "compat.h"

#include <limits.h>

#include "pgtime.h"
#include "utils/builtins.h"
#include "utils/guc.h"

#include "gateway/slack.h"
#include "pipeline/call_site.h"
#include "worker/alert_settings.h"

static char *webhook_file;
static int digest_day = 1;
static int digest_hour = 9;
static char *digest_timezone;
static int digest_threshold = 3;

static const struct config_enum_entry days[] = {
    {"off", 0, false},       {"monday", 1, false},   {"tuesday", 2, false},
    {"wednesday", 3, false}, {"thursday", 4, false}, {"friday", 5, false},
    {"saturday", 6, false},  {"sunday", 7, false},   {nullptr, 0, false}};

static bool
check_zone(char **name, void **, GucSource)
{
    if (pg_tzset(*name) != nullptr)
        return true;
    GUC_check_errhint("Use a name from pg_timezone_names, such as Europe/Berlin.");
    return false;
}

void
alert_settings_init(void)
{
    DefineCustomStringVariable("selfheal.slack_webhook_file",
                               "The file that holds the URL of a Slack webhook.",
                               "Without one, alerts go out by NOTIFY only.", &webhook_file, "",
                               PGC_SUSET, GUC_SUPERUSER_ONLY, nullptr, nullptr, nullptr);
    DefineCustomEnumVariable("selfheal.digest_day", "The day of the weekly digest, or off.",
                             nullptr, &digest_day, digest_day, days, PGC_SUSET, 0, nullptr, nullptr,
                             nullptr);
    DefineCustomIntVariable("selfheal.digest_hour", "The hour of the weekly digest.", nullptr,
                            &digest_hour, digest_hour, 0, 23, PGC_SUSET, 0, nullptr, nullptr,
                            nullptr);
    DefineCustomStringVariable("selfheal.digest_timezone",
                               "The time zone of the digest's day and hour.", nullptr,
                               &digest_timezone, "UTC", PGC_SUSET, 0, check_zone, nullptr, nullptr);
    DefineCustomIntVariable(
        "selfheal.digest_threshold", "How many new mappings in a week flag a schema.", nullptr,
        &digest_threshold, digest_threshold, 1, INT_MAX, PGC_SUSET, 0, nullptr, nullptr, nullptr);
}

bool
webhook_is_set(void)
{
    return webhook_file[0] != '\0';
}

char *
webhook_url(const char **problem)
{
    if (webhook_is_set())
        return slack_read_url(webhook_file, problem);
    *problem = "selfheal.slack_webhook_file is not set";
    return nullptr;
}

SQL_FUNCTION(selfheal_alert_settings)
{
    return call_site_row(fcinfo, (SqlArg[]){arg_bool(webhook_is_set()),
                                            {INT4OID, Int32GetDatum(digest_day), false},
                                            {INT4OID, Int32GetDatum(digest_hour), false},
                                            arg_text(digest_timezone),
                                            {INT4OID, Int32GetDatum(digest_threshold), false}});
}

SQL_FUNCTION(selfheal_webhook_problem)
{
    const char *problem;

    if (!webhook_is_set() || webhook_url(&problem) != nullptr)
        PG_RETURN_NULL();
    PG_RETURN_TEXT_P(cstring_to_text(problem));
}
