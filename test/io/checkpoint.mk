.PHONY: power-cuts
## Cut the power at every operation of a save, with 200 outcomes of each cut
power-cuts: $(BUILD)/test/io/power_cut_test
	TAKT_TEST_REBOOTS=200 $< a_power_cut
