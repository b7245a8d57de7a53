# Figures about the library, each with a limit: its size and stack, its coverage, and its races.

.PHONY: size size-of-this-build coverage test-races

# gcc writes each object's frames, calls and pointer types beside it. None of this changes the code.
# ccache would give back the object without them.
graph_flags := -g0 -fcallgraph-info=su -fdump-tree-optimized-lineno -fdump-ipa-cgraph
library_limit_bytes := 409600
stack_bytes = $$(($$(echo TAKT_STACK_BYTES | $(compile) -include takt_config.h -E -P -x c - | tail -n 1)))
require_gcc = $(CC) -v 2>&1 | grep -q '^gcc version' || { echo "make $@ reads gcc's reports; use CC=gcc" >&2; exit 1; }

## Print the library's code, static data and worst-case stack, and fail past their limits
size:
	@$(packages) install build test
	@$(require_gcc)
	@CCACHE_DISABLE=1 $(MAKE) $(parallel) size-of-this-build BUILD=$(BUILD)-size \
		CFLAGS=$(call as_word,$(CFLAGS) $(graph_flags))

size-of-this-build: $(BUILD)/libtakt.a
	@python3 test/evidence/size.py $(BUILD)/obj $(library_sources) --limit-bytes $(library_limit_bytes) \
		--stack-bytes $(stack_bytes) --entries 'takt_compile takt_init takt_tick takt_close'

covered_rooms := arena sched io runtime

## Run the suites, and fail below 90% of lines or 80% of branches in arena/, sched/, io/ or runtime/
coverage:
	@$(packages) install build test coverage
	@$(require_gcc)
	@find $(BUILD)-coverage -name '*.gcda' -delete 2>/dev/null || true
	@$(MAKE) $(parallel) test BUILD=$(BUILD)-coverage LIMIT=$(or $(LIMIT),1200) \
		SKIP='board/kernel $(suites_that_make) $(SKIP)'
	@gcovr -j $(JOBS) --root . $(covered_rooms:%=--filter %/) $(covered_rooms:%=$(BUILD)-coverage/obj/%) \
		--json-summary $(BUILD)-coverage/summary.json --txt $(BUILD)-coverage/missed.txt
	@echo "The lines that never ran are listed in $(BUILD)-coverage/missed.txt"
	@python3 test/evidence/coverage.py $(BUILD)-coverage/summary.json $(covered_rooms) --lines 90 --branches 80

ifneq ($(filter %-coverage,$(BUILD)),)
# The code is optimized as it ships, but only once the counters are in it.
$(addprefix $(BUILD)/obj/,$(addsuffix /%.o,$(covered_rooms))): required += --coverage -fprofile-update=atomic -fno-early-inlining \
	-fprofile-exclude-files=^/usr/
libraries += --coverage -Wl,--wrap=takt_seal
$(BUILD)/libtakt.a: $(call objects,test/evidence/count_before_seal.c)
endif

# The quicker of the suites in which threads meet. `make SANITIZE=thread test` runs them all.
threaded_suites := board/link io/disk io/swap runtime/daemon runtime/durability runtime/evaluation \
	e2e/example e2e/pitfalls

## Run the suites that start threads under ThreadSanitizer
test-races:
	@$(MAKE) $(parallel) test SANITIZE=thread ONLY='$(or $(ONLY),$(threaded_suites))'
