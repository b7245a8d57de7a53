# Builds for another C library or CPU, and their tests.

.PHONY: sysroot test-cross test-musl test-aarch64 test-this-toolchain

## With a cross compiler as CC: download the libraries that takt needs into build/sysroot/
sysroot:
	@$(probe_toolchain) fetch

## Run the suites on a static musl build, and compare its digests with this machine's build
test-musl:
	@$(packages) install build test musl
	@$(MAKE) $(parallel) all
	@$(MAKE) $(parallel) test-this-toolchain NATIVE=$(BUILD)/takt BUILD=build/musl LDFLAGS=-static CC=musl-gcc

aarch64_tools := CC=aarch64-linux-gnu-gcc AR=aarch64-linux-gnu-ar
aarch64 := BUILD=build/aarch64 LDFLAGS=-static $(aarch64_tools)

## The same on an aarch64 build, under qemu-user; slow
test-aarch64:
	@$(packages) install build test aarch64
	@$(MAKE) $(parallel) all
	@$(MAKE) $(parallel) sysroot $(aarch64)
	@$(MAKE) $(parallel) test-this-toolchain NATIVE=$(BUILD)/takt $(aarch64) \
		EMULATOR='qemu-aarch64 -cpu neoverse-n1' TAKT_CPU_FLAGS=asimd

## Both, but only the suites that depend most on the CPU and the C library
test-cross:
	@$(MAKE) --no-print-directory test-musl ONLY='$(portable_suites) runtime/resources runtime/seal e2e/launcher e2e/seal'
	@$(MAKE) --no-print-directory test-aarch64 ONLY='$(portable_suites) board/kernel'

portable_suites := board/link board/math io/checksum io/disk io/element io/export io/filesystem io/json \
	io/stream io/swap_test port/ runtime/daemon e2e/example
foreign_suites = $(filter-out $(suites_that_make),$(call chosen,$(script_suites) $(suites)))
foreign_programs = $(filter-out $(if $(filter x86_64,$(cpu)),,%_with_bf16),$(board_test_programs))
# An emulated program is run through a script of the same name in a folder beside it.
launched = $(if $(EMULATOR),$(patsubst $(BUILD)/%,$(BUILD)/emulated/%,$(1)),$(1))

$(BUILD)/emulated/%: $(BUILD)/% test/cross/cross.mk
	@mkdir -p $(@D)
	@printf '#!/bin/sh\nexec %s "%s" "$$@"\n' '$(EMULATOR)' '$(abspath $<)' >$@
	@chmod +x $@

test-this-toolchain:
	@$(MAKE) $(parallel) all $(call launched,$(BUILD)/takt $(foreign_programs) $(examples) \
		$(filter-out %.py,$(foreign_suites)))
	@$(test_environment) TAKT=$(call launched,$(BUILD)/takt) TAKT_NATIVE=$(NATIVE) TAKT_EMULATOR='$(EMULATOR)' \
		python3 test/tools/run_suites.py --jobs $(JOBS) --limit $(or $(LIMIT),$(if $(EMULATOR),7200,400)) \
		test/cross/digest_check.py $(call launched,$(foreign_suites))

ifneq ($(filter %-musl,$(sysroot)),)
$(BUILD)/libsupport.a: $(call objects,test/cross/fortify.c)
$(BUILD)/test/%: libraries += -Wl,--undefined=__printf_chk
endif

ifneq ($(filter -static,$(LDFLAGS)),)
$(BUILD)/obj/test/runtime/resources_test.o: warnings += -DLINKER_WRAPS -Wno-missing-prototypes
$(BUILD)/test/runtime/resources_test: libraries += \
	$(addprefix -Xlinker --wrap=,malloc calloc realloc memalign aligned_alloc posix_memalign free)
endif
