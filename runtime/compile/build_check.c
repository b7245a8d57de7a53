#include "runtime/compile/build_check.h"

#include <inttypes.h>
#include <string.h>

#include "board/board.h"

typedef struct fact {
    char name[24];
    uint64_t value;
    bool exact; /* this run's sizes follow from it; else a header may ask for less */
} fact;

/* clang-format off */
#define FACT(macro, exact) {#macro, (macro), (exact)}
/* clang-format on */

takt_status takt_build_check(const takt_plan *plan, const takt_build_macro *macros,
                             takt_error *error)
{
    bool device = takt_board_has_device();
    bool links = !device && takt_rank_count(plan) > 1;
    const fact facts[] = {
        {"TAKT_WITH_CUDA", device, true},
        FACT(TAKT_WITH_PLANNER, false),
        FACT(TAKT_WITH_REPORTS, false),
        FACT(TAKT_WITH_SWAP, false),
        FACT(TAKT_WITH_CHECKPOINTS, false),
        FACT(TAKT_WITH_MODEL_FOLDERS, false),
        FACT(TAKT_WITH_GGUF, false),
        FACT(TAKT_WITH_EXPERTS, false),
        FACT(TAKT_WITH_EVALUATION, false),
        FACT(TAKT_WITH_SEAL, false),
        FACT(TAKT_WITH_IO_URING, false),
        FACT(TAKT_WITH_LIBAIO, false),
        FACT(TAKT_WITH_AVX2, false),
        FACT(TAKT_WITH_AVX512, false),
        FACT(TAKT_WITH_BF16, false),
        FACT(TAKT_WITH_INT16, false),
        FACT(TAKT_LANE_DEPTH, true),
        FACT(TAKT_STACK_BYTES, true),
        {"TAKT_LINK_SLOTS", links ? TAKT_LINK_SLOTS : UINT64_MAX, links},
        {"TAKT_LINK_SLOT_BYTES", links ? TAKT_LINK_SLOT_BYTES : UINT64_MAX, links},
        {"TAKT_CUDA_SUM_BYTES", device ? TAKT_CUDA_SUM_BYTES : UINT64_MAX, device},
        FACT(TAKT_MAX_RANKS, false),
        FACT(TAKT_MAX_THREADS, false),
        FACT(TAKT_MAX_LAYERS, false),
        FACT(TAKT_MAX_MICROBATCHES, false),
        FACT(TAKT_MAX_JOBS, false),
    };
    for (const takt_build_macro *macro = macros; macro && macro->name; macro++) {
        for (const fact *own = facts; own < facts + TAKT_COUNT_OF(facts); own++) {
            if (strcmp(macro->name, own->name) == 0 &&
                (own->exact ? macro->value != own->value : macro->value > own->value)) {
                return takt_fail(error, TAKT_INVALID,
                                 "%s is %" PRIu64 " in the header and %" PRIu64
                                 " in this library; change the header, or link a library from "
                                 "'make CONFIG=' that header, for its BOARD",
                                 own->name, macro->value, own->value);
            }
        }
    }
    return TAKT_OK;
}
