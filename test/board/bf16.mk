# Defining offer.c's functions first keeps the real CPU's out of these programs.
bf16_emulation := $(call objects,test/board/bf16_emulation.c)
$(bf16_emulation): warnings += -Wno-psabi

$(BUILD)/test/board/bf16_test $(BUILD)/test/board/stored_test: $(bf16_emulation) $(call objects, \
	$(addprefix test/board/,avx512_stand_in.c portable_baseline.c kernel_rig.c kernel_case_hooks.c) \
	$(addprefix runtime/app/cli/validate/,delta_reference.c experts_cases.c \
	kernel_cases.c kernel_reference.c stored_cases.c))

$(BUILD)/takt_with_bf16: $(bf16_emulation) \
		$(call objects,$(filter-out %/peak_loops.c,$(cli_sources))) $(BUILD)/libtakt.a
	@echo "  LD  $@"
	@$(link) $^ $(libraries) -o $@

board_test_programs += $(if $(filter host,$(BOARD)),$(BUILD)/takt_with_bf16)

.PHONY: test-bf16

## Train both fixtures to their end on emulated AMX and AVX-512 BF16, and compare with PyTorch
test-bf16: all $(BUILD)/takt_with_bf16
	@$(test_environment) TAKT_TEST_EMULATED_STEPS=40 python3 test/e2e/bf16_test.py oracle

# As for the other kernels, in kernels.mk.
$(bf16_emulation) $(call objects,board/host/bf16/native.c): \
	sanitize_address += -g1 -fno-sanitize-address-use-after-scope \
		-fno-sanitize=pointer-overflow,object-size,null
