#include "runtime/report/tables.h"

#include <inttypes.h>
#include <stdio.h>

#include "runtime/report/figures.h"
#include "sched/picture/view.h"
#include "takt_report.h"

enum {
    LABEL_COLUMNS = 20,
    CELL_COLUMNS = 12,
    MOST_ACROSS = 16
};

/* The rows of the memory table that follow the purposes. */
enum {
    ARENA = TAKT_PURPOSE_CAPACITY,
    DEVICE,
    MAPPED,
    SHARED_FROZEN,
    STREAMED_IN_A_STEP,
    SWAP_FILE,
    READ_IN_A_STEP,
    WRITTEN_IN_A_STEP,
    WRITTEN_IN_A_DAY,
    ROW_COUNT
};

/* Such as "512" or "134.5M". */
static takt_words as_count(uint64_t count)
{
    static const char suffixes[][2] = {"", "k", "M", "B"};
    unsigned unit = 0;
    uint64_t size = 1;
    for (; unit + 1 < TAKT_COUNT_OF(suffixes) && count / size >= 1000; unit++) {
        size *= 1000;
    }
    takt_words words;
    (void)snprintf(words.text, sizeof words.text, "%.32s%.1s",
                   takt_words_ratio(count, size, 1).text, suffixes[unit]);
    return words;
}

static void write_step(const takt_plan *plan, takt_text *text)
{
    const takt_config *config = &plan->config;
    takt_plan_summary summary;
    takt_plan_summarize(plan, &summary);
    uint64_t tokens = takt_report_step_tokens(plan);
    double rate = (double)tokens * 1e9 / (double)takt_max(summary.step_ns, 1);
    takt_text_format(text, "\nmodel     %s parameters in layers 0-%u, input to loss\n",
                     as_count(summary.parameters).text, plan->description.graph.layer_count - 1);
    uint64_t fixed = summary.parameters - summary.trainable_parameters;
    if (fixed > 0 && !config->evaluates_only) {
        takt_text_format(text,
                         "fixed     %s of them, which saves %s of gradients and moments,\n"
                         "          and %" PRIu64 " of each microbatch's %" PRIu64 " jobs\n",
                         as_count(fixed).text, takt_words_bytes(fixed * 3 * sizeof(float)).text,
                         summary.operations - summary.needed_operations, summary.operations);
    }
    if (summary.frozen_bytes > 0) {
        takt_text_format(text, "frozen    %s as stored, of which %s stream\n",
                         takt_words_bytes(summary.frozen_bytes).text,
                         takt_words_bytes(summary.streamed_bytes).text);
    }
    if (summary.copies_weights) {
        takt_text_format(text, "weights   %s once in a step\n",
                         TAKT_FOR_GPU ? "rounded" : "quantised");
    }
    takt_words speed = rate < 10 ? takt_words_ratio((uint64_t)(rate * 1000), 1000, 2)
                                 : as_count(rate < 1e18 ? (uint64_t)rate : 0);
    takt_text_format(text, "step      %" PRIu64 " tokens at %s a second, %s\n", tokens, speed.text,
                     config->costs_json ? "by the profile" : "by estimate");
    if (TAKT_FOR_GPU) {
        takt_text_format(text, "launches  %" PRIu64 " on the busiest GPU, which move %s in %s s\n",
                         summary.launches, takt_words_bytes(summary.moved_bytes).text,
                         takt_words_ratio(summary.step_ns, 1000000000, 3).text);
    }
    if (summary.read_bytes + summary.written_bytes > 0) {
        takt_text_format(
            text, "traffic   %s read and %s written in %s s\n",
            takt_words_bytes(summary.read_bytes).text, takt_words_bytes(summary.written_bytes).text,
            takt_words_ratio(summary.step_ns, 1000000000, summary.step_ns >> 33 ? 0 : 3).text);
    }
    if (takt_rank_count(plan) > config->pp) {
        takt_text_format(text,
                         "ranks     %u in all: each one shown stands for dp %u x sp %u x tp %u\n",
                         takt_rank_count(plan), config->dp, config->sp, config->tp);
    }
}

static void write_machine(const takt_plan *plan, takt_text *text)
{
    const takt_memory *memory = &plan->memory;
    takt_text_format(text, "machine   %s for %u rank%s, %s to plan\n",
                     takt_words_bytes(memory->total_bytes).text, memory->rank_count,
                     memory->rank_count == 1 ? "" : "s",
                     takt_words_bytes(memory->planning_bytes).text);
    takt_checkpoint_usage saved;
    takt_measure_checkpoints(plan, &saved);
    if (saved.count > 0) {
        takt_text_format(text, "disk      %s for %" PRIu64 " checkpoint%s of %s\n",
                         takt_words_bytes(takt_size_multiply(saved.each_bytes, saved.count)).text,
                         saved.count, saved.count == 1 ? "" : "s",
                         takt_words_bytes(saved.each_bytes).text);
    }
}

static void write_swap(const takt_plan *plan, takt_text *text)
{
    const takt_strategy *strategy = &plan->step.strategy;
    unsigned count = 0;
    for (unsigned kind = 0; kind < TAKT_SWAP_KINDS; kind++) {
        uint32_t share = strategy->swap_share[kind];
        if (share > 0) {
            takt_text_format(text, "%s%s", count++ == 0 ? "swap      " : ", ",
                             takt_purpose_name(kind));
        }
        if (share > 0 && share < TAKT_SWAP_ALL) {
            takt_text_format(text, " (%u%%)", takt_max32(share * 100 / TAKT_SWAP_ALL, 1));
        }
    }
    takt_plan_summary summary;
    takt_plan_summarize(plan, &summary);
    if (count > 0) {
        takt_text_format(
            text, "\nwear      %s written in a day, over all ranks\n",
            takt_words_bytes(takt_report_daily_bytes(plan, summary.written_bytes)).text);
    }
}

