/* The plan: one training step as a table of jobs for each pipeline rank.
 *
 * A job's place in its rank's table is its tick. Each lane runs its own jobs in tick order, and a
 * job waits only for jobs of earlier ticks, so a rank cannot block itself. Ranks meet only on the
 * link lane, where all of them follow one global order, so they cannot block each other. */
#ifndef TAKT_SCHED_COMPILER_PLAN_H
#define TAKT_SCHED_COMPILER_PLAN_H

#include "sched/compiler/graph.h"
#include "sched/schedule/schedule.h"

/* Enough for any board's vector loads, and for cuBLAS. */
#define TAKT_BUFFER_ALIGNMENT 256
#define TAKT_SLOT_ALIGNMENT 4096

/* What a buffer has beyond its weight, if a file is read straight into it: whole blocks are read,
 * to an aligned address. The weight starts within this margin, and every touch of it is as much
 * longer. */
#define TAKT_STREAM_MARGIN ((uint64_t)3 * TAKT_SLOT_ALIGNMENT)

/* What the clip job writes. */
#define TAKT_RESULT_BYTES 24

typedef enum takt_lane {
    TAKT_LANE_COMPUTE,
    TAKT_LANE_LINK,
    TAKT_LANE_COPY,
    TAKT_LANE_DISK,
    /* Reads the state as the step finds it, for a checkpoint. Its jobs wait for nothing, so they
     * also run without a step, and a step that saves nothing counts them as done. */
    TAKT_LANE_STORE,
    TAKT_LANE_COUNT
} takt_lane;

/* Each kind lists its touches in order. */
typedef enum takt_job_kind {
    TAKT_JOB_OPERATION,   /* subject: the graph's operation, with its touches */
    TAKT_JOB_ZERO,        /* target */
    TAKT_JOB_ADD,         /* sum, the same again, addend */
    TAKT_JOB_SUM_SQUARES, /* total, gradient; subject: the weight; part: the tile */
    TAKT_JOB_CLIP,        /* result, sums */
    TAKT_JOB_UPDATE,      /* value, both moments, gradient, result; subject and part as above */
    TAKT_JOB_SEND,        /* data; subject: the peer; part: a stamp that both sides must share */
    TAKT_JOB_RECEIVE,     /* likewise */
    TAKT_JOB_SHARE_INPUT, /* the step's inputs, from the rank that read them to all */
    TAKT_JOB_SHARE_SUMS,  /* sums, each nonzero on one pipeline rank, added over them all */
    TAKT_JOB_STAGE_SUMS,  /* sums, added over the ranks of one stage, before the job above */
    TAKT_JOB_COLLECTIVE,  /* as an operation; part: the graph's number for it */
    TAKT_JOB_GATHER,      /* a whole weight, from this replica's shard and the others' */
    TAKT_JOB_SCATTER,     /* this replica's shard of a gradient's sum, from its whole gradient */
    TAKT_JOB_UPLOAD,      /* the step's inputs, from the host */
    TAKT_JOB_DOWNLOAD,    /* result, or an evaluation's losses, to the host */
    TAKT_JOB_SWAP_OUT,    /* buffer, slot; subject: the record of its first tile */
    TAKT_JOB_SWAP_IN,     /* likewise */
    TAKT_JOB_STREAM,      /* buffer, its home in a file, and for a lookup the step's inputs */
    TAKT_JOB_RECALL,      /* the step's inputs, back to the host, where lookups need them */
    TAKT_JOB_OFFLOAD,     /* buffer on a device, slot on the host */
    TAKT_JOB_FETCH,       /* likewise */
    TAKT_JOB_STORE /* a tile of state; subject: the weight; part: the tile; pass: the plane */
} takt_job_kind;

enum {
    TAKT_STATE_VALUE,
    TAKT_STATE_MOMENT1,
    TAKT_STATE_MOMENT2,
    TAKT_STATE_PLANES
};

enum {
    TAKT_JOB_REBUILDS = 1, /* a forward operation, run again */
    TAKT_JOB_DECAYS = 2,   /* an update with weight decay */
    TAKT_JOB_SIGNALS = 4,  /* another lane waits for this very job */
    TAKT_JOB_JOINS = 8     /* a tile that shares a GPU's launch with its lane's next job */
};

typedef struct takt_job {
    uint8_t kind;
    uint8_t lane;
    uint8_t flags;
    uint8_t touch_count;
    uint8_t action; /* the takt_action_kind that it belongs to, or 0 */
    uint8_t pass;
    uint16_t stage;
    uint16_t layer;
    uint16_t microbatch;
    uint32_t subject;
    uint32_t part;
    uint32_t first_touch;
    /* Its buffers stay reserved through this tick. Transfers run beside later jobs, which would
     * have to wait if they were given the same bytes at once. */
    uint32_t retire;
    /* The events: how many jobs of each other lane must have ended first. 0 where an earlier job
     * of its own lane has waited for as much. */
    uint32_t after[TAKT_LANE_COUNT];
    uint64_t cost;
} takt_job;

