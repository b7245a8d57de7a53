/* Configuring, compiling, measuring and running a rank. A program includes it through takt.h. */
#ifndef TAKT_RUNTIME_H
#define TAKT_RUNTIME_H

#include "takt_config.h"
#include "takt_data.h"
#include "takt_layer.h"
#include "takt_lora.h"
#include "takt_schedule.h"
#include "takt_status.h"
#include "takt_usage.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_VERSION "0.1.0"

/* ---- Configuration ---- */

/* AdamW after clipping by the global norm. Step s, from 1, uses learning_rate x min(1, s/warmup);
 * with decay_steps it then follows a cosine down to min_learning_rate at that step. */
typedef struct takt_recipe {
    double learning_rate;
    double min_learning_rate;
    uint64_t warmup_steps;
    uint64_t decay_steps; /* 0 for no decay */
    double beta1, beta2, epsilon, weight_decay;
    double clip_norm; /* 0 for no clipping */
    double dropout;
    uint64_t seed;
} takt_recipe;

/* The defaults of learning_rate and warmup_steps. A load replaces them with a checkpoint's own, or
 * else as takt_config_complete_recipe does. */
#define TAKT_AUTO_RATE (-1e300)
#define TAKT_AUTO_WARMUP UINT64_MAX

/* For decay_steps: the checkpoint's own, or else the run's last step, as the load finds it. */
#define TAKT_DECAY_TO_END UINT64_MAX

/* Fresh weights get a rate of 1e-3. That would ruin trained ones, which get 2e-5, and 10 steps of
 * warmup with it. A rate that is given gets no warmup unasked. */
void takt_recipe_complete(takt_recipe *recipe, bool is_trained);

/* Whether int16 quantises each weight once in a step, and keeps the copies through it. That takes 4
 * more bytes for each parameter of a linear map, and changes no bit. */
typedef enum takt_weight_copies {
    TAKT_WEIGHT_COPIES_AUTO = 0, /* where there is room; for a frozen model, only under a limit */
    TAKT_WEIGHT_COPIES_OFF = 1,
    TAKT_WEIGHT_COPIES_ON = 2
} takt_weight_copies;

typedef enum takt_recompute {
    TAKT_RECOMPUTE_AUTO = 0, /* the least that fits memory_limit_bytes */
    TAKT_RECOMPUTE_NONE = 1,
    TAKT_RECOMPUTE_FULL = 2,    /* rebuild each layer when its gradient has arrived */
    TAKT_RECOMPUTE_ADVANCE = 3, /* rebuild a stage before waiting for its gradient */
    TAKT_RECOMPUTE_BUBBLE = 4   /* rebuild in idle time */
} takt_recompute;

enum {
    TAKT_SWAP_ACTIVATIONS = 1,
    TAKT_SWAP_OPTIMIZER = 2,
    TAKT_SWAP_GRADIENTS = 4,
    TAKT_SWAP_WEIGHTS = 8,
    TAKT_SWAP_AUTO = 256 /* what memory_limit_bytes needs, if there is a swap folder */
};

enum {
    TAKT_REQUIRE_PINNED = 1,
    TAKT_REQUIRE_DIRECT = 2,
    TAKT_REQUIRE_SEAL = 4 /* all parts of it; see takt_seal.h */
};

#define TAKT_TALLIES 16
#define TAKT_SWAP_FOLDERS 8
#define TAKT_RUNS_FOLDER "takt-runs" /* where the command line and the firmware number runs */

/* Copied by takt_compile. What it points to must last until the runtime is closed. Ranks compare
 * all that shapes the plan or the result when they load, and name a setting that differs. */
