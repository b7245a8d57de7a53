.PHONY: test-page test-tensorboard report-picture

## Check pages in Chromium, one of STEPS=1000000 among them, and leave pictures in build/pages/
test-page: all
	@$(packages) install browser
	@$(test_environment) python3 test/e2e/page_check.py

## Have TensorBoard read the event files; installs it unless PYTHON= has it
test-tensorboard: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/tensorboard_check.py

## Draw docs/report.png from the nights in the folder NIGHTS=
report-picture: all
	@$(packages) install browser
	@$(test_environment) python3 test/e2e/page_picture.py $(call as_word,$(or $(NIGHTS),$(error give NIGHTS=DIR))) docs/report.png
