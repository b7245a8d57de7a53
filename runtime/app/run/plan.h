/* A compiled plan, the scratch memory that it lies in, and what its ranks share. */
#ifndef TAKT_RUN_PLAN_H
#define TAKT_RUN_PLAN_H

#include "takt.h"
#include "takt_seal.h"

typedef struct run_plan {
    takt_plan *plan; /* null once the scratch memory is emptied */
    void *scratch;   /* address space, of which planning and loading touch a part */
    size_t scratch_bytes;
    void
        *weight_map; /* TAKT_WEIGHT_MAP_BYTES of address space, or null; it goes with the scratch */

    /* After plan_share. */
    void *world;
    size_t shared_bytes;
    _Atomic uint64_t *progress; /* grows whenever any rank has some */

    /* Copied from the plan, so that they outlast it. */
    bool maps_weights;
    uint32_t rank_count;
    uint64_t arena_bytes;  /* the largest rank's */
    uint64_t device_bytes; /* likewise */
    uint64_t total_bytes;  /* of all ranks, with what they map beside their arenas */
} run_plan;

/* With `runs_here`, the plan is fitted to the memory that this machine has available. */
takt_status plan_compile(run_plan *self, const takt_config *config, bool runs_here,
                         takt_error *error);

/* The same for the model at `path`, which may be null. Its weights stay as they are stored, if the
 * configuration freezes them. */
takt_status plan_compile_model(run_plan *self, const takt_config *config, const char *path,
                               takt_weights_need need, bool runs_here, takt_error *error);

/* For ranks that this process is about to fork. */
takt_status plan_share(run_plan *self, takt_error *error);

/* All three end the plan. The first gives back the scratch memory's pages, and leaves it usable.
 * The second unmaps it, and the third what is shared too. */
void plan_empty_scratch(run_plan *self);
void plan_unmap_scratch(run_plan *self);
void plan_release(run_plan *self);

/* The plan points at the names of the swap folders, and each rank's process puts its own numbers
 * into them. The first call comes before compiling, and names them for rank 0. */
takt_status swap_folders_adopt(takt_config *config, takt_error *error);
takt_status swap_folders_name(uint32_t rank, uint32_t local_rank, takt_error *error);

/* Seals the process that watches over the ranks. It can then only wait for them, signal them and
 * print; as /init it can also unmount and reboot. */
takt_status seal_supervisor(const takt_seal_settings *of_ranks, bool is_init, takt_error *error);

#endif
