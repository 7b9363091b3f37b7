/* The preloaded process that starts a worker for each database that has work. */
#pragma once

#include "datatype/timestamp.h"

/* DatabaseState.worker_pid between asking for a worker and its first sign of life. */
constexpr int WORKER_STARTING = -1;

constexpr int WORKER_RETRY_MS = 1000;

/* Waits for that time or the process's latch, and attends to interrupts and reloads. */
extern void sleep_until(TimestampTz time);

extern void launcher_init(void);
