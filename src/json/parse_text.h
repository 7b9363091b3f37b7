/* Finds the one document in a text, among fences, comments, prose and a JSONP call. */
#pragma once

#include "json/parse_state.h"

extern void read_text(Parser *parser, Reading *reading);
