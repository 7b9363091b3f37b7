/* Whether a schema stays within the part of JSON Schema that a provider can enforce. */
#pragma once

#include "gateway/question.h"
#include "json/build.h"

/*
 * The form's schema as it may be sent in strict mode, which is without annotations such as
 * $schema and examples. Otherwise NULL, with the place and the limit in *problem. The limits are
 * those of selfheal.llm_model.schema_subset.
 */
extern JNode *subset_fit(const Form *form, JValue limits, const char **problem);

/* Whether the schema can be a tool's parameters: an object's, in one document. */
extern bool subset_is_plain_object(const Form *form);
