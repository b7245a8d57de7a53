/* On a GPU in bf16, buffers are kept as bf16 wherever all their kernels can take that. Models
 * describe them as fp32 all the same, so a model of the user's gains as much as takt's own. */
#ifndef TAKT_RUNTIME_MODEL_HALVING_H
#define TAKT_RUNTIME_MODEL_HALVING_H

#include "runtime/model/description.h"
#include "takt_features.h"

enum {
    HALVED_STEP = 8 /* rows and operands start at multiples of so many values, as cuBLAS likes */
};

/* Inline, so that other boards link none of this. */
static inline bool takt_config_halves(const takt_config *config)
{
    return TAKT_FOR_GPU && config->dtype == TAKT_DTYPE_BF16;
}

/* At least what the model declared. */
static inline uint64_t takt_tensor_full_bytes(const takt_graph_tensor *tensor)
{
    return tensor->bytes << (TAKT_FOR_GPU && tensor->is_halved);
}

/* Chooses the buffers of rank 0's description, and rewrites it for them. */
void takt_halve_buffers(takt_description *description, const takt_config *config);

/* Makes one operand of a kernel follow that choice. */
void takt_halve_touch(const takt_graph *graph, takt_touch *touch, takt_kernel *kernel,
                      unsigned operand);

#endif
