/* Weights that stay as the model's files store them, while a model is described. */
#ifndef TAKT_RUNTIME_MODEL_IN_FILE_H
#define TAKT_RUNTIME_MODEL_IN_FILE_H

#include "io/tensors/weight_map.h"
#include "runtime/model/description.h"

/* The rows of a file that hold a rank's part of a weight. */
typedef struct takt_file_rows {
    uint64_t offset, bytes;
    uint32_t file;
    takt_stored stored;
    const takt_value_map *values;
    /* Unless block_bytes is 0, they are the map's blocks from this one on, and the offset is 0. */
    uint32_t first_block;
    uint64_t block_bytes;
} takt_file_rows;

/* Null, or why the map cannot serve this part. */
const char *takt_file_rows_of(const takt_weight_map *map, const takt_weight_entry *entry,
                              takt_file_rows *rows);

/* Sets lookup_plane and lookup_bytes of the uses that only look rows up. */
void takt_find_lookups(takt_description *description, uint32_t sequences);

#endif
