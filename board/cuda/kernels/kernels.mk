# The kernel files, which alone go through nvcc: code for sm_80 and sm_90, and PTX for later chips.

NVCC ?= nvcc
cuda_kernel_sources := $(sort $(wildcard board/cuda/kernels/*.cu))
cuda_kernel_objects := $(patsubst %.cu,$(BUILD)/obj/%.cu.o,$(cuda_kernel_sources))

# A compiler free to fuse multiplies and adds could do so differently on aligned and unaligned
# paths. A register spill or an array in local memory fails the build. The last two flags keep
# libstdc++ out of the link.
nvcc_flags := -std=c++17 -O2 -lineinfo -fmad=false -gencode arch=compute_80,code=sm_80 \
	-gencode 'arch=compute_90,code=[sm_90,compute_90]' \
	-Xptxas -warn-spills,-warn-lmem-usage,-Werror $(if $(WERROR),-Werror all-warnings) \
	-Xcompiler -fno-exceptions,-fno-threadsafe-statics

$(BUILD)/obj/%.cu.o: %.cu board/cuda/kernels/kernels.mk
	@mkdir -p $(@D)
	@echo "  NVCC $<"
	@$(NVCC) $(nvcc_flags) $(NVCCFLAGS) -I. -Iarena -Iboard -MMD -MP -MF $(@:.o=.d) -c $< -o $@
