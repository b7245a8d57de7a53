/* What a run holds on one machine, which takt_config.total_memory_bytes limits. Public.
 *
 * Each rank counts as a process that compiles the plan for itself, so the figure holds under any
 * launcher, and one more process counts for that launcher. The scratch memory counts as far as it
 * is touched, so hand takt_compile and takt_load the same fresh mapping. takt_compile gives the
 * pages that the plan does not lie in back to the system.
 *
 * Not counted: a program's own data, what MPI and NVIDIA's libraries allocate, a GPU's memory, and
 * files that the kernel caches. */
#ifndef TAKT_MEMORY_H
#define TAKT_MEMORY_H

#include "takt_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* A process's code, libc and first stack, and what the kernel keeps for it. */
#define TAKT_PROCESS_BYTES ((uint64_t)4 << 20)

/* The memory for each rank's takt_tune_open that `total` bytes leave, and the least such total. */
#define TAKT_NIGHT_BYTES(total, ranks)                                                             \
    ((uint64_t)(total) - (uint64_t)(total) / 512 - ((uint64_t)(ranks) + 1) * TAKT_PROCESS_BYTES)
#define TAKT_LEAST_NIGHT_BYTES(ranks) (((uint64_t)(ranks) + 2) * TAKT_PROCESS_BYTES)

/* Of the machine that holds the most. */
typedef struct takt_memory {
    uint64_t total_bytes;    /* the larger of the next two */
    uint64_t planning_bytes; /* processes and scratch memory, during takt_compile */
    uint64_t running_bytes;  /* from takt_init on: also arenas, and what is mapped beside them */
    uint32_t rank_count;
} takt_memory;

/* The same on every machine. */
void takt_measure_machine(const takt_plan *plan, takt_memory *memory);

/* What this process and its children can take now without swapping: the kernel's figure, or what
 * the tightest of its control groups leaves. */
uint64_t takt_memory_available(void);

/* takt_compile for a run on this machine: a total_memory_bytes of 0 means what is available, and
 * the plan passes takt_memory_check. A plan that fits anyway is takt_compile's. Another depends on
 * the moment, so ranks that each compile for themselves must agree on a figure instead. */
takt_status takt_compile_here(takt_plan **plan, const takt_config *config, void *scratch,
                              size_t scratch_bytes, takt_error *error);

/* Before any rank starts. TAKT_NO_SPACE if the plan needs more than is available or, where its
 * total_memory_bytes was given, more than the machine has at all. */
takt_status takt_memory_check(const takt_plan *plan, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
