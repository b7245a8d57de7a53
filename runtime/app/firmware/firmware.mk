# The firmware of CONFIG=. docs/firmware.md explains it.

firmware_parts := $(patsubst runtime/app/firmware/%.c,$(BUILD)/firmware/%.o,$(sort $(wildcard runtime/app/firmware/*.c)))
firmware_objects := $(filter-out %/measure.o,$(firmware_parts)) $(call objects,$(run_sources))
# NCCL, cuBLAS, MPI and the sanitizers come as shared libraries.
FIRMWARE_LDFLAGS ?= $(if $(board_libraries)$(mpi)$(SANITIZE),,-static) -Wl,--gc-sections

.PHONY: firmware
## Build the firmware of CONFIG=my_board.h, or of runtime/app/firmware/template.h
firmware:
ifeq ($(value CONFIG),)
	@$(MAKE) $(parallel) CONFIG=runtime/app/firmware/template.h firmware
else ifeq ($(filter firmware,$(configured)),)
	@echo 'The firmware needs a model (TAKT_LAYERS) or a night (TAKT_OUT_DIR), and TAKT_DATA; add them to' $(config_file) >&2; exit 1
else
all firmware: $(BUILD)/takt-firmware
endif

ifneq ($(value CONFIG),)
ifeq ($(filter firmware,$(configured)),)
all:
	@echo 'Built the library in $(BUILD). A firmware needs a model (TAKT_LAYERS) and TAKT_DATA too.'
endif
endif

# The installed headers say what the library was built with.
$(BUILD)/include/takt_config.h: $(library_header)

# The header's own path may be one that make cannot spell, so its macros stand in for it.
$(firmware_parts): $(BUILD)/firmware/%.o: runtime/app/firmware/%.c $(wildcard runtime/app/firmware/*.h runtime/app/run/*.h) \
		$(public_headers) $(BUILD)/config/macros $(BUILD)/flags
	@mkdir -p $(@D)
	@echo "  CC  $<"
	@$(header_compile) -include $(config_file) $(addprefix -include ,$(filter %/arena.h,$^)) -c $< -o $@

$(BUILD)/firmware/measure: $(addprefix $(BUILD)/firmware/,measure.o run.o period.o log.o) $(call objects,$(run_sources)) \
		$(BUILD)/libtakt.a
	@$(link) $^ $(FIRMWARE_LDFLAGS) $(libraries) $(board_libraries) -o $@

# Status 3 is a refusal. Any other failure means that the target's programs do not run here.
runs_here = $(filter $(cpu),$(shell uname -m))
$(BUILD)/config/arena.h: $(BUILD)/firmware/measure
	@echo "  PLAN" $(config_file)
	@$(if $(runs_here),$<,false) >$@ 2>$@.log; status=$$?; \
	if [ $$status = 0 ] || [ $$status = 3 ]; then cat $@.log >&2; exit $$status; fi; \
	: >$@; echo "  The target's programs do not run here, so the plan is first checked at boot."

$(BUILD)/firmware/arena.o: $(BUILD)/config/arena.h

# Not every linker reads arena.ld, so it is kept for the arenas that need it.
link_firmware = $(link) $^ $(FIRMWARE_LDFLAGS) $(libraries) $(board_libraries) -o $@
$(BUILD)/takt-firmware: $(firmware_objects) $(BUILD)/libtakt.a
	@echo "  LD  $@"
	@if $(link_firmware) 2>$(BUILD)/firmware/link.log; then cat $(BUILD)/firmware/link.log >&2; \
	else $(link_firmware) -Wl,-T,runtime/app/firmware/arena.ld; fi
