/* What the compiler asks of the CUDA board beyond the port. Only that board defines these, so each
 * call stands behind TAKT_FOR_GPU. None needs a GPU. */
#ifndef TAKT_BOARD_GPU_H
#define TAKT_BOARD_GPU_H

#include "board/forms.h"
#include "takt_config.h"

/* The most tiles of the norm or of the optimizer in one launch. They wait for each other in the
 * lane's queue, which is refilled when it is half empty. */
#define TAKT_GPU_TILES (TAKT_LANE_DEPTH < 128 ? TAKT_LANE_DEPTH / 2 : 64)

/* A call of cuBLAS counts as one launch. Each operand counts once for reading and once for writing,
 * and so does what passes through the workspace. */
typedef struct takt_gpu_effort {
    uint64_t launches, bytes;
} takt_gpu_effort;

/* A product whose addend is not its result copies that first. */
takt_gpu_effort takt_gpu_effort_of(const takt_kernel *kernel, bool adds_in_place);

#endif
