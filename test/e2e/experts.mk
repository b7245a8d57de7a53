# These install PyTorch unless PYTHON= has it.

.PHONY: test-experts test-granite

## Compare both ways of storing experts with transformers, and each kind of target with PEFT
test-experts: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/experts_check.py $(ONLY)

## Compare Granite 3.1 1B-A400M with transformers, and train an adapter in 1 GiB; downloads 2.7 GB unless MODEL= names it
test-granite: all $(peer_environment)
	@$(test_environment) MODEL='$(MODEL)' $(firstword $(peer_pythons)) test/e2e/granite_check.py
