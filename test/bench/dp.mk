.PHONY: bench-dp
## Compare --dp 2 with two independent one-core runs side by side
bench-dp: all
	@$(call bench,dp)
