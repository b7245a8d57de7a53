# These install PyTorch unless PYTHON= has it, and llama.cpp unless LLAMA_CPP= names the folder of its
# programs. They download and quantise SmolLM2-135M-Instruct unless GGUF= names it as Q4_K_M.

.PHONY: test-gguf test-llama-cpp test-nights

llama_environment := $(if $(LLAMA_CPP),,build/llama.cpp/bin/llama-completion)
gguf_check = $(test_environment) LLAMA_CPP='$(or $(LLAMA_CPP),build/llama.cpp/bin)' GGUF='$(GGUF)' \
	$(firstword $(peer_pythons)) test/e2e/$(1)_check.py $(ONLY)

build/llama.cpp/bin/llama-completion:
	@command -v micromamba >/dev/null || { echo "Install micromamba, or give LLAMA_CPP=FOLDER" >&2; exit 1; }
	micromamba create --quiet --yes --prefix '$(CURDIR)/build/llama.cpp' --channel conda-forge 'llama.cpp=9222=cpu*'

## Train adapters on each GGUF type and on SmolLM2 as Q4_K_M, beside PEFT
test-gguf: all $(peer_environment) $(llama_environment)
	@$(call gguf_check,gguf)

## Teach SmolLM2 as Q4_K_M, and have llama.cpp recite it from the adapter and from the merged model
test-llama-cpp: all $(peer_environment) $(llama_environment)
	@$(call gguf_check,llama_cpp)

## Give that model four nights with takt tune, two of them bad, and question it through llama-server
test-nights: all $(peer_environment) $(llama_environment)
	@$(call gguf_check,night)
