/* The limits that the manual states. Past one, a payload is refused or held with its name. */
#pragma once

#define MAX_PAYLOAD_BYTES (64 * 1024 * 1024)
#define MAX_PAYLOAD_DEPTH 256
#define MAX_SCHEMA_BYTES (16 * 1024 * 1024)
#define MAX_ERRORS_REPORTED 1000
#define MAX_STRAY_KEYS_MATCHED 1000
#define MAX_SCHEMA_ID_BYTES 500
#define MAX_ROLLBACK_SAMPLE_BYTES (256 * 1024)
#define MAX_QUOTING_LAYERS 4
#define MAX_HEX_DIGITS 256
#define MAX_SCHEMA_DEPTH 1000
#define MAX_DYNAMIC_SCOPES 1000
#define MAX_PATTERN_STEPS 1000000
