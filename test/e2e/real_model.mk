# These download SmolLM2-135M-Instruct, 270 MB, and install PyTorch unless PYTHON= has it.

.PHONY: test-guide test-smollm test-chats test-learning

## Run the commands of docs/fine-tuning.md: download, train, export and generate
test-guide: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/guide_check.py

## Train SmolLM2 for ten steps by the default recipe, beside PyTorch, again in --memory 512M, and on uneven layouts
test-smollm: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/smollm_check.py Training

## Compare SmolLM2's loss on conversations with transformers', in rows and batches of several sizes
test-chats: all $(peer_environment)
	@$(test_environment) $(firstword $(peer_pythons)) test/e2e/smollm_check.py Conversations

## Fine-tune SmolLM2 for 300 steps in fp32 and in int16, and compare the held-out losses; needs no PyTorch
test-learning: all
	@$(test_environment) python3 test/e2e/learning_check.py
