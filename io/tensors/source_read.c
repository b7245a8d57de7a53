/* Finding tensors in a source, and assembling rectangles from the extents that hold them. */
#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arena/blocks.h"
#include "io/tensors/source.h"

enum {
    /* Reading across a shorter gap between rows costs less than a call for each row. */
    GAP_BYTES = 16 << 10
};

static takt_words shape_words(takt_tensor_shape shape)
{
    takt_words words;
    if (shape.dimensions == 2) {
        (void)snprintf(words.text, sizeof words.text, "the shape [%" PRIu32 ", %" PRIu32 "]",
                       shape.rows, shape.columns);
    } else if (shape.dimensions == 1) {
        (void)snprintf(words.text, sizeof words.text, "the shape [%" PRIu32 "]", shape.columns);
    } else {
        (void)snprintf(words.text, sizeof words.text, "%" PRIu32 " dimensions", shape.dimensions);
    }
    return words;
}

takt_status takt_source_find(const takt_source *source, const char *name, takt_plane plane,
                             takt_tensor_shape shape, const takt_stored_tensor **tensor,
                             takt_error *error)
{
    const takt_stored_tensor *found = takt_catalog_find(&source->catalog, name);
    if (!found && source->alias[0] && strcmp(name, source->alias) == 0) {
        found = takt_catalog_find(&source->catalog, source->aliased);
    }
    const char *remedy = source->info            ? "resume with the model that saved it"
                         : source->metadata.kind ? "download or convert the model again"
                         : strncmp(name, TAKT_LORA_PREFIX, strlen(TAKT_LORA_PREFIX)) == 0
                             ? "check that the adapter was made for this model"
                             : "check that config.json and the weights belong together";
    if (!found || !found->planes[plane]) {
        return takt_fail(error, TAKT_INVALID, "%s: tensor %s%s%s is missing; %s", source->folder,
                         name, found ? "@" : "", found ? takt_plane_name(plane) : "", remedy);
    }
    const takt_extent *extent = found->planes[plane];
    if (extent->type == TAKT_WEIGHT_TYPE_COUNT) {
        takt_error_set(error, TAKT_INVALID,
                       "the dtype of tensor %s is not F32, BF16 or F16; convert the model to one "
                       "of those",
                       name);
        (void)takt_input_blame(&source->files[extent->file], TAKT_INVALID, error);
        return TAKT_INVALID;
    }
    if (memcmp(&found->shape, &shape, sizeof shape) != 0) {
        takt_error_set(error, TAKT_INVALID, "tensor %s has %s, but the model needs %s; %s", name,
                       shape_words(found->shape).text, shape_words(shape).text, remedy);
        (void)takt_input_blame(&source->files[extent->file], TAKT_INVALID, error);
        return TAKT_INVALID;
    }
    *tensor = found;
    return TAKT_OK;
}

static takt_stored stored_of(const takt_extent *extent)
{
    return (takt_stored){extent->type, .paired_rows = extent->paired_rows,
                         .tiled_rows = extent->tiled_rows, .tiled_columns = extent->tiled_columns};
}

static bool has_rows_in_order(const takt_extent *extent)
{
    return extent->paired_rows == 0 && takt_tiling_end(extent->tiled_rows) == 0;
}

takt_tensor_place takt_source_place(const takt_stored_tensor *tensor)
{
    const takt_extent *extent = tensor->planes[TAKT_PLANE_WEIGHT];
    assert(takt_source_is_weight(tensor) && !extent->next);
    uint64_t row_bytes =
        takt_stored_bytes((takt_stored){.type = extent->type}, 1, tensor->shape.columns);
    takt_stored stored = stored_of(extent);
    stored.row_bytes = (uint32_t)row_bytes;
    return (takt_tensor_place){extent->file, extent->offset, row_bytes * tensor->shape.rows, stored,
                               extent->map};
}

uint64_t takt_vector_place(uint64_t index, takt_stored stored)
{
    return takt_stored_row(stored, index);
}

float takt_vector_element(const void *bytes, takt_stored stored, const takt_value_map *map,
                          uint32_t index)
{
    float value = 0;
    takt_stored_widen(stored.type, bytes, takt_vector_place(index, stored), 1, &value);
    return map ? map->from_file(value) : value;
}

