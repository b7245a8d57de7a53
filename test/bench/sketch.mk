.PHONY: bench-sketch
## Time building, compiling and verifying schedules of up to 64 ranks and 512 microbatches
bench-sketch: $(BUILD)/test/bench/sketch_bench
	@$<
