.PHONY: bench-kinds
## Compare int16, bf16 and fp32 with PyTorch's best in any dtype; BENCH='--case long' or adapters, and --isa avx2
bench-kinds: all $(peer_environment)
	@$(call bench,kinds) --python $(peer_pythons)
