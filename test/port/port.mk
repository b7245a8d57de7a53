.PHONY: conformance test-port

conformance_objects := $(call objects,$(addprefix test/port/,conformance_test.c kernels.c lanes.c \
	link.c rig.c) $(addprefix runtime/app/cli/validate/,delta_reference.c experts_cases.c \
	kernel_cases.c kernel_reference.c))
$(BUILD)/test/port/conformance_test $(BUILD)/test/port/faulty: $(conformance_objects)
$(BUILD)/test/cuda/conformance_test: $(conformance_objects) $(stand_in_objects)
$(BUILD)/test/port/conformance_test: libraries += $(board_libraries)
$(BUILD)/test/port/faulty: libraries += $(addprefix -Xlinker --wrap=takt_,board_measure_device \
	board_submit board_alarm board_poll board_announce driver_run)

## Check BOARD against all that board/board.h promises, on RANKS=3 ranks (ONLY=word picks some)
conformance:
	@$(packages) install build test
	@$(MAKE) $(parallel) $(BUILD)/test/port/conformance_test
	@$(if $(RANKS),TAKT_TEST_RANKS=$(RANKS)) $(BUILD)/test/port/conformance_test $(ONLY)

## Build the blank port, and check that the conformance suite passes it and fails its faulty forms
test-port:
	@$(packages) install build test
	@$(MAKE) $(parallel) BOARD=blank BUILD=build/blank all check-symbols build/blank/test/port/faulty
	@PYTHONPATH=test/e2e python3 test/port/faults_check.py
