.PHONY: bench-swap
## Compare the swapper's disk rates with fio's; SWAP_BENCH='--folder DIR' chooses the disk
bench-swap: $(BUILD)/test/bench/swap_bench
	@python3 -B test/bench/swap_bench.py $< $(SWAP_BENCH)