typedef struct takt_config {
    takt_model model;
    uint32_t sequence_length;  /* --seq */
    uint32_t microbatch_size;  /* --micro-batch */
    uint32_t microbatch_count; /* --microbatches, over all replicas */
    takt_recipe recipe;
    takt_dtype dtype;
    uint32_t
        max_skipped_steps; /* steps with a loss or norm that isn't finite, over the whole run */

    uint32_t dp, pp, sp, tp; /* these six as in takt_layout, but an axis is never 0 */
    uint32_t sp_ranks, sync_input;
    uint32_t chunks;  /* stages on each rank; 0 leaves it to the schedule */
    uint32_t threads; /* compute threads on each rank */

    /* The first of these that is set gives the schedule; with none, takt plans its own. */
    const takt_action *actions;
    uint32_t action_count;
    const void *schedule_csv; /* the bytes of a file in PyTorch's format */
    size_t schedule_csv_bytes;
    const char *schedule; /* a name; with schedule_csv, the file's name for messages */

    takt_recompute recompute;
    /* [layer_count, microbatch_count / dp], nonzero where activations are dropped; may be null */
    const uint8_t *recompute_mask;
    uint32_t swap; /* TAKT_SWAP_ bits */
    const char *swap_folders[TAKT_SWAP_FOLDERS];
    uint64_t memory_limit_bytes; /* of one rank's arena, or its block on a GPU; 0 for none */
    const char *costs_json;      /* from takt_profile_write; null estimates from operation counts */

    const char *checkpoint_folder;     /* null for no checkpoints */
    uint64_t checkpoint_every_steps;   /* these two save in the background, beginning with the */
    uint32_t checkpoint_every_seconds; /* next step; 0 for never. The default is 600 s */
    uint32_t checkpoint_keep;

    uint32_t timeout_ms;     /* how long a rank waits for a silent peer or disk */
    uint32_t require;        /* TAKT_REQUIRE_ bits */
    const char *isa;         /* as --isa: "amx", "avx2", "portable"...; null for the best here */
    const char *disk_engine; /* "io_uring", "libaio" or "pwrite"; null for the best here */
    bool trace;              /* keep the times of one step's jobs; see takt_report.h */
    const struct takt_filesystem *filesystem; /* null for the system's; tests simulate one */

    takt_data data;
    takt_log log;

    uint64_t host_memory_limit_bytes; /* of the arena of a rank with a GPU; 0 for none */

    /* With `read` set, takt_compile also plans takt_evaluate. The callback is asked for one
     * sequence at a time, from a cursor that is zero at the start of each evaluation. */
    takt_data evaluation;
    /* No steps and no saves, and no memory for gradients or moments. A load then takes the weights
     * of checkpoint_folder, which may also be one step's, without locking or changing it. */
    bool evaluates_only;
    /* Steps, but no saves, as for an audit. checkpoint_folder is read as for evaluates_only, with
     * the moments and the place in the data, and a digest task also sets state_digest. */
    bool replays;

    /* In place of swap_folders, a raw partition that the ranks of a machine share. Its content is
     * lost, but one that is in use, or holds a filesystem or the like, is refused. */
    const char *swap_device;

    /* In place of the schedule and all else that takt would choose; see takt_frozen.h. */
    const struct takt_frozen *frozen;

    /* The most that the run's processes on one machine hold together; see takt_memory.h. With 0,
     * takt_compile_here fits the plan to what is available, and takt_init refuses more. */
    uint64_t total_memory_bytes;
    uint32_t ranks_per_machine; /* consecutive ranks that share that memory; 0 for all */
    takt_progress progress;     /* of takt_compile */

    /* Checkpoints go to a new folder in checkpoint_folder, named by the next number from 1. */
    bool numbers_runs;

    /* What the program means to do; takt neither stops nor evaluates by these. A load refuses a
     * folder without room for the checkpoints of such a run, and a run that could learn nothing. */
    uint64_t last_step;  /* UINT64_MAX, the default, if it is not known */
    uint64_t more_steps; /* in its place, so many from wherever the run starts; else 0 */
    uint64_t evaluation_every_steps;

    /* Part of the recipe: the weights of the model's first so many layers are not trained, also
     * where a later layer shares them. A decoder's embedding is its first layer. */
    uint32_t fixed_layers;

    /* With a rank, only adapters of the model's linear maps are trained and saved. All other
     * weights are frozen: they come from the model at each load, and have no part in the digest. */
    takt_lora lora;

    const struct takt_weight_map *weight_map; /* may be null; see takt_weight_map.h */

    /* The program's own text, which checkpoints keep as `arguments`, for it to resume by. May be
     * null; under 2048 bytes. */
    const char *arguments;

    /* Rank 0 also writes its history here, as event files for TensorBoard. May be null. */
    const char *tensorboard_folder;

    /* In an evaluation each loss weight is a label from 1 to TAKT_TALLIES, or 0, and the losses of
     * each label are summed apart. A model then has that many doubles as its loss; the decoder
     * does. Such evaluations stand alone: they choose no best step, and precede no save. */
    bool tallies;

    /* The data has anchored tokens, whose target is partly what the frozen model predicts. That
     * costs a second forward pass. A decoder then needs the plane "anchors": for each token, the
     * part of its loss weight that goes to that prediction. */
    bool anchors;
    takt_weight_copies weight_copies;
} takt_config;

takt_config takt_config_default(void);

/* About how many times as fast as fp32's this machine's products of a dtype are, with this `isa`,
 * which may be null. It is 0 for a dtype that the board or the build lacks. Nothing is timed. */
double takt_dtype_gain(takt_dtype dtype, const char *isa);

/* The fastest here of those that learn as well as fp32. So it is never bf16, whose rounding loses
 * small updates. */
takt_dtype takt_dtype_fastest(const char *isa);

/* As takt_recipe_complete, but adapters get a rate of 2e-4, with that warmup. */
void takt_config_complete_recipe(takt_config *config, bool is_trained);

