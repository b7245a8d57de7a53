/* Laying the weights out and binding them. What ranks share holds the link's part, then a flag for
 * each part of each weight, then the weights. */
#include "runtime/execute/file_weights.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "runtime/model/config.h"
#include "runtime/strategy/memory.h"

static uint64_t claims_start(const takt_plan *plan)
{
    return takt_board_world_bytes(takt_rank_count(plan));
}

static uint64_t weights_start(const takt_plan *plan)
{
    uint64_t claims = (uint64_t)plan->description.graph.weight_count * plan->config.tp;
    return takt_round_up(claims_start(plan) + claims, TAKT_ARENA_ALIGNMENT);
}

uint64_t takt_file_weights_world_bytes(const takt_plan *plan)
{
    uint64_t bytes = takt_shared_weight_bytes(plan);
    return bytes > 0 ? weights_start(plan) + bytes : claims_start(plan);
}

takt_file_weights *takt_file_weights_reserve(takt_arena *arena, const takt_plan *plan)
{
    const takt_graph *graph = &plan->description.graph;
    if (!plan->config.weight_map) {
        return NULL;
    }
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        bytes += graph->weights[i].in_file ? graph->weights[i].bytes : 0;
    }
    takt_file_weights measured;
    takt_file_weights *taken = takt_arena_array(arena, TAKT_PURPOSE_RUNTIME, 1, sizeof *taken);
    takt_file_weights *self = taken ? taken : &measured;
    takt_weight_reader_reserve(&self->reader, arena, plan->config.weight_map, bytes);
    self->weight_count = graph->weight_count;
    self->weights =
        takt_arena_array(arena, TAKT_PURPOSE_PLAN, graph->weight_count, sizeof(takt_file_weight));
    self->blocks = takt_arena_array(arena, TAKT_PURPOSE_PLAN, plan->config.weight_map->block_count,
                                    sizeof(takt_file_block));
    return taken;
}

static takt_status map_world(takt_file_weights *self, const takt_board_settings *settings,
                             uint64_t bytes, takt_error *error)
{
    self->world = settings->world_memory;
    if (self->world) {
        return TAKT_OK;
    }
    struct stat facts;
    if (fstat(settings->world_descriptor, &facts) != 0 || (uint64_t)facts.st_size != bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "a machine's ranks hold the frozen weights in a file of %" PRIu64
                         " bytes, and world_descriptor is none; give them one of takt_world_bytes",
                         bytes);
    }
    void *memory =
        mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, settings->world_descriptor, 0);
    if (memory == MAP_FAILED) {
        return takt_fail(error, TAKT_SYSTEM,
                         "cannot map the %s that ranks share: %s; use less with --total-memory",
                         takt_words_bytes(bytes).text, takt_words_errno(errno).text);
    }
    self->world = memory;
    self->mapped_bytes = bytes;
    return TAKT_OK;
}

static takt_status refuse_part(const takt_weight_entry *entry, takt_error *error)
{
    return takt_fail(error, TAKT_INVALID,
                     "the ranks of a tensor group split or look up the frozen %s in different "
                     "ways; split it by rows or by columns, and number its rows as they are",
                     entry->name);
}

/* Finds each weight's rows in the files, and its place among the shared ones. */
static takt_status locate(takt_file_weights *self, const takt_plan *plan, uint32_t world_rank,
                          takt_error *error)
{
    const takt_graph *graph = &plan->description.graph;
    takt_layout layout = takt_config_layout(&plan->config);
    takt_coordinates at = takt_layout_coordinates(&layout, world_rank);
    bool digests = plan->config.lora.rank == 0 && at.dp == 0 && at.sp == 0;
    uint64_t address = weights_start(plan);
    for (uint32_t i = 0; i < graph->weight_count; i++) {
        const takt_weight_entry *entry = &self->program->weights[i];
        takt_file_weight *weight = &self->weights[i];
        uint32_t parts = takt_shared_parts(plan, i);
        uint32_t part = parts > 1 ? at.tp : 0;
        *weight = (takt_file_weight){
            .address = address + part * takt_shared_part_bytes(plan, i),
            .claim = (uint32_t)claims_start(plan) + i * layout.tp + part,
            .region = TAKT_REGION_FILE,
            .is_digested = digests && graph->weights[i].in_file && graph->weights[i].owner == i &&
                           graph->weights[i].layer % layout.pp == at.pp &&
                           (entry->split || at.tp == 0),
        };
        address += parts * takt_shared_part_bytes(plan, i);
        if (graph->weights[i].in_file &&
            (takt_file_rows_of(plan->config.weight_map, entry, &weight->rows) ||
             (parts == 1 && entry->part.rows != plan->description.weights[i].part.rows))) {
            return refuse_part(entry, error);
        }
    }
    return TAKT_OK;
}

