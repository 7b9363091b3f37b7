/* The settings of alerts and of the weekly digest. */
#pragma once

extern void alert_settings_init(void);

extern bool webhook_is_set(void);

/* The URL, which is a secret; or NULL, with a phrase in *problem. The file is read every time. */
extern char *webhook_url(const char **problem);
