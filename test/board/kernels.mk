kernel_case_sources := test/board/kernel_case_hooks.c \
	$(addprefix runtime/app/cli/validate/,delta_reference.c experts_cases.c \
	kernel_cases.c kernel_reference.c stored_cases.c)

$(BUILD)/test/board/kernels_test $(BUILD)/test/board/kernel_edges_test \
	$(BUILD)/test/board/int16_test: $(call objects, \
	$(addprefix test/board/,avx512_stand_in.c portable_baseline.c kernel_rig.c) $(kernel_case_sources))

# Its 64-byte vectors never leave the file, so the note on their calling convention is noise.
$(BUILD)/obj/test/board/avx512_stand_in.o: warnings += -Wno-psabi

# These checks would keep the unrolled tiles out of registers and take a minute to compile. Every
# access to an operand or to the workspace is still checked.
$(call objects,$(addprefix board/host/kernels/,avx2.c avx512.c neon.c) $(addprefix board/host/int16/,avx2.c avx512.c neon.c)): \
	sanitize_address += -g1 -fno-sanitize-address-use-after-scope \
		-fno-sanitize=pointer-overflow,object-size,null
