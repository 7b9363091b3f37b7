# `make fuzz` runs the parser under libFuzzer, ASan and UBSan, without a server.

FUZZ_SECONDS ?= 30
FUZZ_SEED ?= 1
FUZZ_CC ?= clang-22
FUZZ_DIR = build/fuzz
FUZZ_SOURCES = $(wildcard src/json/parse*.c test/fuzz/*.c)

$(FUZZ_DIR)/parser: $(FUZZ_SOURCES) $(wildcard src/*.h src/json/*.h test/fuzz/*.h) \
		| build/include/xlocale.h
	@mkdir -p $(@D)
	$(FUZZ_CC) $(C_STANDARD) -O1 -g -Wall -Wextra -isystem $(includedir_server) $(CPPFLAGS) \
		-fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all -o $@ $(FUZZ_SOURCES) \
		-L$(pkglibdir) -L$(libdir) -lpgcommon -lpgport -lm

# Every run starts from the labelled cases alone, so that a seed repeats it.
fuzz:
	@scripts/setup fuzz
	@$(AGAIN) $(FUZZ_DIR)/parser
	@python3 test/fuzz/seed.py $(FUZZ_DIR)/corpus
	$(FUZZ_DIR)/parser -seed=$(FUZZ_SEED) -max_total_time=$(FUZZ_SECONDS) -max_len=1024 -timeout=20 \
		-dict=test/fuzz/tokens.dict -artifact_prefix=$(FUZZ_DIR)/ -verbosity=0 \
		-print_final_stats=1 $(FUZZ_DIR)/corpus

.PHONY: fuzz
