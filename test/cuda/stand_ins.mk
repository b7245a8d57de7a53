# The CUDA board's tests on stand-ins, and its check on real GPUs. Only BOARD=cuda builds any of it.

.PHONY: test-cuda test-cuda-long lint-cuda carry validate

if_nvcc = @if command -v $(or $(NVCC),nvcc) >/dev/null; then $(MAKE) --no-print-directory BOARD=cuda $(1); \
	elif [ -n "$$CI" ]; then echo "$@ needs nvcc, and skips nothing where CI is set; install it, or set NVCC" >&2; \
	exit 1; else echo "skipped: $@ needs nvcc"; fi

## Build for GPUs, and train through stand-ins for CUDA and NCCL; skipped without nvcc, unless CI is set
test-cuda:
	+$(call if_nvcc,test)

## The same with more seeds, steps and models, for some minutes
test-cuda-long:
	+$(call if_nvcc,test TAKT_TEST_LONG=1 ONLY=training LIMIT=7200)

## Run clang-tidy on the CUDA board and its tests, and check its library's symbols
lint-cuda:
	+$(call if_nvcc,$(parallel) --keep-going tidy check-symbols)

## Put in build/carry/ the programs, headers and libraries for a GPU box without a network
carry:
	@$(packages) install build test
	@$(MAKE) $(parallel) BOARD=cuda carried

## With BOARD=cuda: check the board on this machine's GPUs (ONLY=names picks some checks)
validate:
ifeq ($(BOARD),cuda)
	@$(MAKE) $(parallel) all $(BUILD)/check_kernels
	@python3 test/cuda/validate.py $(ONLY) --programs $(BUILD) --python '$(or $(firstword $(PYTHON)),python3)' \
		--sanitizer '$(CUDA_HOME)/bin/compute-sanitizer'

stand_in_objects = $(shim_objects) $(call objects,$(addprefix test/cuda/,blas.c machine.c \
	nccl_calls.c nccl_comms.c nccl_moves.c runtime_memory.c runtime_streams.c))

# The real board, with room for sums so small that tiny models need several pieces.
cramped_objects := $(addprefix $(BUILD)/obj/board/cuda/,traits.cramped.o transfer.cramped.o)
$(BUILD)/obj/%.cramped.o: %.c $(BUILD)/flags
	@mkdir -p $(@D)
	@$(compile) -DTAKT_CUDA_SUM_BYTES=4096 -MMD -MP -c $< -o $@

# Objects come before the library, so nvcc's stay out, and NVIDIA's libraries are not named at all.
$(addprefix $(BUILD)/test/cuda/,blas_test rules_test): $(stand_in_objects)
$(addprefix $(BUILD)/test/cuda/,costs_test failure_test launches_test training_test): $(stand_in_objects) \
	$(cramped_objects) $(call objects,test/cuda/rig.c)

$(BUILD)/takt_on_stand_ins: $(call objects,$(cli_sources) test/cuda/one_gpu.c) \
		$(stand_in_objects) $(BUILD)/libtakt.a
	@echo "  LD  $@"
	@$(link) $^ $(libraries) -o $@

$(BUILD)/test/cuda/stack_test: private libraries += $(board_libraries)

# These take their libraries from the archives beside them, since the box may have none.
CARRY ?= build/carry
link_carried = $(link) -Wl,--strip-debug -L$(CARRY)/lib $(1) $(BUILD)/libtakt.a $(libraries) $(board_libraries)
.PHONY: carried
carried: $(call objects,$(cli_sources)) $(check_kernels_objects) $(BUILD)/libtakt.a
	@CC=$(call as_word,$(CC) $(borrowed_headers) $(sysroot:%=-B%/lib)) sh test/cuda/carry.sh $(CARRY)
	@$(call link_carried,$(call objects,$(cli_sources))) -o $(CARRY)/takt
	@$(call link_carried,$(check_kernels_objects)) -o $(CARRY)/check_kernels
	@echo "$(CARRY) holds $$(du -sk $(CARRY) | cut -f 1) KiB. Take it along with the checkout, and run: python3 test/cuda/validate.py"

$(BUILD)/check_kernels: $(check_kernels_objects) $(BUILD)/libtakt.a
	@echo "  LD  $@"
	@$(link) $^ $(libraries) $(board_libraries) -o $@

$(BUILD)/check_kernels_on_stand_ins: $(check_kernels_objects) $(call objects,test/cuda/one_gpu.c) \
		$(stand_in_objects) $(BUILD)/libtakt.a
	@echo "  LD  $@"
	@$(link) $^ $(libraries) -o $@

# Checkpoints must move between the boards.
.PHONY: host-takt
host-takt:
	@$(MAKE) --no-print-directory BOARD=host SANITIZE= BUILD=build/host all

board_test_programs := host-takt $(addprefix $(BUILD)/,takt_on_stand_ins check_kernels check_kernels_on_stand_ins)
else
	+$(call if_nvcc,validate)
endif
