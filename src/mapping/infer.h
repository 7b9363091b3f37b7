/* A first JSON Schema from what existing payloads have held. */
#pragma once

#include "mapping/inventory.h"

/* Every payload that the inventory has seen is valid under it. The inventory is not changed. */
extern Jsonb *infer_schema(const Inventory *inventory);
