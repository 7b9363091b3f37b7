/* The limits that the manual states. Past one, a payload is refused or held with its name. */
#pragma once

constexpr int MAX_PAYLOAD_BYTES = 64 * 1024 * 1024;
constexpr int MAX_SCHEMA_BYTES = 16 * 1024 * 1024;
constexpr int MAX_ERRORS_REPORTED = 1000;
constexpr int MAX_ERROR_BYTES_REPORTED = 16 * 1024 * 1024;
constexpr int MAX_NAMED_STRAYS = 1000;
constexpr int MAX_NAMED_KEY_BYTES = 200;
constexpr int MAX_NAMED_SET_ASIDES = 100;
constexpr int MAX_SYMPTOMS = 200;
constexpr int MAX_RULES_CHAINED = 8;
constexpr int MAX_CONVERTED_DIGITS = 1000;
constexpr int MAX_SCHEMA_ID_BYTES = 500;
constexpr int MAX_ROLLBACK_SAMPLE_BYTES = 256 * 1024;
constexpr int MAX_DIGITS_FROM_EXPONENTS = 256 * 1024 * 1024;
constexpr int MAX_SCHEMA_DEPTH = 1000;
constexpr int MAX_DYNAMIC_SCOPES = 1000;
constexpr int MAX_OPEN_DRIFTS = 50;
constexpr int MAX_INFERRED_DEPTH = 32;
constexpr int MAX_INFERRED_FIELDS = 1000;
constexpr int MAX_INFERRED_PATHS = 50000;
constexpr int MAX_MODEL_REQUEST_BYTES = 4 * 1024 * 1024;
constexpr int MAX_MODEL_REPLY_BYTES = 1024 * 1024;
constexpr int MAX_ERASED_VALUE_BYTES = 1000;

/* Macros, because messages quote them. */
#define MAX_PAYLOAD_DEPTH 256
#define MAX_STRAY_KEYS_MATCHED 1000
#define STRAY_KEYS_LIMIT "stray keys (" CppAsString2(MAX_STRAY_KEYS_MATCHED) ")"
#define MAX_PATHS_MATCHED 20000
#define MAX_RULES_FOUND 10000
#define MAX_NAMES_PER_FIELD 100
#define MAX_QUOTING_LAYERS 4
#define MAX_HEX_DIGITS 256
#define MAX_PATTERN_STEPS 1000000
