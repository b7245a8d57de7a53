# Each test/<room>/<name>_test.c is a CUnit program, built as $(BUILD)/test/<room>/<name>_test.

suite_sources := $(sort $(wildcard test/*/*_test.c))
suites := $(patsubst %.c,$(BUILD)/%,$(suite_sources))
support_sources := $(sort $(wildcard test/support/*.c))

$(BUILD)/libsupport.a: $(call objects,$(support_sources))
	@rm -f $@
	@$(AR) rcsD $@ $^

$(BUILD)/test/%: $(BUILD)/obj/test/%.o $(BUILD)/libsupport.a $(BUILD)/libtakt.a
	@mkdir -p $(@D)
	@echo "  LD  $@"
	@$(link) $(filter %.o,$^) $(filter %.a,$^) $(libraries) -lcunit -o $@

.PHONY: suites
## Build the CUnit suites without running them
suites: $(suites)
