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
    takt_weight_type type;            /* TAKT_WEIGHT_TYPE_COUNT for one that takt cannot read */
    uint32_t paired_rows;             /* as in takt_stored */
    const struct takt_value_map *map; /* of a vector; null for none */
} takt_extent;

typedef struct takt_stored_tensor {
    struct takt_stored_tensor *next; /* in the order of adding */
    struct takt_stored_tensor *next_in_bucket;
    takt_extent *planes[TAKT_PLANE_COUNT];
    takt_tensor_shape shape;
    bool claimed; /* by takt_source_claim */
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

/* The name must be new, and fit `name_bytes`. */
void takt_catalog_rename(takt_catalog *catalog, takt_stored_tensor *tensor, const char *name);

/* Drops extents that repeat another, and checks that the rest of each plane tile their tensor. */
takt_status takt_catalog_settle(takt_catalog *catalog, takt_error *error);

/* Without rows or columns if they are apart. */
takt_rectangle takt_rectangle_overlap(takt_rectangle a, takt_rectangle b);

#endif
