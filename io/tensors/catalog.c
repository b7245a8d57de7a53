#include "io/tensors/catalog.h"

#include <assert.h>
#include <string.h>

#include "arena/mix.h"
#include "arena/sort.h"

enum {
    CHUNK_BYTES = 16 << 10
};

void *takt_catalog_take(takt_catalog *catalog, size_t bytes)
{
    bytes = takt_round_up(bytes, sizeof(uint64_t));
    if (bytes > catalog->spare_bytes) {
        size_t chunk_bytes = takt_max(bytes, CHUNK_BYTES);
        unsigned char *chunk = TAKT_SCRATCH(catalog->scratch, unsigned char, chunk_bytes);
        if (!chunk) {
            return NULL;
        }
        catalog->spare = chunk;
        catalog->spare_bytes = chunk_bytes;
    }
    catalog->spare += bytes;
    catalog->spare_bytes -= bytes;
    return catalog->spare - bytes;
}

static size_t bucket_of(const takt_catalog *catalog, const char *name)
{
    return takt_mix_text(0, name) % TAKT_COUNT_OF(catalog->buckets);
}

takt_stored_tensor *takt_catalog_find(const takt_catalog *catalog, const char *name)
{
    takt_stored_tensor *tensor = catalog->buckets[bucket_of(catalog, name)];
    while (tensor && strcmp(tensor->name, name) != 0) {
        tensor = tensor->next_in_bucket;
    }
    return tensor;
}

static void give_name(takt_catalog *catalog, takt_stored_tensor *tensor, const char *name)
{
    takt_stored_tensor **bucket = &catalog->buckets[bucket_of(catalog, name)];
    memcpy(tensor->name, name, strlen(name) + 1);
    tensor->next_in_bucket = *bucket;
    *bucket = tensor;
}

void takt_catalog_rename(takt_catalog *catalog, takt_stored_tensor *tensor, const char *name)
{
    assert(strlen(name) < catalog->name_bytes);
    takt_stored_tensor **link = &catalog->buckets[bucket_of(catalog, tensor->name)];
    while (*link != tensor) {
        link = &(*link)->next_in_bucket;
    }
    *link = tensor->next_in_bucket;
    give_name(catalog, tensor, name);
}

takt_stored_tensor *takt_catalog_add_stack(takt_catalog *catalog, const char *name,
                                           takt_tensor_shape shape)
{
    size_t name_bytes = takt_max(strlen(name) + 1, catalog->name_bytes);
    takt_stored_tensor *tensor = takt_catalog_take(catalog, sizeof *tensor + name_bytes);
    if (tensor) {
        tensor->shape = shape;
        tensor->is_stack = true;
        give_name(catalog, tensor, name);
    }
    return tensor;
}

takt_stored_tensor *takt_catalog_add_tensor(takt_catalog *catalog, const char *name,
                                            takt_tensor_shape shape)
{
    takt_stored_tensor *tensor = takt_catalog_add_stack(catalog, name, shape);
    if (tensor) {
        tensor->is_stack = false;
        *(catalog->last ? &catalog->last->next : &catalog->first) = tensor;
        catalog->last = tensor;
    }
    return tensor;
}

void takt_catalog_make_stack(takt_catalog *catalog, takt_stored_tensor *tensor)
{
    if (tensor->is_stack) {
        return;
    }
    takt_stored_tensor *earlier = NULL;
    takt_stored_tensor **link = &catalog->first;
    while (*link != tensor) {
        earlier = *link;
        link = &earlier->next;
    }
    *link = tensor->next;
    catalog->last = catalog->last == tensor ? earlier : catalog->last;
    tensor->is_stack = true;
}

takt_status takt_catalog_add(takt_catalog *catalog, const char *name, takt_tensor_shape shape,
                             takt_plane plane, takt_extent extent, takt_error *error)
{
    takt_stored_tensor *tensor = takt_catalog_find(catalog, name);
    tensor = tensor ? tensor : takt_catalog_add_tensor(catalog, name, shape);
    takt_extent *copy = takt_catalog_take(catalog, sizeof *copy);
    if (!tensor || !copy) {
        return takt_scratch_exhausted(catalog->scratch, error);
    }
    if (memcmp(&tensor->shape, &shape, sizeof shape) != 0) {
        return takt_fail(error, TAKT_INVALID, "the pieces of %s disagree about its shape", name);
    }
    *copy = extent;
    copy->next = tensor->planes[plane];
    tensor->planes[plane] = copy;
    return TAKT_OK;
}

