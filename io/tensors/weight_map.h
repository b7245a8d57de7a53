/* Where a model's files hold each tensor, and in which type. It is plain data, and holds no file
 * open, so that compiling can depend on it. */
#ifndef TAKT_IO_TENSORS_WEIGHT_MAP_H
#define TAKT_IO_TENSORS_WEIGHT_MAP_H

#include "io/tensors/source.h"
#include "takt_stored.h"

#define TAKT_WIDEST_ROW_BYTES (64U << 20)

typedef struct takt_mapped_file {
    const char *path;
    takt_file_facts facts; /* when it was mapped */
} takt_mapped_file;

/* One of the blocks of a stack whose blocks lie apart. */
typedef struct takt_mapped_block {
    uint64_t offset;
    uint32_t file;
} takt_mapped_block;

typedef struct takt_mapped_tensor {
    uint64_t key; /* a hash of its name */
    uint64_t offset;
    uint32_t file;
    takt_tensor_shape shape;
    takt_stored stored; /* with row_bytes set */
    const takt_value_map *values;
    uint32_t first_block, block_rows; /* in place of its offset and file, unless block_rows is 0 */
} takt_mapped_tensor;

typedef struct takt_weight_map {
    takt_mapped_file *files;
    takt_mapped_tensor *tensors;
    takt_mapped_block *blocks;
    uint32_t file_count, tensor_count, block_count;
    uint32_t widest_row_bytes;
    /* Without files, every tensor is taken to be there in this type. That is enough for a plan. */
    takt_weight_type assumed_type;
} takt_weight_map;

/* Fills *map from a model's source, with tables from `arena`. */
takt_status takt_weight_map_fill(takt_weight_map *map, takt_source *source, takt_arena *arena,
                                 takt_error *error);

/* False if the map has no such tensor of this shape. */
bool takt_weight_map_find(const takt_weight_map *map, const char *name, takt_tensor_shape shape,
                          takt_mapped_tensor *tensor);

#endif
