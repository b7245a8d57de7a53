/* Tensors to read, from a model folder or a checkpoint, whatever layout wrote it. One thread uses a
 * source at a time, and calls block. `disk` is as in io/disk/access.h, and may be null.
 *
 * A source lives in `scratch`, which must keep those blocks until it is closed;
 * TAKT_FILE_SCRATCH_BYTES are enough. It holds its files open, so pruning does not disturb it.
 * A failed open leaves *source null and `scratch` as it was. */
#ifndef TAKT_IO_TENSORS_SOURCE_H
#define TAKT_IO_TENSORS_SOURCE_H

#include "io/format/safetensors.h"
#include "io/tensors/catalog.h"
#include "takt_manifest.h"

struct takt_source {
    takt_disk *disk;
    uint64_t scratch_before;             /* the arena's `used` before the source */
    char folder[TAKT_PATH_BYTES];        /* or the GGUF file */
    takt_json metadata;                  /* see takt_source_metadata */
    const takt_checkpoint_info *info;    /* null for a model */
    const struct takt_receipt *receipts; /* likewise */
    char alias[TAKT_RENAMED_BYTES], aliased[TAKT_RENAMED_BYTES]; /* see takt_source_alias */

    takt_input *files;
    uint32_t file_count;
    uint32_t current_file; /* whose header is being read */
    takt_input *borrower;  /* files past the first 128 take turns to be open */

    takt_catalog catalog;
    char *buffer; /* of TAKT_HEADER_WINDOW_BYTES */
    takt_arena tokens;
};

/* As takt_model_is_file. */
bool takt_path_is_gguf(takt_disk *disk, const char *path);

/* A source without files yet. */
takt_status takt_source_create(takt_source **source, takt_disk *disk, const char *folder,
                               takt_arena *scratch, takt_error *error);

/* Ends an open call: after a failure, closes *source and gives back its memory. */
takt_status takt_source_conclude(takt_source **source, takt_status status);

/* Copies the name. `files` must have room. */
takt_status takt_source_add_file(takt_source *source, const char *name, takt_error *error);

/* Opens files[index] if it is not open. */
takt_status takt_source_use_file(takt_source *source, uint32_t index, takt_error *error);

/* Opens all files, and shows their tensors to `add`, whose context is the source. */
takt_status takt_source_read_headers(takt_source *source, takt_header_visitor *add,
                                     takt_error *error);

/* Accepts null. */
void takt_source_close(takt_source *source);

/* TAKT_INVALID, naming the tensor, if it lacks this plane or has another shape. */
takt_status takt_source_find(const takt_source *source, const char *name, takt_plane plane,
                             takt_tensor_shape shape, const takt_stored_tensor **tensor,
                             takt_error *error);

/* Where a model's weight lies, whole, in files[file], whose path is its folder and name joined. */
typedef struct takt_tensor_place {
    uint32_t file;
    uint64_t offset, bytes;
    takt_stored stored; /* with its row_bytes */
    const takt_value_map *map;
} takt_tensor_place;

/* Where a vector's element is stored. */
uint64_t takt_vector_place(uint64_t index, takt_stored stored);

/* Element `index` of a vector, as the model means it, from all the vector's stored bytes. */
float takt_vector_element(const void *bytes, takt_stored stored, const takt_value_map *map,
                          uint32_t index);

/* For a weight that takt can read and that is no stack, of a source that is a model. */
takt_tensor_place takt_source_place(const takt_stored_tensor *tensor);

/* Where a tensor's rows from one on lie in a stack, for as many as follow each other there. A
 * tensor that holds no blocks stands for itself. */
typedef struct takt_stacked_rows {
    const takt_stored_tensor *tensor;
    uint32_t row, rows;
} takt_stacked_rows;
takt_stacked_rows takt_stacked_rows_of(const takt_stored_tensor *tensor, uint32_t row);

/* Reads `count` elements of the rectangle, from its element `first`, as fp32. Asserts that they
 * lie within the tensor. */
takt_status takt_source_read(takt_source *source, const takt_stored_tensor *tensor,
                             takt_plane plane, takt_rectangle rectangle, uint64_t first,
                             uint64_t count, float *values, takt_error *error);

/* As takt_source_compare, for tensors of two sources. */
takt_status takt_sources_compare(takt_source *one, const char *one_name, takt_source *other,
                                 const char *other_name, takt_tensor_shape shape, bool *equal,
                                 takt_error *error);

/* Gets a weight's values, some at a time and in order. */
typedef takt_status takt_values_visitor(void *context, const takt_stored_tensor *tensor,
                                        const float *values, uint64_t count, takt_error *error);
enum {
    TAKT_VISIT_VALUES = 64 << 10
};

/* Whether the tensor has a weight plane that takt can read. */
bool takt_source_is_weight(const takt_stored_tensor *tensor);

/* Reads all weights in the catalogue's order, at most TAKT_VISIT_VALUES at a time. */
takt_status takt_source_visit_weights(takt_source *source, takt_arena *scratch,
                                      takt_values_visitor *visit, void *context, takt_error *error);

#endif
