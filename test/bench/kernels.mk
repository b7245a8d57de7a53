.PHONY: bench-kernels
## Time each kernel beside this core's peak (ARGS="benchmark|smollm2|long THREADS ISA ROUNDS")
bench-kernels: $(BUILD)/test/bench/kernels
	@$< $(ARGS)