/* ---- Compiling and measuring ---- */

typedef struct takt_plan takt_plan;

/* Checks the configuration, and gives a bound on the scratch memory that takt_compile and
 * takt_load need. Only a part of it is usually touched. */
takt_status takt_scratch_bytes(const takt_config *config, size_t *bytes, takt_error *error);

/* Plans, lowers and verifies one training step for all ranks. A pure function of *config: it
 * opens no file and starts no thread. *plan lives in `scratch`. A memory limit that cannot be met
 * is TAKT_NO_SPACE, with the least that would do. */
takt_status takt_compile(takt_plan **plan, const takt_config *config, void *scratch,
                         size_t scratch_bytes, takt_error *error);

uint32_t takt_rank_count(const takt_plan *plan);

/* The exact memory of a rank. It is the same on every machine. */
void takt_measure(const takt_plan *plan, uint32_t rank, takt_usage *usage);

typedef struct takt_checkpoint_usage {
    uint64_t each_bytes;
    uint64_t count; /* the most that exist at once, the one being written included */
} takt_checkpoint_usage;

/* The disk space of a run from step 0; all zero if it does not save. */
void takt_measure_checkpoints(const takt_plan *plan, takt_checkpoint_usage *usage);

/* The size of the file that the ranks of this plan share. */
uint64_t takt_world_bytes(const takt_plan *plan);

/* ---- Running ---- */

typedef struct takt_runtime takt_runtime;

typedef struct takt_place {
    void *memory; /* aligned to TAKT_ARENA_ALIGNMENT; takt's until takt_close */
    size_t memory_bytes;
    uint32_t rank;
    /* With several ranks: one new file of takt_world_bytes zeros, such as takt_meet's, that all of
     * them map. They may be processes or threads. The caller may close it after takt_init. */
    int world_descriptor;
    /* Or such memory itself, aligned like `memory`, that all ranks can reach until they close. */
    void *world_memory;
    /* Or a network, for ranks on several machines; see takt_mpi.h. With config.weight_map, each
     * machine's ranks need one of the two above as well. */
    struct takt_network *network;

    /* The rank takes GPU `device + local_rank`, or `device` if it sees only one. With a network or
     * an address, local_rank also gives its part of a swap device. */
    uint32_t device, local_rank;
    /* Ranks on several machines share no memory, and meet here instead: a numeric "host:port" or
     * "[host]:port" of rank 0's machine, where it listens. Null on one machine. */
    const char *address;
    const char *key; /* with an address: the run's secret, without which no rank is admitted */
} takt_place;

/* Lays the plan into memory, starts the threads and reserves swap space; it does not wait for
 * other ranks. Afterwards the plan and its scratch are free. Too little memory is TAKT_NO_SPACE,
 * with the table of what needs how much. A failure leaves nothing open, and the other ranks
 * learn of it. */
takt_status takt_init(takt_runtime **runtime, const takt_plan *plan, const takt_place *place,
                      takt_error *error);

/* A call of takt_init passes on what the program's own header, included before this one, says of
 * the library. TAKT_INVALID names a macro that asks for more than the library has, or with which
 * this run would have other sizes. */
takt_status takt_init_checking(const takt_build_macro *macros, takt_runtime **runtime,
                               const takt_plan *plan, const takt_place *place, takt_error *error);
#define takt_init(...) takt_init_checking(takt_build_macros(), __VA_ARGS__)

enum {
    TAKT_CHANGE_DATA = 1,
    TAKT_CHANGE_RECIPE = 2,
    TAKT_CHANGE_MODEL = 4
};

/* Where the state comes from: a checkpoint if `resume` finds one, else the folder, else the seed.
 * Without `resume`, a checkpoint folder that holds checkpoints is refused, and with it, a model
 * folder that has neither the weights that training began with nor the checkpoint's. */
typedef struct takt_start {
    const char *model_folder; /* Hugging Face safetensors; may be null */
    bool resume;
    uint64_t resume_step; /* 0 for the newest whole checkpoint */
    /* TAKT_CHANGE_ bits: what may differ from the checkpoint. Other data starts at its beginning.
     * A model may differ in its settings, never in the shapes of its weights. */
    uint32_t changes;
    void *scratch; /* takt_scratch_bytes of it, until the load ends; not needed for a seed alone */
    size_t scratch_bytes;
    /* A PEFT folder, from which the adapters start unless a checkpoint is resumed; may be null.
     * config.lora must be what takt_lora_read gives for it. */
    const char *adapter_folder;
} takt_start;

/* A runtime does one task at a time, and all ranks do the same tasks in the same order, a load
 * first. Each of these starts one and returns at once. */
