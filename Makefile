EXTENSION = selfheal
EXTVERSION := $(shell sed -n "s/^default_version = '\(.*\)'/\1/p" selfheal.control)

MODULE_big = selfheal
SOURCES = $(sort $(wildcard src/*.c src/*/*.c))
SCRIPT_PARTS = $(sort $(wildcard src/install/*.sql))
DATA_built = selfheal--$(EXTVERSION).sql
DATA = $(wildcard upgrades/selfheal--*--*.sql)
EXTRA_CLEAN = build

REGRESS = $(sort $(basename $(notdir $(wildcard sql/*.sql))))
REGRESS_OPTS = --encoding=UTF8 --load-extension=selfheal
ISOLATION = $(sort $(basename $(notdir $(wildcard specs/*.spec))))
ISOLATION_OPTS = $(REGRESS_OPTS)

PG_CPPFLAGS = -Isrc -DSELFHEAL_VERSION='"$(EXTVERSION)"' \
	-DPGDLLEXPORT='__attribute__((visibility("default")))'
SHLIB_LINK = -lpcre2-8 -lidn2 -lcurl -lm

# Bitcode for the server's JIT would need clang, and nothing here is small enough to inline.
override with_llvm = no

PG_CONFIG ?= pg_config

# Each server and set of flags has its own objects, so that switching never links stale ones.
FLAVOUR := $(firstword $(shell { $(PG_CONFIG); gcc --version; echo $(EXTVERSION) $(origin CC) \
	'$(subst ','\'',$(CC) $(CFLAGS) $(COPT) $(PG_CFLAGS) $(SANITIZE) $(STRICT))'; } 2>/dev/null | cksum))
OBJS = $(SOURCES:src/%.c=build/$(FLAVOUR)/%.o)

PGXS := $(wildcard $(shell $(PG_CONFIG) --pgxs 2>/dev/null))
ifeq ($(PGXS),)
all install:
	@echo "$(PG_CONFIG) is missing or has no PGXS. Run 'make setup', or set PG_CONFIG." >&2; exit 1
else
include $(PGXS)
endif
-include $(OBJS:.o=.d)

# PGXS names the compiler that built the server, which may be older or absent.
GCC_MAJOR = 16
CC := $(if $(shell command -v gcc-$(GCC_MAJOR)),gcc-$(GCC_MAJOR),gcc)

compiler:
	@test "$$($(CC) -dumpversion | cut -d. -f1)" -ge $(GCC_MAJOR) 2>/dev/null || { echo \
		"selfheal needs GCC $(GCC_MAJOR) or later, which $(CC) is not. Name one: make CC=..." >&2; exit 1; }

# conda's PostgreSQL wants a header that glibc has dropped.
override CPPFLAGS += -idirafter build/include

build/include/xlocale.h:
	@mkdir -p $(@D)
	@echo '#include <locale.h>' > $@

C_STANDARD = -std=gnu23
override CFLAGS += $(C_STANDARD) -Wno-declaration-after-statement -fvisibility=hidden -fno-plt

STRICT_FLAGS = -Wall -Wextra -Werror -isystem $(includedir_server)
ifdef STRICT
override CFLAGS += $(STRICT_FLAGS)
endif

ifdef SANITIZE
override CFLAGS += -g -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
export SELFHEAL_SANITIZER_RUNTIME := $(shell $(CC) -print-file-name=libasan.so)
endif

build/$(FLAVOUR)/%.o: src/%.c Makefile | compiler build/include/xlocale.h
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(CPPFLAGS) -MMD -MP -c -o $@ $<

# Rewritten only when the list of inputs changes, which file times alone would not show.
build/inputs: FORCE
	@mkdir -p $(@D)
	@echo $(OBJS) $(SCRIPT_PARTS) | cmp -s - $@ || echo $(OBJS) $(SCRIPT_PARTS) > $@

$(shlib): build/inputs

$(DATA_built): $(SCRIPT_PARTS) build/inputs
	cat $(SCRIPT_PARTS) > $@

.PHONY: FORCE compiler

include scripts/tasks.mk
include test/fuzz/fuzz.mk
