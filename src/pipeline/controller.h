/* The one way of a payload: parse, heal, and then count, log or hold. */
#pragma once

#include "store/journal.h"

/* Writes nothing. Text that needed a syntax fix is VERDICT_REPAIRED, never VERDICT_CLEAN. */
extern void controller_judge(Contract *contract, Arrival arrival, Ruling *ruling);