static void write_stages(const takt_plan *plan, takt_text *text)
{
    const takt_strategy *strategy = &plan->step.strategy;
    const takt_schedule *schedule = &strategy->schedule;
    takt_text_format(text, "\nstage  rank  %10s  %10s  recomputed\n", "layers", "weights");
    for (uint32_t stage = 0; stage < takt_schedule_stage_count(schedule); stage++) {
        uint32_t first = strategy->stage_start[stage];
        uint32_t end = strategy->stage_start[stage + 1];
        uint64_t bytes = 0;
        uint64_t dropped = 0;
        for (uint32_t index = first; index < end; index++) {
            const takt_graph_layer *layer = &plan->step.graph->layers[index];
            for (uint32_t i = 0; i < layer->weight_count; i++) {
                bytes += plan->step.graph->weights[layer->first_weight + i].bytes;
            }
            for (uint32_t microbatch = 0; microbatch < schedule->microbatch_count; microbatch++) {
                dropped += takt_plan_drops(&plan->step, index, microbatch);
            }
        }
        takt_words layers;
        takt_words share = {"-"};
        int length = snprintf(layers.text, sizeof layers.text, "%u", first);
        if (end > first + 1) {
            (void)snprintf(layers.text + length, sizeof layers.text - (size_t)length, "-%u",
                           end - 1);
        }
        if (dropped > 0) {
            (void)snprintf(share.text, sizeof share.text, "%" PRIu64 " of %u", dropped,
                           (end - first) * schedule->microbatch_count);
        }
        takt_text_format(text, "%5u  %4u  %10s  %10s  %10s\n", stage, schedule->stage_rank[stage],
                         layers.text, takt_words_bytes(bytes).text, share.text);
    }
}

static void fill_column(uint64_t column[ROW_COUNT], const takt_plan *plan, uint32_t rank)
{
    const takt_rank_plan *own = &plan->step.ranks[rank];
    takt_usage usage;
    plan->measure(plan, rank, &usage);
    for (unsigned purpose = 0; purpose < TAKT_PURPOSE_CAPACITY; purpose++) {
        column[purpose] = usage.purpose_bytes[purpose];
    }
    column[ARENA] = usage.arena_bytes;
    column[DEVICE] = usage.device_bytes;
    column[MAPPED] = usage.shared_bytes + usage.ring_bytes;
    column[SHARED_FROZEN] = usage.shared_frozen_bytes;
    column[STREAMED_IN_A_STEP] = own->streamed_bytes;
    column[SWAP_FILE] = own->region_bytes[TAKT_REGION_DISK];
    column[READ_IN_A_STEP] = own->swap_read_bytes;
    column[WRITTEN_IN_A_STEP] = own->swap_written_bytes;
    column[WRITTEN_IN_A_DAY] = takt_report_daily_bytes(plan, own->swap_written_bytes);
}

static void write_memory(const takt_plan *plan, uint32_t first_rank, uint32_t count,
                         takt_text *text)
{
    static const char labels[][LABEL_COLUMNS] = {
        "  = arena",         "  + on the GPU",      "  mapped beside it",
        "frozen and shared", "streamed in a step",  "swap file",
        "  read in a step",  "  written in a step", "  written in a day",
    };
    uint64_t columns[MOST_ACROSS][ROW_COUNT];
    takt_text_format(text, "\n%-*s", LABEL_COLUMNS, "memory");
    for (uint32_t i = 0; i < count; i++) {
        takt_words heading;
        (void)snprintf(heading.text, sizeof heading.text, "rank %u", first_rank + i);
        takt_text_format(text, "%*s", CELL_COLUMNS, heading.text);
        fill_column(columns[i], plan, first_rank + i);
    }
    for (unsigned row = 0; row < ROW_COUNT; row++) {
        bool is_used = false;
        for (uint32_t i = 0; i < count; i++) {
            is_used |= columns[i][row] != 0;
        }
        if (is_used && row < ARENA) {
            takt_text_format(text, "\n  %-*s", LABEL_COLUMNS - 2, takt_purpose_name(row));
        } else if (is_used) {
            takt_text_format(text, "\n%-*s", LABEL_COLUMNS, labels[row - ARENA]);
        }
        for (uint32_t i = 0; is_used && i < count; i++) {
            takt_text_format(text, "%*s", CELL_COLUMNS, takt_words_bytes(columns[i][row]).text);
        }
    }
    takt_text_format(text, "\n");
}

void takt_report_tables(const takt_plan *plan, uint32_t columns, takt_text *text)
{
    write_step(plan, text);
    write_machine(plan, text);
    write_swap(plan, text);
    write_stages(plan, text);
    uint32_t rank_count = plan->step.strategy.schedule.rank_count;
    uint32_t across = (takt_max32(columns, 60) - LABEL_COLUMNS) / CELL_COLUMNS;
    uint32_t tables = (uint32_t)takt_divide_up(rank_count, takt_min32(across, MOST_ACROSS));
    across = (uint32_t)takt_divide_up(rank_count, tables);
    for (uint32_t rank = 0; rank < rank_count; rank += across) {
        write_memory(plan, rank, takt_min32(across, rank_count - rank), text);
    }
}
