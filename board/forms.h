/* The forms that only the CUDA board's kernels have. It alone defines these, so each call stands
 * behind TAKT_FOR_GPU. */
#ifndef TAKT_BOARD_FORMS_H
#define TAKT_BOARD_FORMS_H

#include "takt_kernel.h"

/* Turns a plain kernel's operands into those of its `fused` form and its `halves`. Returns the
 * bytes that are read plus those that are written, or 0 if there is no such form. */
uint64_t takt_gpu_form_uses(const takt_kernel *kernel, takt_operand_use uses[TAKT_KERNEL_OPERANDS]);

/* A bit for each operand that may be among the kernel's `halves`. */
unsigned takt_gpu_may_halve(const takt_kernel *kernel);

#endif