/* `count` values that follow each other, from the value `first` of the blocks at `offset`. */
static takt_status read_run(takt_source *source, const takt_extent *extent, uint64_t offset,
                            uint64_t first, uint64_t count, float *values, takt_error *error)
{
    const takt_input *file = &source->files[extent->file];
    const takt_weight_block *block = takt_weight_block_of(extent->type);
    if (extent->type == TAKT_WEIGHT_FP32) {
        return takt_input_read(file, offset + first * block->bytes, values, count * block->bytes,
                               error);
    }
    const uint64_t most = (uint64_t)(TAKT_HEADER_WINDOW_BYTES / block->bytes) * block->values;
    for (uint64_t done = 0; done < count;) {
        uint64_t before = (first + done) % block->values;
        uint64_t part = takt_min(count - done, most - before);
        takt_status status = takt_input_read(
            file, offset + (first + done) / block->values * block->bytes, source->buffer,
            takt_divide_up(before + part, block->values) * block->bytes, error);
        if (status != TAKT_OK) {
            return status;
        }
        takt_stored_widen(extent->type, source->buffer, before, part, values + done);
        done += part;
    }
    return TAKT_OK;
}

/* `part` lies within the extent; its rows go `stride` values apart. */
static takt_status read_part(takt_source *source, const takt_extent *extent, takt_rectangle part,
                             float *values, uint64_t stride, takt_error *error)
{
    const takt_weight_block *block = takt_weight_block_of(extent->type);
    const takt_stored stored = stored_of(extent);
    const takt_tiling tiling = stored.tiled_columns;
    const uint64_t width = extent->rectangle.columns;
    const uint64_t top = part.row - extent->rectangle.row;
    const uint64_t left = part.column - extent->rectangle.column;
    if (part.columns == width && stride == width && has_rows_in_order(extent) &&
        takt_tiling_end(tiling) == 0) {
        return read_run(source, extent, extent->offset, top * width, takt_rectangle_elements(part),
                        values, error);
    }
    uint64_t row_bytes = width / block->values * block->bytes;
    uint64_t batch = TAKT_HEADER_WINDOW_BYTES / row_bytes;
    bool row_by_row = batch < 2 || !has_rows_in_order(extent) ||
                      (width - part.columns) / block->values * block->bytes > GAP_BYTES;
    takt_status status = TAKT_OK;
    for (uint64_t row = 0; row_by_row && status == TAKT_OK && row < part.rows; row++) {
        uint64_t offset = extent->offset + takt_stored_row_offset(stored, width, top + row);
        for (uint64_t done = 0, run = 0; status == TAKT_OK && done < part.columns; done += run) {
            run = takt_tiled_run(tiling, left + done, part.columns - done);
            status = read_run(source, extent, offset, takt_tiled_place(tiling, left + done), run,
                              values + row * stride + done, error);
        }
    }
    for (uint64_t row = 0; !row_by_row && status == TAKT_OK && row < part.rows; row += batch) {
        uint64_t rows = takt_min(batch, part.rows - row);
        status =
            takt_input_read(&source->files[extent->file], extent->offset + (top + row) * row_bytes,
                            source->buffer, rows * row_bytes, error);
        for (uint64_t at = 0; status == TAKT_OK && at < rows; at++) {
            takt_stored_widen_row(stored, source->buffer + at * row_bytes, left, part.columns,
                                  values + (row + at) * stride);
        }
    }
    return status;
}

static takt_status read_rectangle(takt_source *source, const takt_extent *extent,
                                  takt_rectangle wanted, float *values, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (; status == TAKT_OK && extent && extent->rectangle.row < wanted.row + wanted.rows;
         extent = extent->next) {
        takt_rectangle part = takt_rectangle_overlap(wanted, extent->rectangle);
        if (part.rows == 0) {
            continue;
        }
        uint64_t place =
            (uint64_t)(part.row - wanted.row) * wanted.columns + (part.column - wanted.column);
        status = takt_source_use_file(source, extent->file, error);
        if (status == TAKT_OK) {
            status = read_part(source, extent, part, values + place, wanted.columns, error);
        }
    }
    return status;
}

/* Of a vector that is not stored as it is meant. */
static takt_status read_elements(takt_source *source, const takt_extent *extent, uint64_t first,
                                 uint64_t count, float *values, takt_error *error)
{
    const uint64_t run = has_rows_in_order(extent) ? count : 1;
    takt_status status = takt_source_use_file(source, extent->file, error);
    for (uint64_t at = 0; status == TAKT_OK && at < count; at += run) {
        status =
            read_run(source, extent, extent->offset,
                     takt_vector_place(first + at, stored_of(extent)), run, values + at, error);
    }
    for (uint64_t at = 0; status == TAKT_OK && extent->map && at < count; at++) {
        values[at] = extent->map->from_file(values[at]);
    }
    return status;
}

