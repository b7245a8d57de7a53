/* Plans and real timelines, written for people and for tools. Public. Firmware that calls none
 * of this links none of it. */
#ifndef TAKT_REPORT_H
#define TAKT_REPORT_H

#include "takt_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What takt chose, or was told, for the whole job. */
typedef struct takt_plan_summary {
    const char *schedule; /* lasts as long as the plan */
    uint32_t chunks;
    takt_recompute recompute; /* never AUTO */
    uint64_t dropped_count;   /* pairs of layer and microbatch that are rebuilt */
    uint32_t swap;            /* TAKT_SWAP_ bits, never AUTO */
    uint64_t parameters;
    uint64_t step_ns; /* predicted */
    uint64_t trainable_parameters;
    uint64_t operations, needed_operations; /* of one microbatch: described, and in the plan */
    /* From and to disks in one step, over all ranks, checkpoints apart. Rows that are looked up
     * count once for each token, so a step may read a little less. */
    uint64_t read_bytes, written_bytes;
    uint64_t frozen_bytes, streamed_bytes; /* in the model's files, and of those not in memory */
    bool copies_weights;                   /* see takt_weight_copies */
    uint64_t launches, moved_bytes;        /* the most of any rank; see below */
} takt_plan_summary;

typedef struct takt_rank_summary {
    uint64_t jobs;
    uint64_t busy_ns;         /* predicted, of step_ns */
    uint64_t packed_bytes;    /* the block that the packer laid out */
    uint64_t live_peak_bytes; /* the most in it that is live at once */
    uint64_t swap_file_bytes;
    uint64_t swap_written_bytes; /* in a step */
    uint64_t swap_read_bytes;
    uint64_t longest_job_ns; /* predicted; takt_statistics.progress stands still for as long */
    /* On a GPU, else 0: a step's kernels and calls of cuBLAS, and what they read and write. */
    uint64_t launches, moved_bytes;
} takt_rank_summary;

typedef struct takt_stage_summary {
    uint32_t pp_rank;
    uint32_t first_layer; /* of the model's list, in which Llama's embedding is 0 */
    uint32_t layer_count;
} takt_stage_summary;

void takt_plan_summarize(const takt_plan *plan, takt_plan_summary *summary);
void takt_rank_summarize(const takt_plan *plan, uint32_t rank, takt_rank_summary *summary);
/* `stage` is below pp x chunks. */
void takt_stage_summarize(const takt_plan *plan, uint32_t stage, takt_stage_summary *summary);

typedef enum takt_format {
    TAKT_FORMAT_TEXT = 0,
    TAKT_FORMAT_JSON = 1,
    TAKT_FORMAT_CSV = 2,
    TAKT_FORMAT_SVG = 3,
    TAKT_FORMAT_TRACE = 4
} takt_format;

typedef struct takt_output {
    takt_sink sink;
    takt_format format;
    uint32_t columns; /* of text; 0 for 100 */
    bool colour;
} takt_output;

/* Works in the unused part of the plan's scratch memory. */
takt_status takt_plan_write(takt_plan *plan, const takt_output *output, takt_error *error);

/* A pipeline of equal stages without a model, to compare schedules by. */
typedef struct takt_sketch {
    uint32_t pp;
    uint32_t chunks; /* 0 leaves it to the schedule */
    uint32_t microbatch_count;
    double forward, input, weight; /* one microbatch's costs for a whole rank */
    double transfer;               /* the delay of a tensor that changes rank */
    double activations;            /* microbatches' worth that a rank may hold; 0 for no limit */
    const void *schedule_csv;      /* these three as in takt_config */
    size_t schedule_csv_bytes;
    const char *schedule;
    takt_recompute recompute;
    takt_log log;
} takt_sketch;

takt_status takt_sketch_scratch_bytes(const takt_sketch *sketch, size_t *bytes, takt_error *error);
takt_status takt_sketch_write(const takt_sketch *sketch, void *scratch, size_t scratch_bytes,
                              const takt_output *output, takt_error *error);

/* With config.trace, a Perfetto trace is one head, then every rank's steps in any order, then the
 * tail. takt_trace_step writes the latest step, in whole lines; call it between tasks. */
void takt_trace_head(const takt_plan *plan, const takt_sink *sink);
void takt_trace_step(const takt_runtime *runtime, const takt_sink *sink);
void takt_trace_tail(const takt_sink *sink);

/* With config.trace: what layers, the link and the disk cost in this run's steps after the first,
 * as the JSON for config.costs_json. Call it between tasks, on any one rank. */
takt_status takt_profile_write(const takt_runtime *runtime, const takt_sink *sink,
                               takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
