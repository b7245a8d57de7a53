# The kernel files built for the CPU, and the objects of the program that checks them.

# Link these, with test/cuda/blas.c and the other stand-ins, in place of nvcc's objects.
shim_objects := $(BUILD)/obj/test/cuda/shim.o \
	$(patsubst %.cu,$(BUILD)/obj/%.shim.o,$(sort $(wildcard board/cuda/kernels/*.cu)))

# No sanitizer, since none follows the fibers' stacks; no libstdc++, so that the C compiler links.
compile_shim = $(CXX) -std=c++17 -O2 $(includes) -Wall -Wextra -Wshadow $(if $(WERROR),-Werror) \
	-fno-exceptions -fno-rtti -fno-strict-aliasing -fno-math-errno -ffp-contract=off \
	-fcf-protection=none -ftls-model=initial-exec -MMD -MP

$(BUILD)/obj/%.shim.o: %.cu test/cuda/kernels.mk
	@mkdir -p $(@D)
	@echo "  CXX $<"
	@$(compile_shim) -include test/cuda/shim_device.hh -x c++ -c $< -o $@

$(BUILD)/obj/test/cuda/%.o: test/cuda/%.cc test/cuda/kernels.mk
	@mkdir -p $(@D)
	@echo "  CXX $<"
	@$(compile_shim) -c $< -o $@

check_kernels_objects := $(call objects,$(sort $(wildcard test/cuda/check_*.c \
	board/host/kernels/*.c board/host/bf16/*.c board/host/int16/*.c)) \
	$(kernel_case_sources))

$(BUILD)/test/cuda/shim_test: $(addprefix $(BUILD)/obj/test/cuda/,shim.o shim_samples.shim.o)
