# This installs transformers unless PYTHON= has it.

.PHONY: test-templates

## Compare conversations' texts and masks with transformers', for published templates or the folder TEMPLATES=
test-templates: all $(peer_environment)
	@$(test_environment) TEMPLATES=$(call as_word,$(TEMPLATES)) $(firstword $(peer_pythons)) test/e2e/templates_check.py
