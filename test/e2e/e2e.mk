.PHONY: test-kills test-export test-peft test-families

## Kill a real run at random 100 times, and compare its digest with an unbroken one's
test-kills: all
	@$(test_environment) TAKT_TEST_KILLS=100 python3 test/e2e/failure_test.py killed_at_random

## Check that transformers loads an export and computes takt's loss; installs PyTorch unless PYTHON= has it
test-export: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/transformers_check.py

## Check that PEFT loads exported adapters, and transformers merged ones, with takt's loss; installs them likewise
test-peft: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/peft_check.py

## Train a small model of each family beside transformers and PEFT in float64 (ONLY=word picks some); installs them likewise
test-families: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/families_check.py $(ONLY)
