.PHONY: picture
## Draw docs/plan.svg anew
picture: $(BUILD)/takt
	$< plan --pp 4 --chunks 2 --microbatches 8 --costs 18.522,18.086,9.337,0.601 --activations 4 \
	  --format svg >$(BUILD)/plan.svg
	@mv $(BUILD)/plan.svg docs/plan.svg