void takt_load_begin(takt_runtime *runtime, const takt_start *start);
void takt_step_begin(takt_runtime *runtime);
void takt_save_begin(takt_runtime *runtime);   /* ends when the present state is durable */
void takt_digest_begin(takt_runtime *runtime); /* sets takt_statistics.digest */

/* Sets takt_statistics.evaluation to the loss, without dropout, of the first `sequences` of
 * config.evaluation, or of fewer if that ends; TAKT_END if they have no learnt token. It changes no
 * state. From then on a background save is preceded by the same evaluation, and the step with the
 * lowest loss is saved and never pruned. */
void takt_evaluate_begin(takt_runtime *runtime, uint64_t sequences);

/* Enqueues and polls, and never waits. TAKT_PENDING while the task runs, then its outcome: TAKT_OK,
 * or from a step that changed nothing, TAKT_END or TAKT_STOPPED, on all ranks alike. A failure
 * reaches all ranks and is final: every later tick repeats it. Ticks also tell the other ranks
 * that this one lives, so keep ticking between tasks, which returns TAKT_OK. */
takt_status takt_tick(takt_runtime *runtime, takt_error *error);

/* Readable when a tick has something to do, and ten times a second. Tick once after starting a
 * task, then whenever this is readable. The runtime owns it. */
int takt_descriptor(const takt_runtime *runtime);

/* The ready-made loops: start the task, and tick and sleep until it ends. */
takt_status takt_load(takt_runtime *runtime, const takt_start *start, takt_error *error);
takt_status takt_step(takt_runtime *runtime, takt_error *error);
takt_status takt_save(takt_runtime *runtime, takt_error *error);
takt_status takt_digest(takt_runtime *runtime, takt_error *error);
takt_status takt_evaluate(takt_runtime *runtime, uint64_t sequences, takt_error *error);

/* Makes the next step end in TAKT_STOPPED on all ranks before it starts, once. A step that is
 * computing finishes first. An evaluation ends so in its place, before its next batch. Any thread
 * may call this, and so may a signal handler. */
void takt_stop(takt_runtime *runtime);

typedef struct takt_statistics {
    uint64_t steps; /* since the start of training, like the next two */
    uint64_t tokens;
    uint64_t skipped_steps;
    double loss; /* of the latest step, like the next three */
    double grad_norm;
    double learning_rate;
    bool skipped;
    uint64_t resumed_step;  /* the checkpoint that was loaded; 0 for none */
    uint64_t saved_step;    /* the newest that is known to be durable; 0 for none */
    uint64_t digest;        /* of all weights, as of the latest load, save or digest task */
    uint64_t progress;      /* grows whenever work gets done; feed a watchdog by it */
    uint64_t save_stall_ns; /* how long steps have waited for checkpoints */
    const char *isa;
    struct {
        uint64_t written_bytes, read_bytes;
        uint64_t write_ns, read_ns; /* how long the disk was busy */
        uint64_t stall_ns;          /* how long compute waited for it */
        const char *engine;         /* null without swap */
    } swap;                         /* this rank's, since init */
    struct {
        double loss; /* the mean over its learnt tokens; NaN without any */
        uint64_t sequences;
        uint64_t tokens; /* learnt ones */
        uint64_t step;   /* after which it ran */
    } evaluation;        /* the latest, as far as it has come */
    struct {
        double start_loss; /* of the evaluation before step 1; NaN if there was none */
        double best_loss;
        uint64_t best_step; /* 0 for none */
    } validation;
    const char *checkpoint_folder; /* where saves go now; the runtime's, and null without one */
    uint64_t learnt_tokens; /* of the latest step since init: those whose loss weight is above 0 */
    struct {
        uint64_t read_bytes; /* of weights and of rows, without the rest of their blocks */
        uint64_t read_ns;    /* how long that took; swap.stall_ns has what compute waited */
    } stream;                /* from the model's files in steps and evaluations, since init */
    /* From the load on: that of last_step or more_steps, or the data's last if that is earlier. */
    uint64_t last_step;
    uint64_t state_digest; /* with config.replays: of the weights and moments, as in a manifest */
    double tallies[TAKT_TALLIES]; /* of the latest evaluation, by label from 1; see takt_config */
} takt_statistics;

void takt_statistics_read(const takt_runtime *runtime, takt_statistics *statistics);

/* Adds a held-out loss that the program has worked out itself, as from tallies, to the history at
 * the present step. takt_evaluate's own is added without this. */
void takt_note_loss(takt_runtime *runtime, double loss, uint64_t tokens);

/* Abandons a running task and an unfinished background save, and releases all that init took.
 * Null is allowed. False only if a thread is stuck in a disk or a GPU that no longer answers:
 * the memory then stays takt's until the process ends. */
bool takt_close(takt_runtime *runtime);

#ifdef __cplusplus
}
#endif
#endif
