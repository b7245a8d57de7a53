.PHONY: bench-swap
## Compare the disk rates of swap and streaming with fio's; SWAP_BENCH='--folder DIR' chooses the disk
bench-swap: $(BUILD)/test/bench/swap_bench
	@python3 -B test/bench/swap_bench.py $< $(SWAP_BENCH)

.PHONY: bench-stream
## Train adapters on an 8B model in 1 GiB, and in memory; STREAM_BENCH='--like llama3-70b' for 2 GiB
bench-stream: $(BUILD)/takt
	@python3 -B test/bench/stream_bench.py --takt $< $(STREAM_BENCH)
