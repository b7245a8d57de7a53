#include "runtime/strategy/memory.h"

#include <inttypes.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "board/board.h"
#include "runtime/model/config.h"

enum {
    PAGE_TABLE_DIVISOR = 512,
    /* A load reads headers in 1.5 MiB, and lists each piece of each weight. */
    LOADING_BYTES = 2 << 20,
    IDENTIFYING_BYTES = 3 << 20, /* more under adapters: their model is open too, and is hashed */
    PIECE_BYTES = 256
};

static uint32_t all_ranks(const takt_config *config)
{
    return config->dp * config->pp * config->sp * config->tp;
}

uint32_t takt_machine_ranks(const takt_config *config)
{
    uint32_t all = all_ranks(config);
    return config->ranks_per_machine ? takt_min32(config->ranks_per_machine, all) : all;
}

static uint64_t process_bytes(uint64_t mapped_bytes)
{
    return takt_size_add(mapped_bytes, mapped_bytes / PAGE_TABLE_DIVISOR + TAKT_PROCESS_BYTES);
}

void takt_plan_limited_usage(const takt_plan *plan, uint32_t pp_rank, takt_usage *usage)
{
    plan->measure(plan, pp_rank, usage);
    if (takt_board_has_device()) {
        usage->arena_bytes = usage->device_bytes;
        memcpy(usage->purpose_bytes, usage->device_purpose_bytes, sizeof usage->purpose_bytes);
    }
}

takt_usage takt_plan_largest_usage(const takt_plan *plan)
{
    takt_usage largest = {0};
    uint64_t device_bytes = 0;
    for (uint32_t rank = 0; rank < plan->config.pp; rank++) {
        takt_usage usage;
        plan->measure(plan, rank, &usage);
        usage.arena_bytes += usage.shared_frozen_bytes;
        usage.purpose_bytes[TAKT_PURPOSE_FROZEN] += usage.shared_frozen_bytes;
        device_bytes = takt_max(device_bytes, usage.device_bytes);
        largest = usage.arena_bytes > largest.arena_bytes ? usage : largest;
    }
    largest.device_bytes = device_bytes;
    return largest;
}

uint32_t takt_shared_parts(const takt_plan *plan, uint32_t weight)
{
    const takt_graph *graph = &plan->description.graph;
    const takt_graph_weight *own = &graph->weights[weight];
    const takt_weight_entry *entry = &plan->description.weights[weight];
    if (!graph->shares_files || !own->in_file || own->owner != weight ||
        takt_plan_streams(&plan->step, weight)) {
        return 0;
    }
    bool has_all_rows = own->may_stream && entry->part.rows == entry->shape.rows;
    return entry->split && !has_all_rows ? plan->config.tp : 1;
}

uint64_t takt_shared_part_bytes(const takt_plan *plan, uint32_t weight)
{
    return takt_round_up(plan->description.graph.weights[weight].bytes, TAKT_BUFFER_ALIGNMENT);
}

uint64_t takt_shared_weight_bytes(const takt_plan *plan)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0;
         plan->description.graph.shares_files && i < plan->description.graph.weight_count; i++) {
        bytes += takt_shared_parts(plan, i) * takt_shared_part_bytes(plan, i);
    }
    return bytes;
}

void takt_memory_note(takt_plan *plan, uint32_t pp_rank, const takt_usage *usage)
{
    plan->rank_memory[pp_rank] = (takt_rank_memory){
        usage->arena_bytes, usage->shared_bytes + usage->ring_bytes, usage->shared_frozen_bytes};
}

/* How far back the nearest rank is that reads the same weights. */
static uint32_t twin_distance(const takt_config *config, uint32_t rank)
{
    bool is_first = rank / config->tp % config->sp == 0;
    return is_first ? ((config->pp - 1) * config->sp + 1) * config->tp : config->tp;
}