takt_status takt_source_read(takt_source *source, const takt_stored_tensor *tensor,
                             takt_plane plane, takt_rectangle rectangle, uint64_t first,
                             uint64_t count, float *values, takt_error *error)
{
    assert(tensor->planes[plane] && takt_rectangle_fits(rectangle, tensor->shape));
    assert(takt_size_add(first, count) <= takt_rectangle_elements(rectangle));
    const takt_extent *extent = tensor->planes[plane];
    if (tensor->shape.dimensions == 1 && (extent->map || !has_rows_in_order(extent))) {
        return read_elements(source, extent, rectangle.column + first, count, values, error);
    }
    takt_status status = TAKT_OK;
    /* At most three rectangles: the end of a row, whole rows, and the start of a row. */
    for (uint64_t done = 0; status == TAKT_OK && done < count;) {
        uint32_t column = (uint32_t)((first + done) % rectangle.columns);
        takt_rectangle next = {
            .row = rectangle.row + (uint32_t)((first + done) / rectangle.columns),
            .rows = column > 0 ? 1 : (uint32_t)takt_max(1, (count - done) / rectangle.columns),
            .column = rectangle.column + column,
            .columns = (uint32_t)takt_min(rectangle.columns - column, count - done),
        };
        status = read_rectangle(source, tensor->planes[plane], next, values + done, error);
        done += takt_rectangle_elements(next);
    }
    return status;
}

bool takt_source_is_weight(const takt_stored_tensor *tensor)
{
    const takt_extent *extent = tensor->planes[TAKT_PLANE_WEIGHT];
    return extent && extent->type != TAKT_WEIGHT_TYPE_COUNT && tensor->shape.rows > 0;
}

takt_status takt_source_visit_weights(takt_source *source, takt_arena *scratch,
                                      takt_values_visitor *visit, void *context, takt_error *error)
{
    float *values = TAKT_SCRATCH(scratch, float, TAKT_VISIT_VALUES);
    if (!values) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_status status = TAKT_OK;
    for (const takt_stored_tensor *tensor = source->catalog.first; tensor; tensor = tensor->next) {
        takt_rectangle whole = takt_rectangle_whole(tensor->shape);
        uint64_t total = takt_source_is_weight(tensor) ? takt_rectangle_elements(whole) : 0;
        for (uint64_t first = 0; status == TAKT_OK && first < total; first += TAKT_VISIT_VALUES) {
            uint64_t count = takt_min(TAKT_VISIT_VALUES, total - first);
            status = takt_source_read(source, tensor, TAKT_PLANE_WEIGHT, whole, first, count,
                                      values, error);
            status = status == TAKT_OK ? visit(context, tensor, values, count, error) : status;
        }
    }
    return status;
}

const char *takt_source_folder(const takt_source *source)
{
    return source->folder;
}

bool takt_source_has(const takt_source *source, const char *name)
{
    return takt_catalog_find(&source->catalog, name) != NULL;
}

takt_json takt_source_metadata(const takt_source *source)
{
    return source->metadata;
}

uint32_t takt_source_rows(const takt_source *source, const char *name)
{
    const takt_stored_tensor *tensor = takt_catalog_find(&source->catalog, name);
    return tensor ? tensor->shape.rows : 0;
}

uint32_t takt_source_columns(const takt_source *source, const char *name)
{
    const takt_stored_tensor *tensor = takt_catalog_find(&source->catalog, name);
    return tensor ? tensor->shape.columns : 0;
}

void takt_source_map_values(takt_source *source, const char *name, const takt_value_map *map)
{
    const takt_stored_tensor *tensor = takt_catalog_find(&source->catalog, name);
    assert(tensor && (!map || tensor->shape.dimensions == 1));
    tensor->planes[TAKT_PLANE_WEIGHT]->map = map;
}

takt_status takt_source_read_vector(takt_source *source, const char *name, uint32_t count,
                                    float *values, takt_error *error)
{
    const takt_tensor_shape shape = {1, 1, count};
    const takt_stored_tensor *tensor = NULL;
    takt_status status = takt_source_find(source, name, TAKT_PLANE_WEIGHT, shape, &tensor, error);
    return status == TAKT_OK
               ? takt_source_read(source, tensor, TAKT_PLANE_WEIGHT, takt_rectangle_whole(shape), 0,
                                  count, values, error)
               : status;
}

takt_status takt_source_rename(takt_source *source, const char *stored, const char *name,
                               uint32_t paired_rows, takt_error *error)
{
    takt_stored_tensor *tensor = takt_catalog_find(&source->catalog, stored);
    assert(source->metadata.kind && tensor);
    assert(paired_rows == 0 ||
           (paired_rows % 2 == 0 &&
            (tensor->shape.dimensions == 1 ? tensor->shape.columns : tensor->shape.rows) %
                    paired_rows ==
                0));
    if (takt_source_has(source, name)) {
        return takt_fail(error, TAKT_INVALID,
                         "%s has both %s and %s; download or convert the model again",
                         source->folder, stored, name);
    }
    takt_catalog_rename(&source->catalog, tensor, name);
    tensor->planes[TAKT_PLANE_WEIGHT]->paired_rows = paired_rows;
    return TAKT_OK;
}

