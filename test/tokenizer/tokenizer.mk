# This downloads three tokenizers unless TOKENIZERS= names folders, and installs what test-gguf does.

.PHONY: test-tokenizers

## Compare ids and speed with the tokenizers package on MEGABYTES=10, and GGUF's ids with llama.cpp's
test-tokenizers: $(BUILD)/test/tokenizer/encode_tool $(peer_environment) $(llama_environment)
	@$(firstword $(peer_pythons)) test/tokenizer/peer_check.py $< $(TOKENIZERS) \
		--megabytes $(or $(MEGABYTES),10) --llama '$(or $(LLAMA_CPP),build/llama.cpp/bin)/llama-tokenize'
