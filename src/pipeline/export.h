/* The document that heal_export() writes, and heal_import() and heal_apply() read. */
#pragma once

#include "json/value.h"

/* Raises, with the place, for what is no export or has been edited into a wrong one. */
extern void export_require_sound(const Jsonb *export);

/* The item of a sound export's "versions" that is pinned, or else the newest. */
extern JValue export_chosen_version(JValue export);
