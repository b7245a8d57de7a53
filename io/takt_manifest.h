/* What a checkpoint says about its run, and the work on checkpoints that is the same for any model.
 * Public. takt_checkpoint.h adds what takt knows of its own models, and describes the calls. */
#ifndef TAKT_MANIFEST_H
#define TAKT_MANIFEST_H

#include "takt_lora.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_CHECKPOINT_VERSION 2 /* the newest; a run without adapters writes 1 */
#define TAKT_CHECKPOINT_CONFIG_BYTES 10240
#define TAKT_CHECKPOINT_CURSOR_BYTES 64
#define TAKT_CHECKPOINT_MAX_SETTINGS 32
#define TAKT_CHECKPOINT_RECENT_SKIPS 16

/* Named values in a fixed order, such as {"--lr", "0.001"}. */
typedef struct takt_checkpoint_settings {
    uint32_t count;
    struct {
        char name[32];
        char value[64];
    } items[TAKT_CHECKPOINT_MAX_SETTINGS];
} takt_checkpoint_settings;

/* A run's losses on data that it does not train on; NaN for one that was not taken. */
typedef struct takt_validation {
    uint64_t identity; /* of that data and its windows; 0 without any of these */
    double loss;       /* of this step */
    double start_loss; /* before step 1 */
    double best_loss;
    uint64_t best_step; /* its checkpoint is never pruned; 0 for none */
} takt_validation;

/* The frozen model under a run's adapters. */
typedef struct takt_base_model {
    uint64_t identity; /* a checksum of all its tensors; 0 for a fresh model */
    uint64_t stamp;    /* of its files when that was taken, so that they need not be read again */
    uint64_t seed;     /* of the frozen weights that are fresh */
    char path[1024];   /* where it was last */
} takt_base_model;

/* What a manifest says about the run. Later releases add fields at the end. */
typedef struct takt_checkpoint_info {
    uint64_t steps;
    uint64_t tokens;
    uint64_t sequences;
    uint64_t skipped_steps;
    uint32_t recent_skip_count;
    uint64_t recent_skips[TAKT_CHECKPOINT_RECENT_SKIPS]; /* step numbers, oldest first */

    uint32_t cursor_bytes;
    unsigned char cursor[TAKT_CHECKPOINT_CURSOR_BYTES]; /* the data's position */
    char data_identity[128];                            /* compared on resuming */
    char data_name[256];                                /* only for messages */

    takt_checkpoint_settings recipe;
    takt_checkpoint_settings model;
    char config[TAKT_CHECKPOINT_CONFIG_BYTES]; /* the text of the model's config.json, or empty */

    uint32_t dp, pp, sp, tp; /* the layout that saved it */
    double loss;             /* of the last step; NaN if there is none */
    uint64_t weights_digest;
    uint64_t state_digest;

    /* A manifest may lack any of the following, which is then zero. */
    uint64_t origin_digest;           /* of the weights that training began with */
    uint64_t last_step;               /* at which the run that saved it meant to end */
    takt_checkpoint_settings options; /* its other flags that a resume takes over */
    takt_validation validation;

    /* Version 2. With a rank, the checkpoint holds only adapters. */
    takt_lora_record lora;
    takt_base_model base;

    char arguments[2048]; /* the program's own; the command line's are flags, one on each line */
} takt_checkpoint_info;

typedef enum takt_checkpoint_state {
    TAKT_CHECKPOINT_WHOLE = 0,
    TAKT_CHECKPOINT_DAMAGED = 1,
    TAKT_CHECKPOINT_UNFINISHED = 2, /* being saved or pruned, or left so; not a checkpoint */
    TAKT_CHECKPOINT_NEWER = 3,      /* intact, in the format of a later release */
    TAKT_CHECKPOINT_UNREADABLE = 4  /* the system refused a read, so nothing is known */
} takt_checkpoint_state;

/* As a takt_inspection. */
typedef struct takt_survey {
    const char *path;
    bool is_model;
    takt_checkpoint_state state;
    uint64_t step;
    const char *problem;
    const takt_checkpoint_info *info;
    bool is_known; /* the reader has just accepted its config.json */
    const char *dtype;
    uint32_t files;
    uint64_t bytes;
    uint32_t tensors;
    uint64_t parameters;
} takt_survey;

/* `visit` gets the reader's context. */
takt_status takt_survey_all(const char *path, const takt_model_reader *reader,
                            void (*visit)(void *context, const takt_survey *found), void *scratch,
                            size_t scratch_bytes, takt_error *error);

takt_status takt_manifest_peek(const char *path, uint64_t step, void *scratch, size_t scratch_bytes,
                               takt_checkpoint_info *info, takt_error *error);

#define TAKT_GGUF_DERIVED_VALUES 512

