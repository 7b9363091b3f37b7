# Everything beyond building and installing. CONTRIBUTING.md describes these targets.

export PG_CONFIG
HARNESS = PYTHONPATH=test python3 -m harness
VENV = PYTHONPATH=test scripts/venv
# PGXS may have arrived only with the set-up, so a new make has to look for it.
AGAIN = $(MAKE) --silent --no-print-directory
BUILD = $(AGAIN) $(if $(filter -j%,$(MAKEFLAGS)),,-j$(shell nproc)) all

setup:
	@scripts/setup build

demo:
	@scripts/setup demo
	@$(BUILD)
	@scripts/demo $(ARGS)

test:
	@scripts/setup test
	@$(BUILD)
	@$(VENV) python -m harness test $(ARGS)

test-all:
	@scripts/test-all

bench:
	@scripts/setup bench
	@$(BUILD)
	@SELFHEAL_REQUIREMENTS=test/bench/requirements.txt $(VENV) python -m bench $(ARGS)

drill:
	@scripts/setup test
	@$(BUILD)
	@$(VENV) python -m drill $(ARGS)

test-model:
	@scripts/setup test
	@$(BUILD)
	@$(VENV) python -m model_cases $(if $(MODEL),--gguf '$(MODEL)') $(ARGS)

regress: all
	@$(HARNESS) regress $(REGRESS)

isolation: all
	@$(HARNESS) isolation $(ISOLATION)

pytest: all
	@$(VENV) pytest $(ARGS)

psql: all
	@$(HARNESS) psql $(ARGS)

.PHONY: setup demo test test-all test-model bench drill regress isolation pytest psql

C_FILES = $(shell find src test -name '*.[ch]')
LINTS = lint-format lint-warnings lint-tidy lint-python lint-shell lint-sql

lint:
	@scripts/setup lint
	@$(AGAIN) --keep-going $(LINTS)

lint-format:
	clang-format-22 --dry-run --Werror $(C_FILES)
	$(VENV) ruff format --quiet --diff

lint-warnings:
	@$(AGAIN) --keep-going STRICT=1 objects

objects: $(OBJS)

# The server's own flags are for gcc.
lint-tidy: build/include/xlocale.h
	printf '%s\n' $(SOURCES) | xargs -P$(shell nproc) -I{} clang-tidy-22 --quiet {} -- \
		$(C_STANDARD) -fno-caret-diagnostics -isystem $(includedir_server) $(CPPFLAGS)

lint-python:
	$(VENV) ruff check --quiet
	$(VENV) mypy --no-error-summary

lint-shell:
	shellcheck --external-sources $(shell grep -rlE '^.!.*\b(ba)?sh$$' .ci scripts test)

lint-sql: $(DATA_built)
	for script in $(DATA_built) $(DATA); do $(VENV) pgspot $$script || exit; done

format:
	clang-format-22 -i $(C_FILES)
	$(VENV) ruff check --quiet --fix-only
	$(VENV) ruff format --quiet

.PHONY: lint $(LINTS) objects format

dist:
	@mkdir -p build
	git archive --prefix=selfheal-$(EXTVERSION)/ --output=build/selfheal-$(EXTVERSION).zip HEAD

deb:
	@scripts/setup deb
	@$(BUILD)
	@scripts/build-deb $(EXTVERSION)

.PHONY: dist deb