takt_memory takt_memory_of(const takt_plan *plan, uint64_t most_arena_bytes)
{
    const takt_config *config = &plan->config;
    uint32_t count = takt_machine_ranks(config);
    assert(config->pp > 0);
    uint64_t pieces =
        (uint64_t)plan->description.graph.weight_count * (config->dp * config->sp * config->tp + 1);
    uint64_t loading = LOADING_BYTES + (config->lora.rank > 0 ? IDENTIFYING_BYTES : 0);
    uint64_t scratch = takt_max(plan->kept_bytes, loading + pieces * PIECE_BYTES);
    takt_memory memory = {
        .planning_bytes = TAKT_PROCESS_BYTES + count * process_bytes(plan->scratch.peak),
        .rank_count = count,
    };
    uint64_t all_frozen = takt_shared_weight_bytes(plan);
    uint64_t frozen = 0;
    uint64_t sum = 0;
    for (uint32_t rank = 0; rank < all_ranks(config); rank++) {
        const takt_rank_memory *own =
            &plan->rank_memory[rank / (config->sp * config->tp) % config->pp];
        uint64_t arena = takt_min(own->arena_bytes, most_arena_bytes);
        uint64_t read = takt_min(own->frozen_bytes, most_arena_bytes - arena);
        sum = takt_size_add(rank % count ? sum : TAKT_PROCESS_BYTES,
                            process_bytes(takt_size_add(arena, own->mapped_bytes + scratch)) +
                                read / PAGE_TABLE_DIVISOR);
        frozen =
            (rank % count ? frozen : 0) + (rank % count < twin_distance(config, rank) ? read : 0);
        memory.running_bytes =
            takt_max(memory.running_bytes, takt_size_add(sum, takt_min(frozen, all_frozen)));
    }
    memory.total_bytes = takt_max(memory.planning_bytes, memory.running_bytes);
    return memory;
}

uint64_t takt_memory_total(takt_plan *plan)
{
    for (uint32_t rank = 0; rank < plan->config.pp; rank++) {
        takt_usage usage;
        plan->measure(plan, rank, &usage);
        takt_memory_note(plan, rank, &usage);
    }
    return takt_memory_of(plan, UINT64_MAX).total_bytes;
}

void takt_measure_machine(const takt_plan *plan, takt_memory *memory)
{
    *memory = plan->memory;
}

uint64_t takt_memory_for_planning(const takt_config *config)
{
    if (!config->total_memory_bytes) {
        return UINT64_MAX;
    }
    uint64_t each =
        takt_excess(config->total_memory_bytes, TAKT_PROCESS_BYTES) / takt_machine_ranks(config);
    uint64_t mapped = takt_excess(each, TAKT_PROCESS_BYTES);
    return mapped - (mapped + 1) / (PAGE_TABLE_DIVISOR + 1);
}

void takt_scratch_confine(takt_plan *plan, uint64_t bytes)
{
    plan->scratch.capacity = takt_min(plan->scratch_bytes, bytes);
}

static void name_limit(const takt_plan *plan, bool by_total, takt_error *error)
{
    const takt_config *config = &plan->config;
    takt_words limit =
        takt_words_bytes(by_total ? config->total_memory_bytes : config->memory_limit_bytes);
    if (by_total && plan->fits_available) {
        takt_error_set(error, TAKT_NO_SPACE, "the machine has %s available, which", limit.text);
    } else {
        takt_error_set(error, TAKT_NO_SPACE, by_total ? "--total-memory %s" : "--memory %s",
                       limit.text);
    }
    takt_error_append(error, " is too little");
}

void takt_refuse_limit(const takt_plan *plan, bool by_total, uint64_t least_bytes, bool exact,
                       takt_error *error)
{
    unsigned shift = least_bytes >> 26 ? 20 : 10;
    name_limit(plan, by_total, error);
    takt_error_append(error, ": the least that %s is %" PRIu64 " bytes; %s %s %" PRIu64 "%c",
                      exact ? "would do" : "takt found by planning within it", least_bytes,
                      by_total && plan->fits_available ? "make room for" : "use",
                      takt_named(by_total ? "--total-memory" : "--memory").text,
                      takt_divide_up(least_bytes, (uint64_t)1 << shift), shift == 20 ? 'M' : 'K');
}

takt_status takt_refuse_planning(const takt_plan *plan, takt_error *error)
{
    name_limit(plan, true, error);
    takt_error_append(error, " to plan this step in; allow more, or use fewer --microbatches or "
                             "fewer ranks on a machine");
    return TAKT_NO_SPACE;
}

void takt_scratch_trim(const takt_plan *plan)
{
    const takt_arena *scratch = &plan->scratch;
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t lead = (uintptr_t)scratch->base % page;
    uint64_t start = takt_round_up(lead + scratch->used, page);
    uint64_t end = (lead + scratch->peak) / page * page;
    if (start < end) {
        (void)madvise(scratch->base + (start - lead), end - start, MADV_DONTNEED);
    }
}