typedef struct takt_gguf_name {
    takt_words name;
    const takt_value_map *map; /* of a vector; null for none */
    uint32_t paired_rows;      /* see takt_stored.h */
    bool is_tied;              /* the model has this weight only as another one */
    uint32_t depth;            /* if not 0, the matrix is stored as so many, one below the other */
    bool is_fp32;              /* it is a matrix that llama.cpp takes in no other type */
    takt_tiling tiled_rows, tiled_columns; /* the rows of a vector are its elements */
    /* A file may have two matrices as one of this name, in which this one is part 0 or 1. */
    struct {
        takt_words name;
        uint32_t rows[2], part;
    } joint;
} takt_gguf_name;

/* How GGUF speaks of a kind of model. The last two are called after `begin`. */
typedef struct takt_gguf_terms {
    /* Gives a GGUF file's tensors the model's names. */
    takt_status (*adopt)(void *context, takt_source *weights, takt_error *error);
    /* Learns the model from a checkpoint's config.json. Refuses the `keys` that the file is to have
     * if they describe another; they are absent for a file of adapters. */
    takt_status (*begin)(void *context, takt_json config, takt_json keys, takt_words *architecture,
                         takt_error *error);
    /* False for a name that is no weight's. */
    bool (*name)(const void *context, const char *weight, takt_gguf_name *stored);
    /* Writes vector 0 or 1 of those that GGUF stores and config.json implies, and returns its
     * length, or 0. */
    uint32_t (*derive)(const void *context, uint32_t index, takt_words *name,
                       float values[TAKT_GGUF_DERIVED_VALUES]);
    void *context;
} takt_gguf_terms;

typedef enum takt_export_format {
    /* GGUF for a path that ends in .gguf, and for a whole model that came from GGUF. */
    TAKT_EXPORT_AUTO = 0,
    TAKT_EXPORT_SAFETENSORS = 1, /* a folder */
    TAKT_EXPORT_GGUF = 2         /* one file */
} takt_export_format;

/* All zero exports the newest whole checkpoint in fp32, or merges into a GGUF model in fp16. */
typedef struct takt_export_settings {
    const char *dtype; /* "fp32", "bf16" or "fp16"; the last two round stochastically */
    bool has_step;
    uint64_t step;
    takt_log
        log; /* told of each damaged checkpoint that is passed over, and of a missing tokenizer */
    const char *tokenizer_folder; /* null for the copy that the run kept */
    /* These two are for a checkpoint of adapters, which otherwise becomes a PEFT folder. */
    const char *model_folder; /* where its model is; null for where it was last */
    bool merges;              /* write that model, with the adapters added in */
    takt_export_format format;
    const takt_gguf_terms *gguf_terms; /* takt_checkpoint_export has those of its own models */
    const struct takt_filesystem *filesystem; /* null for the system's */
    /* May be null. Before a whole model is written as a folder, this relates its stacks to the
     * tensors that hold them; see takt_stacking. `config` is the one that the checkpoint carries,
     * and `weights` is a folder to be merged into if `is_folder`, and else has the stacks. */
    takt_status (*arrange)(takt_json config, takt_source *weights, bool is_folder,
                           takt_error *error);
    /* For merging a PEFT folder, which carries no config: writes that of the model, in at most
     * TAKT_CHECKPOINT_CONFIG_BYTES. takt_checkpoint_export has this for its own models. */
    takt_status (*describe)(const char *model, void *scratch, size_t scratch_bytes, char *config,
                            takt_error *error);
} takt_export_settings;

typedef struct takt_export_result {
    uint64_t step;
    uint64_t parameters;
    uint64_t bytes; /* of the file of weights */
    uint64_t weights_digest;
    uint64_t tokenizer_files; /* generation_config.json among them */
    const char *dtype;        /* of the weights that were not copied as they are; a constant */
    uint64_t reserved[2];
} takt_export_result;

/* Members to set in a config.json, with their values as JSON. */
typedef struct takt_config_edits {
    uint32_t count;
    struct takt_config_edit {
        char key[40];
        char value[256];
    } items[32];
} takt_config_edits;

/* Copies both, in place of an earlier edit of that key. An export needs three of the places itself.
 */
void takt_config_edits_add(takt_config_edits *edits, const char *key, const char *value);

typedef enum takt_likeness {
    TAKT_MODELS_UNKNOWN = 0, /* one of them, at least */
    TAKT_MODELS_DIFFER = 1,
    TAKT_MODELS_ALIKE = 2
} takt_likeness;

/* Compares a folder's config.json with that of the model that was trained, and lists the edits
 * that make the first describe the second. Either may be absent. */
typedef takt_likeness takt_config_editor(takt_json original, takt_json trained,
                                         takt_config_edits *edits);

/* `editor` may be null, and then knows no model. */
takt_status takt_export(const char *path, const char *out_folder,
                        const takt_export_settings *settings, takt_config_editor *editor,
                        void *scratch, size_t scratch_bytes, takt_export_result *result,
                        takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
