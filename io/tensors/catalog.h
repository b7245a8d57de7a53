/* Which files hold which parts of which tensors. It lives in scratch memory, taken as it grows. */
#ifndef TAKT_IO_TENSORS_CATALOG_H
#define TAKT_IO_TENSORS_CATALOG_H

#include "arena/arena.h"
#include "io/format/tensor.h"
#include "takt_stored.h"

/* A rectangle of a tensor, stored row by row. */
typedef struct takt_extent {
    struct takt_extent *next;
    takt_rectangle rectangle;
    uint64_t offset;
    uint32_t file;
    takt_weight_type type; /* TAKT_WEIGHT_TYPE_COUNT for one that takt cannot read */
    uint32_t paired_rows;  /* as in takt_stored */
    takt_tiling tiled_rows, tiled_columns; /* likewise */
    const struct takt_value_map *map;      /* of a vector; null for none */
} takt_extent;

typedef struct takt_stored_tensor {
    struct takt_stored_tensor *next; /* in the order of adding */
    struct takt_stored_tensor *next_in_bucket;
    takt_extent *planes[TAKT_PLANE_COUNT];
    takt_tensor_shape shape;
    uint32_t depth; /* as in tensor.h */
    /* Set if it holds blocks of one stack, or of two by turns; see takt_stacking. */
    const struct takt_stored_tensor *stacks[2];
    uint32_t stack_row, block_rows;
    bool is_stack;       /* then it is found by its name, but is not in the order of adding */
    uint32_t uncut_rows; /* what it had before takt_source_cut; else 0 */
    bool is_rest;        /* of such a cut */
    bool claimed;        /* by takt_source_claim */
    char name[];
} takt_stored_tensor;

/* Set `scratch` and zero the rest. */
typedef struct takt_catalog {
    takt_arena *scratch; /* needed only while adding and settling */
    size_t name_bytes;   /* the least room for a name, for takt_catalog_rename */
    unsigned char *spare;
    size_t spare_bytes;
    takt_stored_tensor *first;
    takt_stored_tensor *last;
    takt_stored_tensor *buckets[4096];
} takt_catalog;

/* Small blocks without the arena's guard after each. Null if scratch memory is exhausted. */
void *takt_catalog_take(takt_catalog *catalog, size_t bytes);

takt_stored_tensor *takt_catalog_find(const takt_catalog *catalog, const char *name);

/* Copies the name and the extent. TAKT_INVALID if the tensor is known with another shape. */
takt_status takt_catalog_add(takt_catalog *catalog, const char *name, takt_tensor_shape shape,
                             takt_plane plane, takt_extent extent, takt_error *error);

/* The same for a weight that is one extent, and has a new name. */
takt_status takt_catalog_add_whole(takt_catalog *catalog, const char *name, uint32_t depth,
                                   takt_extent extent, takt_tensor_shape shape, takt_error *error);

/* Each makes one of a new name, without extents. Null if scratch memory is exhausted. */
takt_stored_tensor *takt_catalog_add_tensor(takt_catalog *catalog, const char *name,
                                            takt_tensor_shape shape);
takt_stored_tensor *takt_catalog_add_stack(takt_catalog *catalog, const char *name,
                                           takt_tensor_shape shape);

void takt_catalog_make_stack(takt_catalog *catalog, takt_stored_tensor *tensor);

/* Puts the extents of its weight in the order of their rows. */
takt_status takt_catalog_sort(takt_catalog *catalog, takt_stored_tensor *tensor, takt_error *error);

/* The name must be new, and fit `name_bytes`. */
void takt_catalog_rename(takt_catalog *catalog, takt_stored_tensor *tensor, const char *name);

/* Drops extents that repeat another, and checks that the rest of each plane tile their tensor. */
takt_status takt_catalog_settle(takt_catalog *catalog, takt_error *error);

/* Without rows or columns if they are apart. */
takt_rectangle takt_rectangle_overlap(takt_rectangle a, takt_rectangle b);

#endif
