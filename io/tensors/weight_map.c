#include "io/tensors/weight_map.h"

#include <string.h>

#include "arena/mix.h"

static takt_status add_file(takt_weight_map *map, takt_source *source, takt_arena *arena,
                            takt_error *error)
{
    const takt_input *input = &source->files[map->file_count];
    char path[TAKT_PATH_BYTES];
    takt_status status = takt_source_use_file(source, map->file_count, error);
    if (status == TAKT_OK) {
        status = takt_access_join(path, input->folder, input->name, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    char *copy = TAKT_SCRATCH(arena, char, strlen(path) + 1);
    if (!copy) {
        return takt_scratch_exhausted(arena, error);
    }
    takt_mapped_file *file = &map->files[map->file_count++];
    file->path = memcpy(copy, path, strlen(path) + 1);
    int result = TAKT_ACCESS(source->disk, describe, input->handle, &file->facts);
    return result < 0 ? takt_fs_fail(error, result, "open", path) : TAKT_OK;
}

static const takt_mapped_tensor *find(const takt_weight_map *map, const char *name)
{
    uint64_t key = takt_mix_text(0, name);
    for (uint32_t i = 0; i < map->tensor_count; i++) {
        if (map->tensors[i].key == key) {
            return &map->tensors[i];
        }
    }
    return NULL;
}

/* One that takt cannot read is left out, and is missed by the model that wants it. */
static void add_tensor(takt_weight_map *map, const takt_stored_tensor *tensor, const char *name)
{
    if (!takt_source_is_weight(tensor)) {
        return;
    }
    takt_tensor_place place = takt_source_place(tensor);
    if (place.bytes / tensor->shape.rows <= TAKT_WIDEST_ROW_BYTES) {
        map->widest_row_bytes = takt_max32(map->widest_row_bytes, place.stored.row_bytes);
        map->tensors[map->tensor_count++] =
            (takt_mapped_tensor){takt_mix_text(0, name), place.offset, place.file,
                                 tensor->shape,          place.stored, .values = place.map};
    }
}

/* `holder` has its first block. One whose blocks differ in their type is left out. */
static void add_stack(takt_weight_map *map, const takt_stored_tensor *stack,
                      const takt_stored_tensor *holder)
{
    takt_tensor_place place = takt_source_place(holder);
    const takt_extent *first = stack->planes[TAKT_PLANE_WEIGHT];
    takt_mapped_tensor tensor = {
        takt_mix_text(0, stack->name),  first->offset, first->file, stack->shape, place.stored,
        .first_block = map->block_count};
    uint32_t count = 0;
    for (const takt_extent *at = first; at; at = at->next, count++) {
        if (at->type != place.stored.type || at->rectangle.row != count * holder->block_rows) {
            return;
        }
        if (at->file != first->file ||
            at->offset != first->offset + (uint64_t)at->rectangle.row * place.stored.row_bytes) {
            tensor.block_rows = holder->block_rows;
        }
        map->blocks[map->block_count + count] = (takt_mapped_block){at->offset, at->file};
    }
    if (count * holder->block_rows == stack->shape.rows &&
        place.bytes / holder->shape.rows <= TAKT_WIDEST_ROW_BYTES) {
        map->widest_row_bytes = takt_max32(map->widest_row_bytes, place.stored.row_bytes);
        map->block_count += tensor.block_rows > 0 ? count : 0;
        map->tensors[map->tensor_count++] = tensor;
    }
}

takt_status takt_weight_map_fill(takt_weight_map *map, takt_source *source, takt_arena *arena,
                                 takt_error *error)
{
    uint64_t count = 1;
    uint64_t blocks = 1;
    for (const takt_stored_tensor *tensor = source->catalog.first; tensor; tensor = tensor->next) {
        count += !tensor->stacks[0] ? 1 : tensor->stack_row == 0 ? 2 : 0;
        blocks += tensor->stacks[0] ? tensor->shape.rows / tensor->block_rows : 0;
    }
    *map = (takt_weight_map){.files = TAKT_SCRATCH(arena, takt_mapped_file, source->file_count),
                             .tensors = TAKT_SCRATCH(arena, takt_mapped_tensor, count),
                             .blocks = TAKT_SCRATCH(arena, takt_mapped_block, blocks)};
    takt_status status =
        map->files && map->tensors && map->blocks ? TAKT_OK : takt_scratch_exhausted(arena, error);
    while (status == TAKT_OK && map->file_count < source->file_count) {
        status = add_file(map, source, arena, error);
    }
    for (const takt_stored_tensor *tensor = source->catalog.first; status == TAKT_OK && tensor;
         tensor = tensor->next) {
        for (size_t i = 0; i < 2 && tensor->stacks[i] && tensor->stack_row == 0; i++) {
            add_stack(map, tensor->stacks[i], tensor);
        }
        if (!tensor->stacks[0]) {
            add_tensor(map, tensor, tensor->name);
        }
        if (source->alias[0] && !takt_source_has(source, source->alias) &&
            strcmp(tensor->name, source->aliased) == 0) {
            add_tensor(map, tensor, source->alias);
        }
    }
    return status;
}

bool takt_weight_map_find(const takt_weight_map *map, const char *name, takt_tensor_shape shape,
                          takt_mapped_tensor *tensor)
{
    if (map->file_count == 0) {
        takt_stored stored = {.type = map->assumed_type};
        uint64_t row_bytes = takt_stored_row_bytes(stored, shape.columns);
        stored.row_bytes = (uint32_t)row_bytes;
        *tensor = (takt_mapped_tensor){.shape = shape, .stored = stored};
        return row_bytes <= TAKT_WIDEST_ROW_BYTES;
    }
    const takt_mapped_tensor *found = find(map, name);
    if (!found || memcmp(&found->shape, &shape, sizeof shape) != 0) {
        return false;
    }
    *tensor = *found;
    return true;
}
