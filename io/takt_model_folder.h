/* How the code of a model reads a Hugging Face folder or a GGUF file: its config.json or keys, and
 * the names and sizes of its tensors. Public. Calls block, and may come from any thread. */
#ifndef TAKT_MODEL_FOLDER_H
#define TAKT_MODEL_FOLDER_H

#include "takt_json.h"
#include "takt_stored.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Scratch memory that is enough to read any model folder or checkpoint within the limits of
 * docs/models.md. Only what a folder needs is touched: under 1 MiB for a few hundred tensors. */
#define TAKT_FILE_SCRATCH_BYTES ((size_t)16 << 20)

/* Whether the folder has a config.json, whatever checkpoints lie beside it. */
bool takt_model_is_in(const char *folder);

/* Whether the path means a GGUF file, by its name or its first bytes. One serves wherever a model's
 * folder does. */
bool takt_model_is_file(const char *path);

/* A folder's tensors, open for the call that gets it. */
typedef struct takt_source takt_source;

const char *takt_source_folder(const takt_source *source);
bool takt_source_has(const takt_source *source, const char *name);

/* 1 for a vector, and 0 if it is missing. */
uint32_t takt_source_rows(const takt_source *source, const char *name);
uint32_t takt_source_columns(const takt_source *source, const char *name);

takt_status takt_source_read_vector(takt_source *source, const char *name, uint32_t count,
                                    float *values, takt_error *error);

/* A GGUF file's keys as one object; absent for a folder. An array shows as ["..."] unless it has up
 * to 256 flags, and a string as "..." unless it is a short name. */
takt_json takt_source_metadata(const takt_source *source);

/* For a vector whose file holds other numbers than the model means, such as one more. */
typedef struct takt_value_map {
    float (*from_file)(float stored);
    float (*to_file)(float meant);
} takt_value_map;

/* The vector, which must exist, is from now on read through the map. That may be null, and must
 * last as long as the runtime. */
void takt_source_map_values(takt_source *source, const char *name, const takt_value_map *map);

#define TAKT_RENAMED_BYTES 96 /* with the NUL */

/* Gives a GGUF file's tensor, which must exist, the name that the model has for it. Its rows are
 * then read in the model's order; takt_stored.h explains `paired_rows`, which of a vector are its
 * elements. */
takt_status takt_source_rename(takt_source *source, const char *stored, const char *name,
                               uint32_t paired_rows, takt_error *error);

/* A stack is a matrix of `total` blocks of [rows, columns], one below the other, such as a layer's
 * experts. A file's tensor holds `count` of them from `first` on: of one stack, or of two by turns.
 */
typedef struct takt_stacking {
    const char *holder;
    const char *stacks[2]; /* the second may be null */
    uint32_t total, first, count;
    uint32_t rows, columns;
    bool is_deep; /* the holder has 3 dimensions, of which the first is `count` */
} takt_stacking;

/* Claims the holder, and lets the stacks be read by their names once each block has come. Give
 * holders from the last to the first. It takes some of the scratch memory that the source lies in.
 */
takt_status takt_source_stack(takt_source *source, const takt_stacking *how, takt_error *error);

/* The other way: the holder takes the place of its blocks among the source's tensors. */
takt_status takt_source_unstack(takt_source *source, const takt_stacking *how, takt_error *error);

/* Has a matrix, if the source holds it, exported with 3 dimensions, of which the first is `depth`.
 */
void takt_source_deepen(takt_source *source, const char *name, uint32_t depth);

/* Says that a tensor, which must exist, is tiled. The rows of a vector are its elements. */
void takt_source_tile(takt_source *source, const char *name, takt_tiling rows, takt_tiling columns);

/* Gives the first `rows` of a GGUF file's matrix a new name. It must have more, and the rest keep
 * theirs. This takes some of the scratch memory that the source lies in. */
takt_status takt_source_cut(takt_source *source, const char *stored, uint32_t rows,
                            const char *name, takt_error *error);

/* Where `name` is missing, `stored` serves for it. A source keeps one such pair. */
void takt_source_alias(takt_source *source, const char *name, const char *stored);

/* TAKT_INVALID, naming the tensor, unless it can be read and has this size; a vector has 0 rows. */
takt_status takt_source_claim(takt_source *source, const char *name, uint32_t rows,
                              uint32_t columns, takt_error *error);

/* Claims all tensors whose names start so. */
void takt_source_claim_all(takt_source *source, const char *start);

/* The name of the first tensor that has not been claimed and `counts`, or null. */
const char *takt_source_unclaimed(const takt_source *source, bool (*counts)(const char *name));

/* Whether two matrices of this size hold the same values. */
takt_status takt_source_compare(takt_source *source, const char *one, const char *other,
                                uint32_t rows, uint32_t columns, bool *equal, takt_error *error);

/* Called in this order. Each refuses with TAKT_INVALID; `config` lasts only for the call. A GGUF
 * file goes only to check_weights. */
typedef struct takt_model_reader {
    takt_status (*read_config)(void *context, takt_json config, takt_error *error);
    takt_status (*check_weights)(void *context, takt_source *weights, takt_error *error);
    void *context;
} takt_model_reader;

typedef enum takt_weights_need {
    TAKT_WEIGHTS_REQUIRED = 0,
    TAKT_WEIGHTS_OPTIONAL = 1, /* checked if they have been downloaded */
    TAKT_WEIGHTS_UNUSED = 2
} takt_weights_need;

/* Shows the folder to the reader. `scratch` is the caller's again on return. */
takt_status takt_model_folder_read(const char *folder, takt_weights_need need,
                                   const takt_model_reader *reader, void *scratch,
                                   size_t scratch_bytes, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