static void bind_operand(takt_file_weights *self, const takt_buffer *buffer,
                         const takt_touch *touch, takt_operand *operand)
{
    takt_file_weight *weight = &self->weights[buffer->weight - 1];
    if (buffer->region == TAKT_REGION_SHARED) {
        weight->region = buffer->region;
        operand->address = weight->address + touch->offset;
    } else if (buffer->persistent && buffer->region != TAKT_REGION_FILE) {
        weight->region = buffer->region;
        weight->address = buffer->offset;
    } else if (!buffer->persistent &&
               (buffer->region == TAKT_REGION_HOST || !takt_board_has_device())) {
        operand->address = takt_round_up(buffer->offset, TAKT_DISK_ALIGNMENT) +
                           weight->rows.offset % TAKT_DISK_ALIGNMENT + touch->offset;
        operand->bytes -= TAKT_STREAM_MARGIN;
    }
}

/* A lookup's third operand becomes its microbatch's plane, among the inputs on the host. */
static takt_operand plane_of(const takt_program *program, const takt_plan *plan, uint32_t plane,
                             uint32_t microbatch)
{
    return (takt_operand){microbatch * program->input_bytes + program->planes[plane].offset,
                          program->planes[plane].sequence_bytes * plan->config.microbatch_size};
}

static takt_status bind(takt_file_weights *self, const takt_plan *plan, uint32_t index,
                        takt_program *program, uint32_t pp_rank, takt_error *error)
{
    const takt_graph *graph = &plan->programs[index].description->graph;
    const takt_rank_plan *rank = &plan->programs[index].step->ranks[pp_rank];
    for (const takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
        for (uint32_t i = job->first_touch; i < job->first_touch + job->touch_count; i++) {
            const takt_buffer *buffer = &rank->buffers[rank->touches[i].target];
            if (buffer->weight == 0) {
                continue;
            }
            bind_operand(self, buffer, &rank->touches[i], &program->operands[i]);
            const takt_weight_entry *entry = &self->program->weights[buffer->weight - 1];
            if (buffer->looks_up && job->kind == TAKT_JOB_OPERATION &&
                program->kernels[job->subject].embed.first_token != entry->part.row) {
                return refuse_part(entry, error);
            }
        }
        if (job->kind == TAKT_JOB_STREAM && job->touch_count == 3) {
            program->operands[job->first_touch + 2] = plane_of(
                program, plan, graph->weights[job->subject].lookup_plane - 1U, job->microbatch);
        }
    }
    return TAKT_OK;
}

takt_status takt_file_weights_open(takt_file_weights *self, const takt_plan *plan,
                                   takt_program *programs, const takt_board_settings *settings,
                                   const takt_disk_options *options, takt_error *error)
{
    takt_layout layout = takt_config_layout(&plan->config);
    uint32_t pp_rank = takt_layout_coordinates(&layout, settings->rank).pp;
    self->program = programs;
    for (uint32_t i = 0; i < plan->config.weight_map->block_count; i++) {
        self->blocks[i] = (takt_file_block){.place = plan->config.weight_map->blocks[i]};
    }
    takt_status status =
        takt_weight_reader_open(&self->reader, plan->config.weight_map, options, error);
    if (status == TAKT_OK && takt_shared_weight_bytes(plan) > 0) {
        status = map_world(self, settings, takt_file_weights_world_bytes(plan), error);
    }
    status = status == TAKT_OK ? locate(self, plan, settings->rank, error) : status;
    for (uint32_t i = 0; status == TAKT_OK && i < plan->program_count; i++) {
        programs[i].world = self->world;
        status = bind(self, plan, i, &programs[i], pp_rank, error);
    }
    return status;
}

bool takt_file_weights_close(takt_file_weights *self)
{
    if (self->mapped_bytes > 0) {
        (void)munmap(self->world, self->mapped_bytes);
    }
    return takt_weight_reader_close(&self->reader);
}
