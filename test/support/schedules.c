#include "test/support/schedules.h"

#include <string.h>

#include "test/support/test.h"

takt_costs test_equal_costs(uint32_t stage_count, takt_stage_cost cost, uint64_t transfer)
{
    takt_stage_cost *stages = test_memory(stage_count * sizeof *stages);
    for (uint32_t stage = 0; stage < stage_count; stage++) {
        stages[stage] = cost;
    }
    return (takt_costs){stages, transfer};
}

takt_costs test_unit_costs(uint32_t stage_count)
{
    takt_stage_cost unit = {
        .forward = 1, .input = 1, .weight = 1, .forward_bytes = 1, .weight_bytes = 1};
    return test_equal_costs(stage_count, unit, 0);
}

bool test_same_schedule(const takt_schedule *one, const takt_schedule *other)
{
    uint32_t count = takt_schedule_action_count(one);
    return one->rank_count == other->rank_count && one->chunk_count == other->chunk_count &&
           one->microbatch_count == other->microbatch_count &&
           count == takt_schedule_action_count(other) &&
           memcmp(one->row_start, other->row_start, one->rank_count * sizeof(uint32_t)) == 0 &&
           memcmp(one->stage_rank, other->stage_rank,
                  takt_schedule_stage_count(one) * sizeof(uint32_t)) == 0 &&
           memcmp(one->actions, other->actions, count * sizeof(takt_action)) == 0;
}

void test_require_sound(const takt_schedule *schedule, takt_arena *scratch)
{
    uint64_t mark = scratch->used;
    takt_error error = {0};
    takt_schedule copy;
    uint32_t count = takt_schedule_action_count(schedule);
    REQUIRE_OK(takt_schedule_from_actions(&copy, scratch, schedule->actions, count, &error),
               &error);
    REQUIRE(test_same_schedule(schedule, &copy));
    REQUIRE(takt_schedule_is_ordered(schedule));
    uint32_t *forwards = TAKT_SCRATCH(scratch, uint32_t, takt_schedule_stage_count(schedule));
    REQUIRE(forwards);
    bool ordered = true;
    for (uint32_t at = 0; at < count; at++) {
        takt_action action = schedule->actions[at];
        ordered &=
            action.kind != TAKT_ACTION_FORWARD || action.microbatch == forwards[action.stage]++;
    }
    REQUIRE(ordered);
    takt_arena_rewind(scratch, mark);
}

typedef struct collector {
    takt_text text;
    size_t capacity;
    size_t count;
    char bytes[];
} collector;

static void collect(void *context, const char *bytes, size_t count)
{
    collector *into = context;
    REQUIRE(count <= into->capacity - into->count);
    memcpy(into->bytes + into->count, bytes, count);
    into->count += count;
}

takt_text *test_collector(size_t capacity)
{
    collector *into = test_memory(sizeof *into + capacity + 1);
    into->capacity = capacity;
    into->text.write = collect;
    into->text.context = into;
    return &into->text;
}

const char *test_collected(takt_text *text)
{
    takt_text_flush(text);
    return ((collector *)text->context)->bytes;
}