takt_status takt_catalog_add_whole(takt_catalog *catalog, const char *name, uint32_t depth,
                                   takt_extent extent, takt_tensor_shape shape, takt_error *error)
{
    takt_status status = takt_catalog_add(catalog, name, shape, TAKT_PLANE_WEIGHT, extent, error);
    if (status == TAKT_OK) {
        catalog->last->depth = depth;
    }
    return status;
}

takt_rectangle takt_rectangle_overlap(takt_rectangle a, takt_rectangle b)
{
    uint32_t row = takt_max32(a.row, b.row);
    uint32_t column = takt_max32(a.column, b.column);
    uint32_t row_end = takt_min32(a.row + a.rows, b.row + b.rows);
    uint32_t column_end = takt_min32(a.column + a.columns, b.column + b.columns);
    if (row >= row_end || column >= column_end) {
        return (takt_rectangle){0};
    }
    return (takt_rectangle){row, row_end - row, column, column_end - column};
}

static takt_status sort_extents(takt_extent **list, takt_arena *scratch, takt_error *error)
{
    uint32_t count = 0;
    for (const takt_extent *extent = *list; extent; extent = extent->next) {
        count++;
    }
    uint64_t used = scratch->used;
    takt_keyed *order = TAKT_SCRATCH(scratch, takt_keyed, (uint64_t)2 * count);
    takt_extent **extents = TAKT_SCRATCH(scratch, takt_extent *, count);
    takt_arena_rewind(scratch, used);
    if (!order || !extents) {
        return takt_scratch_exhausted(scratch, error);
    }
    uint32_t index = 0;
    for (takt_extent *extent = *list; extent; extent = extent->next, index++) {
        uint64_t key = (uint64_t)extent->rectangle.row << 32 | extent->rectangle.column;
        order[index] = (takt_keyed){key, index};
        extents[index] = extent;
    }
    takt_sort(order, order + count, count);
    for (index = 0; index < count; index++) {
        *list = extents[order[index].index];
        list = &(*list)->next;
    }
    *list = NULL;
    return TAKT_OK;
}

takt_status takt_catalog_sort(takt_catalog *catalog, takt_stored_tensor *tensor, takt_error *error)
{
    return sort_extents(&tensor->planes[TAKT_PLANE_WEIGHT], catalog->scratch, error);
}

/* Sorted by row, an extent can only meet those that follow it within its own rows. */
static bool extents_tile(takt_extent *extent, takt_tensor_shape shape)
{
    uint64_t covered = 0;
    for (; extent; extent = extent->next) {
        takt_rectangle own = extent->rectangle;
        while (extent->next && memcmp(&extent->next->rectangle, &own, sizeof own) == 0) {
            extent->next = extent->next->next;
        }
        for (const takt_extent *other = extent->next;
             other && other->rectangle.row < own.row + own.rows; other = other->next) {
            if (takt_rectangle_overlap(own, other->rectangle).rows > 0) {
                return false;
            }
        }
        covered += takt_rectangle_elements(own);
    }
    return covered == takt_rectangle_elements(takt_rectangle_whole(shape));
}

takt_status takt_catalog_settle(takt_catalog *catalog, takt_error *error)
{
    for (takt_stored_tensor *tensor = catalog->first; tensor; tensor = tensor->next) {
        for (takt_plane plane = 0; plane < TAKT_PLANE_COUNT; plane++) {
            takt_extent **list = &tensor->planes[plane];
            bool several = *list && (*list)->next;
            takt_status status = several ? sort_extents(list, catalog->scratch, error) : TAKT_OK;
            if (status != TAKT_OK) {
                return status;
            }
            if (*list && !extents_tile(*list, tensor->shape)) {
                return takt_fail(error, TAKT_INVALID, "the pieces of %s@%s overlap or leave a gap",
                                 tensor->name, takt_plane_name(plane));
            }
        }
    }
    return TAKT_OK;
}
