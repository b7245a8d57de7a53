.PHONY: bench-compile
## Time the plan and group tables for 4,096 ranks, and the packer on up to a million buffers
bench-compile: $(BUILD)/test/bench/compile_bench
	@$<
