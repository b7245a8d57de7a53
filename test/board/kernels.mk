$(BUILD)/test/board/kernels_test: $(call objects,$(addprefix test/board/, \
	avx512_stand_in.c kernel_cases.c kernel_reference.c kernel_rig.c))

# Its 64-byte vectors never cross a call, so the note on their calling convention is noise.
$(BUILD)/obj/test/board/avx512_stand_in.o: warnings += -Wno-psabi
