#include "runtime/model/in_file.h"

#include "io/tensors/model_folder.h"
#include "takt_weight_map.h"

typedef struct mapping {
    const takt_model *model;
    takt_weight_map *map;
    takt_arena memory;
} mapping;

static takt_status read_dtype(void *context, takt_json config, takt_error *error)
{
    (void)error;
    takt_json dtype = takt_json_member(config, "dtype");
    dtype = takt_json_is_set(dtype) ? dtype : takt_json_member(config, "torch_dtype");
    ((mapping *)context)->map->assumed_type = takt_json_equals(dtype, "bfloat16") ? TAKT_WEIGHT_BF16
                                              : takt_json_equals(dtype, "float16")
                                                  ? TAKT_WEIGHT_FP16
                                                  : TAKT_WEIGHT_FP32;
    return TAKT_OK;
}

static takt_status map_source(mapping *self, takt_source *source, takt_error *error)
{
    const takt_model *model = self->model;
    const takt_arena *scratch = source->catalog.scratch;
    /* Whether the model's settings may differ is for the load to say. */
    takt_status status =
        model->accept_folder
            ? model->accept_folder(model->context, source, true, scratch->base + scratch->used,
                                   scratch->capacity - scratch->used, error)
            : TAKT_OK;
    return status == TAKT_OK ? takt_weight_map_fill(self->map, source, &self->memory, error)
                             : status;
}

takt_status takt_weight_map_read(takt_config *config, const char *path, takt_weights_need need,
                                 void *memory, size_t memory_bytes, void *scratch,
                                 size_t scratch_bytes, takt_error *error)
{
    mapping self = {&config->model, .memory = takt_arena_over(memory, memory_bytes)};
    self.map = TAKT_SCRATCH(&self.memory, takt_weight_map, 1);
    if (!self.map) {
        return takt_scratch_exhausted(&self.memory, error);
    }
    /* The model reads the folder too, so mapping is no callback of that read. */
    takt_model_reader reader = {.read_config = read_dtype, .context = &self};
    takt_arena arena = takt_arena_over(scratch, scratch_bytes);
    takt_source *source = NULL;
    takt_status status = takt_model_folder_open(&source, path, need, &reader, &arena, error);
    status = status == TAKT_OK && source ? map_source(&self, source, error) : status;
    takt_source_close(source);
    config->weight_map = status == TAKT_OK ? self.map : NULL;
    return status;
}

const char *takt_file_rows_of(const takt_weight_map *map, const takt_weight_entry *entry,
                              takt_file_rows *rows)
{
    takt_mapped_tensor tensor;
    if (!takt_weight_map_find(map, entry->name, entry->shape, &tensor)) {
        return "is not in the model's files with this shape, in a type that takt can read";
    }
    uint32_t paired = entry->shape.dimensions == 2 ? takt_max32(tensor.stored.paired_rows, 1) : 1;
    if (entry->part.row % paired != 0 || entry->part.rows % paired != 0) {
        return "is stored head by head, and can be split only between heads";
    }
    if (tensor.stored.tiled_rows.size > 0 && entry->part.rows < entry->shape.rows) {
        return "is stored with its heads in another order, and cannot be split";
    }
    uint64_t row_bytes = tensor.stored.row_bytes;
    *rows =
        (takt_file_rows){tensor.offset + entry->part.row * row_bytes, entry->part.rows * row_bytes,
                         tensor.file, tensor.stored, .values = tensor.values};
    rows->stored.first_column = entry->part.column;
    if (tensor.block_rows > 0) {
        if (entry->part.row % tensor.block_rows != 0 || entry->part.rows % tensor.block_rows != 0) {
            return "is stored block by block, and can be split only between blocks";
        }
        rows->offset = 0;
        rows->first_block = tensor.first_block + entry->part.row / tensor.block_rows;
        rows->block_bytes = tensor.block_rows * row_bytes;
    }
    return NULL;
}

static uint32_t operand_of(const takt_graph *graph, uint32_t operation, uint32_t operand)
{
    return graph->touches[graph->operations[operation].first_touch + operand].target;
}

/* The only operation of the layer that does this to the tensor, or TAKT_NONE. */
static uint32_t only_operation(const takt_graph *graph, const takt_graph_layer *layer,
                               uint32_t tensor, uint32_t mode)
{
    uint32_t found = TAKT_NONE;
    for (uint32_t i = layer->pass_start[0]; i < layer->pass_start[TAKT_PASS_COUNT]; i++) {
        const takt_touch *touches = &graph->touches[graph->operations[i].first_touch];
        for (uint32_t t = 0; t < graph->operations[i].touch_count; t++) {
            if (touches[t].target == tensor && touches[t].mode & mode) {
                if (found != TAKT_NONE) {
                    return TAKT_NONE;
                }
                found = i;
            }
        }
    }
    return found;
}

/* The plane that all of a tensor's words are copies from, plus one; else 0. */
static uint8_t plane_behind(const takt_description *description, const takt_graph_layer *layer,
                            uint32_t tensor)
{
    const takt_graph *graph = &description->graph;
    uint32_t writer = only_operation(graph, layer, tensor, TAKT_WRITES);
    if (writer != TAKT_NONE && description->kernels[writer].kind == TAKT_KERNEL_GATHER) {
        tensor = operand_of(graph, writer, 1);
    }
    const takt_graph_tensor *source = &graph->tensors[tensor];
    return source->role == TAKT_ROLE_PLANE ? (uint8_t)(source->index + 1) : 0;
}

static void note_lookup(takt_description *description, uint32_t operation, uint32_t sequences)
{
    enum {
        TABLE = 1,
        TOKENS = 2
    };
    takt_graph *graph = &description->graph;
    const takt_kernel *kernel = &description->kernels[operation];
    const takt_touch *touch = &graph->touches[graph->operations[operation].first_touch + TABLE];
    const takt_graph_tensor *table = &graph->tensors[touch->target];
    if (table->role != TAKT_ROLE_WEIGHT || !graph->weights[table->index].may_stream) {
        return;
    }
    takt_graph_weight *use = &graph->weights[table->index];
    const takt_weight_entry *entry = &description->weights[table->index];
    const takt_graph_layer *layer = &graph->layers[use->layer];
    if (touch->offset == 0 && kernel->stored.paired_rows == 0 &&
        kernel->embed.first_token == entry->part.row &&
        (uint64_t)kernel->stored.row_bytes * entry->part.rows == use->bytes &&
        only_operation(graph, layer, touch->target, TAKT_READS) == operation) {
        use->lookup_plane = plane_behind(description, layer, operand_of(graph, operation, TOKENS));
    }
    if (use->lookup_plane > 0 && !use->continues) {
        uint64_t tokens = description->planes[use->lookup_plane - 1].sequence_bytes * sequences /
                          sizeof(uint32_t);
        use->lookup_bytes = takt_min(tokens, entry->shape.rows) * kernel->stored.row_bytes;
    }
}

void takt_find_lookups(takt_description *description, uint32_t sequences)
{
    for (uint32_t i = 0; i < description->graph.operation_count; i++) {
        if (description->kernels[i].kind == TAKT_KERNEL_EMBED) {
            note_lookup(description, i, sequences);
        }
    }
}