void takt_source_deepen(takt_source *source, const char *name, uint32_t depth)
{
    takt_stored_tensor *tensor = takt_catalog_find(&source->catalog, name);
    if (tensor && depth > 0 && tensor->shape.rows % depth == 0) {
        tensor->depth = depth;
    }
}

void takt_source_tile(takt_source *source, const char *name, takt_tiling rows, takt_tiling columns)
{
    const takt_stored_tensor *tensor = takt_catalog_find(&source->catalog, name);
    assert(tensor);
    tensor->planes[TAKT_PLANE_WEIGHT]->tiled_rows = rows;
    tensor->planes[TAKT_PLANE_WEIGHT]->tiled_columns = columns;
}

takt_status takt_source_cut(takt_source *source, const char *stored, uint32_t rows,
                            const char *name, takt_error *error)
{
    takt_stored_tensor *tensor = takt_catalog_find(&source->catalog, stored);
    assert(tensor && tensor->shape.rows > rows);
    takt_tensor_shape shape = tensor->shape;
    takt_extent rest = *tensor->planes[TAKT_PLANE_WEIGHT];
    rest.rectangle.rows = shape.rows -= rows;
    rest.offset += (uint64_t)rows * takt_source_place(tensor).stored.row_bytes;
    takt_status status = takt_source_rename(source, stored, name, 0, error);
    if (status == TAKT_OK) {
        status = takt_catalog_add(&source->catalog, stored, shape, TAKT_PLANE_WEIGHT, rest, error);
    }
    if (status == TAKT_OK) {
        source->catalog.last->is_rest = true;
        tensor->uncut_rows = tensor->shape.rows;
        tensor->shape.rows = tensor->planes[TAKT_PLANE_WEIGHT]->rectangle.rows = rows;
    }
    return status;
}

void takt_source_alias(takt_source *source, const char *name, const char *stored)
{
    (void)snprintf(source->alias, sizeof source->alias, "%s", name);
    (void)snprintf(source->aliased, sizeof source->aliased, "%s", stored);
}

takt_status takt_source_claim(takt_source *source, const char *name, uint32_t rows,
                              uint32_t columns, takt_error *error)
{
    takt_tensor_shape shape = {rows ? 2 : 1, rows ? rows : 1, columns};
    const takt_stored_tensor *found = NULL;
    takt_status status = takt_source_find(source, name, TAKT_PLANE_WEIGHT, shape, &found, error);
    if (status == TAKT_OK) {
        takt_catalog_find(&source->catalog, found->name)->claimed = true;
    }
    return status;
}

void takt_source_claim_all(takt_source *source, const char *start)
{
    for (takt_stored_tensor *tensor = source->catalog.first; tensor; tensor = tensor->next) {
        tensor->claimed |= strncmp(tensor->name, start, strlen(start)) == 0;
    }
}

const char *takt_source_unclaimed(const takt_source *source, bool (*counts)(const char *name))
{
    const takt_stored_tensor *tensor = source->catalog.first;
    while (tensor && (tensor->claimed || !counts(tensor->name))) {
        tensor = tensor->next;
    }
    return tensor ? tensor->name : NULL;
}

takt_status takt_sources_compare(takt_source *one, const char *one_name, takt_source *other,
                                 const char *other_name, takt_tensor_shape shape, bool *equal,
                                 takt_error *error)
{
    enum {
        PART_VALUES = 2048
    };
    const takt_rectangle whole = takt_rectangle_whole(shape);
    const uint64_t total = takt_rectangle_elements(whole);
    float values[2][PART_VALUES] = {{0}};
    *equal = true;
    for (uint64_t first = 0; *equal && first < total; first += PART_VALUES) {
        uint64_t count = takt_min(PART_VALUES, total - first);
        for (size_t i = 0; i < 2; i++) {
            takt_source *source = i ? other : one;
            const takt_stored_tensor *tensor = NULL;
            takt_status status = takt_source_find(source, i ? other_name : one_name,
                                                  TAKT_PLANE_WEIGHT, shape, &tensor, error);
            if (status == TAKT_OK) {
                status = takt_source_read(source, tensor, TAKT_PLANE_WEIGHT, whole, first, count,
                                          values[i], error);
            }
            if (status != TAKT_OK) {
                return status;
            }
        }
        for (uint64_t at = 0; at < count; at++) {
            *equal &= values[0][at] == values[1][at];
        }
    }
    return TAKT_OK;
}

takt_status takt_source_compare(takt_source *source, const char *one, const char *other,
                                uint32_t rows, uint32_t columns, bool *equal, takt_error *error)
{
    return takt_sources_compare(source, one, source, other, (takt_tensor_shape){2, rows, columns},
                                equal, error);
}
