# takt beside PyTorch. PYTHON= names one or several interpreters that have it; without that it is
# installed under build/. BENCH= passes flags on, as in BENCH=--help.

peer_environment := $(if $(PYTHON),,build/venv/peer/installed)
peer_pythons := $(or $(PYTHON),build/venv/peer/bin/python)
bench = python3 test/bench/$(1)_bench.py --takt $(BUILD)/takt $(BENCH)

.PHONY: bench bench-adapters bench-families bench-chats bench-scaling bench-prepare bench-memory bench-checkpoint bench-predict

## Compare training speed and memory with PyTorch's best mode; installs it unless PYTHON= has it
bench: all $(peer_environment)
	@$(call bench,train) --python $(peer_pythons)

## Compare the learnt tokens a second on short conversations with transformers' padded batches
bench-chats: all $(peer_environment)
	@$(call bench,chat) --python $(firstword $(peer_pythons))
## Compare adapters on SmolLM2-360M with PEFT's, and a quantised model with a plain one; downloads 720 MB
bench-adapters: all $(peer_environment)
	@$(call bench,adapters) --python $(firstword $(peer_pythons))

## Compare adapters on the shapes of Qwen3, Gemma 3, Granite with experts and Qwen3.5 with PEFT's
bench-families: all $(peer_environment)
	@$(call bench,families) --python $(firstword $(peer_pythons))

## Compare time and memory with the work, at ten times the layers, sequence and microbatches
bench-scaling: all
	@$(call bench,scaling)

## Prepare a file of conversations, and one ten times as long; needs GNU time
bench-prepare: all
	@$(call bench,prepare)

## Train 1.2 GB of state in 256 MiB, beside the same run in memory
bench-memory: all
	@$(call bench,memory)

## Compare a 1 GiB checkpoint with safetensors and with PyTorch's async_save
bench-checkpoint: all $(peer_environment)
	@$(call bench,checkpoint) --python $(firstword $(peer_pythons))

## Compare the step time that a plan predicts from `takt profile` with the measured one
bench-predict: all
	@$(call bench,predict)