typedef enum takt_region {
    TAKT_REGION_MEMORY,
    TAKT_REGION_DISK,
    TAKT_REGION_HOST,   /* slots between a device's memory and the disk */
    TAKT_REGION_FILE,   /* the model's own files, which are only read */
    TAKT_REGION_SHARED, /* weights from those that a machine's ranks hold together */
    TAKT_REGION_COUNT
} takt_region;

typedef struct takt_buffer {
    uint64_t bytes;
    uint64_t offset; /* in its region */
    uint32_t first;  /* its lifetime, in ticks */
    uint32_t last;
    /* For a constant, its number; for a slot, the record of its first tile; else TAKT_NONE. */
    uint32_t tag;
    uint32_t weight; /* for a weight from a file, its number plus one; else 0 */
    uint8_t region;
    uint8_t purpose;
    bool looks_up;   /* it holds only the rows of that use of the weight, for one microbatch */
    bool persistent; /* lives from step to step */
    bool swaps;      /* may leave memory between uses */
    bool exported;   /* read by another lane than compute */
    /* In an evaluation beside a step: the step's own buffer for this weight or constant. */
    const struct takt_buffer *home;
} takt_buffer;

typedef struct takt_rank_plan {
    takt_job *jobs;
    takt_touch *touches;
    takt_buffer *buffers;
    uint64_t *ends; /* when each job ends, set by takt_plan_simulate; it starts its cost earlier */
    uint32_t job_count, touch_count, buffer_count;
    uint32_t lane_job_counts[TAKT_LANE_COUNT];
    uint32_t record_count; /* tiles in swap slots, each with a checksum */
    uint64_t region_bytes[TAKT_REGION_COUNT];
    uint64_t state_bytes[TAKT_REGION_COUNT]; /* the start of each region, which is persistent */
    uint64_t live_peak_bytes;
    uint64_t peak_purpose_bytes[TAKT_PURPOSE_CAPACITY]; /* the parts of that peak */
    uint64_t swap_written_bytes, swap_read_bytes;
    uint64_t streamed_bytes; /* from the model's files */
} takt_rank_plan;

/* What moving and updating a mebibyte costs, in the unit of the graph's costs. */
typedef struct takt_rates {
    uint64_t link_latency;
    uint64_t link;
    uint64_t disk_latency;
    uint64_t disk_write, disk_read;
    uint64_t sweep;  /* zeroing, adding or summing */
    uint64_t update; /* the optimizer, for a mebibyte of weights */
    /* Between a device and the host. Unless this is 0, buffers swap to slots on the host. */
    uint64_t copy;
    uint64_t copy_latency;
} takt_rates;

static inline uint64_t takt_rate_cost(uint64_t rate, uint64_t bytes)
{
    return takt_size_multiply(rate, takt_divide_up(bytes, 1024)) / 1024;
}

/* The kinds of buffer that swap are the first purposes. */
#define TAKT_SWAP_KINDS (TAKT_PURPOSE_ACTIVATIONS + 1)
#define TAKT_SWAP_ALL 256
#define TAKT_SWAP_LEAD 16

/* Every choice that the compiler follows. */
typedef struct takt_strategy {
    takt_schedule schedule;
    const uint32_t *stage_start; /* [stages + 1]: the first layer of each stage */
    const uint8_t *dropped;      /* [layers, microbatches], nonzero to recompute; may be null */
    uint32_t swap_share[TAKT_SWAP_KINDS]; /* by purpose, of TAKT_SWAP_ALL */
    /* How far reads run ahead and writes lag, in quarters of what the largest job touches. More
     * hides the disk better and holds more memory; TAKT_SWAP_LEAD is usual. */
    uint32_t swap_lead;
    /* [ranks]: a buffer that may swap stays between its uses, unless more bytes than this would be
     * live. With null, each leaves wherever it lies unused for long. */
    const uint64_t *swap_budget;
    /* The share of the host's slots, of TAKT_SWAP_ALL, that go on to the disk, and their lead. */
    uint32_t spill_share, spill_lead;
    /* The share of the weights in files that stream from there, and for a device, the share of
     * those that the host does not hold either. With any, tables are read by rows. */
    uint32_t stream_share, stream_spill_share;
    /* [ranks]: for an evaluation that has no state of its own, the step's plan; else null. */
    const takt_rank_plan *beside;
} takt_strategy;

typedef struct takt_step_plan {
    const takt_graph *graph;
    takt_strategy strategy;
    takt_rates rates;
    takt_rank_plan *ranks; /* one for each pipeline rank */
    uint64_t makespan;
    struct takt_timetable *timetable;
    bool *streams; /* [weights]: it does not stay in memory; null if all do */
} takt_step_plan;

static inline bool takt_plan_streams(const takt_step_plan *plan, uint32_t weight)
{
    return plan->streams && plan->streams[weight];
}

/* Whether a layer drops its activations for a microbatch and has any to rebuild. */
bool takt_plan_drops(const takt_step_plan *plan, uint32_t layer, uint32_t microbatch);

takt_lane takt_job_lane(takt_job_kind kind);

/* A constant name such as "swap in", and a job in words, such as "receive for 1F3 from stage 0". */
const char *takt_job_kind_name(takt_job_kind kind);
const char *takt_lane_name(takt_lane lane);
takt_words takt_job_describe(const takt_job *job);

#endif
