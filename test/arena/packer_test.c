#include "arena/packer.h"

#include <string.h>

#include "test/support/test.h"

static uint64_t pack(takt_lifetime *items, uint32_t count)
{
    takt_arena scratch = test_arena(takt_pack_scratch_bytes(count));
    takt_error error = {0};
    uint64_t total = 0;
    REQUIRE_OK(takt_pack(items, count, 1, &scratch, &total, &error), &error);
    CU_ASSERT_EQUAL(scratch.used, 0);
    return total;
}

static void draw_items(takt_lifetime *items, uint32_t count, uint64_t *random)
{
    uint32_t ticks = 1 + test_below(random, 300);
    uint32_t longest = 1 + test_below(random, ticks);
    uint32_t sizes = 1U << test_below(random, 24);
    for (uint32_t i = 0; i < count; i++) {
        items[i].bytes = (uint64_t)256 * (1 + test_below(random, sizes));
        items[i].first = test_below(random, ticks);
        items[i].last = items[i].first + test_below(random, longest);
    }
}

static bool collide(const takt_lifetime *a, const takt_lifetime *b)
{
    return a->first <= b->last && b->first <= a->last && a->offset < b->offset + b->bytes &&
           b->offset < a->offset + a->bytes;
}

TEST(buffers_that_are_live_together_never_share_a_byte)
{
    enum {
        MOST = 120
    };
    uint64_t random = test_seed();
    for (int round = 0; round < 200; round++) {
        takt_lifetime items[MOST];
        takt_lifetime again[MOST];
        uint32_t count = 1 + test_below(&random, MOST);
        draw_items(items, count, &random);
        for (uint32_t i = 0; i < count; i++) {
            again[i] = items[i];
            again[i].offset = test_random(&random);
        }
        uint64_t total = pack(items, count);
        uint64_t top = 0;
        bool sound = true;
        for (uint32_t i = 0; i < count; i++) {
            top = takt_max(top, items[i].offset + items[i].bytes);
            sound &= items[i].offset % 256 == 0;
            for (uint32_t j = 0; j < i; j++) {
                sound &= !collide(&items[i], &items[j]);
            }
        }
        REQUIRE(sound && top == total);
        REQUIRE(pack(again, count) == total && memcmp(items, again, count * sizeof *items) == 0);
    }
}

TEST(a_tick_counts_at_both_ends_of_a_life)
{
    CU_ASSERT_EQUAL(pack((takt_lifetime[]){{8, 0, 3, 0}, {8, 3, 5, 0}}, 2), 16);
    CU_ASSERT_EQUAL(pack((takt_lifetime[]){{8, 0, 3, 0}, {8, 4, 5, 0}}, 2), 8);
    CU_ASSERT_EQUAL(pack(NULL, 0), 0);
}

TEST(a_total_that_overflows_saturates)
{
    uint64_t half = (uint64_t)1 << 63;
    takt_lifetime items[] = {{half, 0, 1, 0}, {half, 1, 2, 0}, {half + 1, 0, 2, 0}};
    CU_ASSERT_EQUAL(pack(items, 2), TAKT_SIZE_OVERFLOW);
    CU_ASSERT_EQUAL(pack(items, 3), TAKT_SIZE_OVERFLOW);
}

/* A packer that took quadratic time would need minutes for either half. */
TEST(a_deep_stack_and_a_long_queue_pack_without_a_gap)
{
    enum {
        COUNT = 200000,
        WINDOW = 50
    };
    takt_lifetime *items = test_memory(COUNT * sizeof *items);
    uint64_t random = test_seed();
    uint64_t sum = 0;
    for (uint32_t i = 0; i < COUNT; i++) {
        items[i] = (takt_lifetime){1 + test_below(&random, 4096), i, 2 * COUNT - i, 0};
        sum += items[i].bytes;
    }
    CU_ASSERT_EQUAL(pack(items, COUNT), sum);
    for (uint32_t i = 0; i < COUNT; i++) {
        items[i] = (takt_lifetime){4096, i, i + WINDOW - 1, 0};
    }
    CU_ASSERT_EQUAL(pack(items, COUNT), (uint64_t)4096 * WINDOW);
    items[0] = (takt_lifetime){100, 0, 2 * COUNT, 0};
    CU_ASSERT_EQUAL(pack(items, COUNT), (uint64_t)4096 * WINDOW + 100);
}

TEST(too_little_scratch_is_an_error_at_every_size)
{
    takt_lifetime items[20];
    uint64_t random = test_seed();
    draw_items(items, 20, &random);
    uint64_t bound = takt_pack_scratch_bytes(20);
    void *memory = test_memory(bound);
    takt_status status = TAKT_NO_SPACE;
    for (uint64_t bytes = 0; bytes <= bound && status == TAKT_NO_SPACE; bytes++) {
        takt_arena scratch = takt_arena_over(memory, bytes);
        takt_error error = {0};
        uint64_t total = 0;
        status = takt_pack(items, 20, 1, &scratch, &total, &error);
        REQUIRE(status == TAKT_OK || strstr(error.message, "hand takt a larger block"));
    }
    CU_ASSERT_EQUAL(status, TAKT_OK);
}
