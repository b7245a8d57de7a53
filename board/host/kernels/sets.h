/* The instruction sets that this CPU and this build have, and which of them runs what. */
#ifndef TAKT_BOARD_HOST_KERNELS_SETS_H
#define TAKT_BOARD_HOST_KERNELS_SETS_H

#include "board/kernel.h"
#include "takt_status.h"

struct takt_work;
typedef void takt_work_runner(const struct takt_work *work);

typedef struct takt_host_set {
    const char *name;
    takt_work_runner *run;        /* any kernel in fp32 */
    takt_work_runner *run_narrow; /* those of the dtype; null for bf16 without its instructions */
} takt_host_set;

/* `isa` is a name, or null or "auto" for the best here. Any other, or one that the CPU lacks, is
 * TAKT_INVALID. A set that has nothing for the dtype stands for the best below it that has. */
takt_status takt_host_set_choose(takt_host_set *chosen, const char *isa, takt_dtype dtype,
                                 takt_error *error);

/* Of one typical core with the sets that `isa` gives for each dtype. For a name they are the same
 * on every machine. An unknown one counts as "auto". */
takt_machine_speeds takt_host_speeds(const char *isa);

#endif
