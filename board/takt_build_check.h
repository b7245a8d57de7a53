/* What a program's own header says of the library, for takt_init to check. Public, and included by
 * takt_config.h before it fills in any default: a macro that the program leaves alone is not
 * compared. */
#ifndef TAKT_BUILD_CHECK_H
#define TAKT_BUILD_CHECK_H

#include <stdbool.h>
#include <stdint.h>

typedef struct takt_build_macro {
    const char *name; /* null ends the list */
    uint64_t value;
} takt_build_macro;

/* clang-format off */
#define TAKT_BUILD_MACRO(macro) {#macro, (macro)},

static inline const takt_build_macro *takt_build_macros(void)
{
    static const takt_build_macro macros[] = {
#ifdef TAKT_WITH_CUDA
        TAKT_BUILD_MACRO(TAKT_WITH_CUDA)
#endif
#ifdef TAKT_WITH_PLANNER
        TAKT_BUILD_MACRO(TAKT_WITH_PLANNER)
#endif
#ifdef TAKT_WITH_REPORTS
        TAKT_BUILD_MACRO(TAKT_WITH_REPORTS)
#endif
#ifdef TAKT_WITH_SWAP
        TAKT_BUILD_MACRO(TAKT_WITH_SWAP)
#endif
#ifdef TAKT_WITH_CHECKPOINTS
        TAKT_BUILD_MACRO(TAKT_WITH_CHECKPOINTS)
#endif
#ifdef TAKT_WITH_MODEL_FOLDERS
        TAKT_BUILD_MACRO(TAKT_WITH_MODEL_FOLDERS)
#endif
#ifdef TAKT_WITH_GGUF
        TAKT_BUILD_MACRO(TAKT_WITH_GGUF)
#endif
#ifdef TAKT_WITH_EXAMPLES
        TAKT_BUILD_MACRO(TAKT_WITH_EXAMPLES)
#endif
#ifdef TAKT_WITH_EXPERTS
        TAKT_BUILD_MACRO(TAKT_WITH_EXPERTS)
#endif
#ifdef TAKT_WITH_LINEAR_ATTENTION
        TAKT_BUILD_MACRO(TAKT_WITH_LINEAR_ATTENTION)
#endif
#ifdef TAKT_WITH_EVALUATION
        TAKT_BUILD_MACRO(TAKT_WITH_EVALUATION)
#endif
#ifdef TAKT_WITH_SEAL
        TAKT_BUILD_MACRO(TAKT_WITH_SEAL)
#endif
#ifdef TAKT_WITH_IO_URING
        TAKT_BUILD_MACRO(TAKT_WITH_IO_URING)
#endif
#ifdef TAKT_WITH_LIBAIO
        TAKT_BUILD_MACRO(TAKT_WITH_LIBAIO)
#endif
#ifdef TAKT_WITH_AVX2
        TAKT_BUILD_MACRO(TAKT_WITH_AVX2)
#endif
#ifdef TAKT_WITH_AVX512
        TAKT_BUILD_MACRO(TAKT_WITH_AVX512)
#endif
#ifdef TAKT_WITH_BF16
        TAKT_BUILD_MACRO(TAKT_WITH_BF16)
#endif
#ifdef TAKT_WITH_INT16
        TAKT_BUILD_MACRO(TAKT_WITH_INT16)
#endif
#ifdef TAKT_LANE_DEPTH
        TAKT_BUILD_MACRO(TAKT_LANE_DEPTH)
#endif
#ifdef TAKT_STACK_BYTES
        TAKT_BUILD_MACRO(TAKT_STACK_BYTES)
#endif
#ifdef TAKT_LINK_SLOTS
        TAKT_BUILD_MACRO(TAKT_LINK_SLOTS)
#endif
#ifdef TAKT_LINK_SLOT_BYTES
        TAKT_BUILD_MACRO(TAKT_LINK_SLOT_BYTES)
#endif
#ifdef TAKT_CUDA_SUM_BYTES
        TAKT_BUILD_MACRO(TAKT_CUDA_SUM_BYTES)
#endif
#ifdef TAKT_MAX_RANKS
        TAKT_BUILD_MACRO(TAKT_MAX_RANKS)
#endif
#ifdef TAKT_MAX_THREADS
        TAKT_BUILD_MACRO(TAKT_MAX_THREADS)
#endif
#ifdef TAKT_MAX_LAYERS
        TAKT_BUILD_MACRO(TAKT_MAX_LAYERS)
#endif
#ifdef TAKT_MAX_MICROBATCHES
        TAKT_BUILD_MACRO(TAKT_MAX_MICROBATCHES)
#endif
#ifdef TAKT_MAX_JOBS
        TAKT_BUILD_MACRO(TAKT_MAX_JOBS)
#endif
        {0, 0}};
    return macros;
}
/* clang-format on */

#endif
