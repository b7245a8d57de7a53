/* A rank's weights that stay as the model's files store them: where each lies, loading those that
 * rest in memory, and streaming the others. Calls block. The store lane loads and digests, and the
 * disk lane streams, never at the same time. */
#ifndef TAKT_RUNTIME_EXECUTE_FILE_WEIGHTS_H
#define TAKT_RUNTIME_EXECUTE_FILE_WEIGHTS_H

#include "io/tensors/weight_reader.h"
#include "runtime/execute/program.h"
#include "runtime/model/in_file.h"

typedef struct takt_file_weight {
    takt_file_rows rows; /* all zero for a weight that is not from a file */
    takt_range_check check;
    uint64_t address; /* where it rests, in `region` */
    uint32_t claim;   /* among the shared ones, which the first rank to get there loads */
    uint8_t region;   /* TAKT_REGION_FILE unless this rank has it rest in memory */
    bool is_digested; /* by this rank */
} takt_file_weight;

typedef struct takt_file_block {
    takt_mapped_block place;
    takt_range_check check;
} takt_file_block;

typedef struct takt_file_weights {
    takt_weight_reader reader;
    takt_file_weight *weights; /* by the graph's */
    takt_file_block *blocks;   /* by the map's */
    uint32_t weight_count;
    const takt_program *program; /* the first */
    takt_board *board;
    unsigned char *world;   /* what the machine's ranks share, if it holds weights */
    uint64_t mapped_bytes;  /* of that; 0 if it is the caller's memory */
    _Atomic uint64_t moved; /* grows while it loads or digests */
    _Atomic uint64_t streamed_bytes, streamed_ns;
} takt_file_weights;

/* The size of what ranks share, with its weights. */
uint64_t takt_file_weights_world_bytes(const takt_plan *plan);

/* Null from a measuring arena, and for a plan without a weight map. */
takt_file_weights *takt_file_weights_reserve(takt_arena *arena, const takt_plan *plan);

/* Opens the files, and points the bound programs' operands to where their weights will lie. */
takt_status takt_file_weights_open(takt_file_weights *self, const takt_plan *plan,
                                   takt_program *programs, const takt_board_settings *settings,
                                   const takt_disk_options *options, takt_error *error);

/* Set `board` first. Shared weights are whole once every rank has returned from this. */
takt_status takt_file_weights_load(takt_file_weights *self, takt_error *error);

/* Adds this rank's share of the digest that the weights would have, widened. */
takt_status takt_file_weights_digest(takt_file_weights *self, uint64_t *digest, takt_error *error);

/* Does a stream job, whose buffer lies in `block`. */
takt_status takt_file_weights_stream(takt_file_weights *self, const takt_program *program,
                                     const takt_job *job, unsigned char *block, takt_error *error);

/* Once no lane runs. False as for takt_disk_close. */
bool takt_file_weights_close(takt_file_weights *self);

#endif
