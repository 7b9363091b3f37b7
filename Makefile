EXTENSION = selfheal
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" selfheal.control)

MODULE_big = selfheal
SOURCES = $(sort $(wildcard src/*.c src/*/*.c))
OBJS = $(SOURCES:.c=.o)
DATA_built = selfheal--$(EXTVERSION).sql
EXTRA_CLEAN = $(OBJS:.o=.d)

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --encoding=UTF8 --load-extension=selfheal

PG_CPPFLAGS = -Isrc -DSELFHEAL_VERSION='"$(EXTVERSION)"' \
	-DPGDLLEXPORT='__attribute__((visibility("default")))'
PG_CFLAGS = -std=gnu11 -Wno-declaration-after-statement -fvisibility=hidden -MMD -MP
SHLIB_LINK = -lpcre2-8 -lcurl -ljansson -lm

# Bitcode for the server's JIT would need clang, and nothing here is small enough to inline.
override with_llvm = no

PG_CONFIG ?= pg_config
PGXS := $(shell $(PG_CONFIG) --pgxs)
include $(PGXS)
-include $(OBJS:.o=.d)

selfheal--$(EXTVERSION).sql: $(sort $(wildcard src/install/*.sql))
	cat $^ > $@
