.PHONY: bench-planner
## Judge the planner against published schedules and the lower bound (EVERY=7 takes a sample)
bench-planner: $(BUILD)/test/bench/schedule_tool
	@$<
	@PYTHONPATH=test/reference python3 -B test/bench/planner.py $< --every $(or $(EVERY),1)
