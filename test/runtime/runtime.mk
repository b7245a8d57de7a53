# Defining board.h's functions first keeps the host's board out of the program.
$(addprefix $(BUILD)/test/runtime/,simulation_test streaming_test): $(call objects,test/runtime/stand_in_board.c)

.PHONY: simulate
## Train 10,000 seeded layouts and schedules on a board that delays its lanes at random
simulate: $(BUILD)/test/runtime/simulation_test
	TAKT_TEST_SEEDS=10000 $<

.PHONY: disk-faults
## Cut the power, fail each call and stall each call under whole runs, over 40 seeds
disk-faults: $(BUILD)/test/runtime/durability_test
	TAKT_TEST_SEEDS=40 TAKT_TEST_STALL_STRIDE=1 $<

.PHONY: night-faults
## Cut the power, kill and fill the disk at every operation of a night, and finish it each time
night-faults: $(BUILD)/test/runtime/tune_test
	TAKT_TEST_NIGHT_STRIDE=1 $<
