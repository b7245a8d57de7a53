.PHONY: test-faults

## Plant each fault of test/faults/known.py in a copy of takt, and see its test fail (ONLY=word picks some)
test-faults:
	@$(packages) install build test
	@python3 test/faults/plant.py --jobs $(JOBS) $(ONLY)
