/* takt_layout.h beside groups that are found by comparing every rank with every other. */
#include "takt_layout.h"

#include <string.h>

#include "takt_config.h"
#include "test/support/test.h"

enum {
    MOST_RANKS = 4 * 4 * 4 * 4
};

static uint32_t count_ranks(const takt_layout *layout, takt_coordinates *at)
{
    uint32_t count = 0;
    for (uint32_t dp = 0; dp < layout->dp; dp++) {
        for (uint32_t pp = 0; pp < layout->pp; pp++) {
            for (uint32_t sp = 0; sp < layout->sp; sp++) {
                for (uint32_t tp = 0; tp < layout->tp; tp++) {
                    at[count++] = (takt_coordinates){dp, pp, sp, tp};
                }
            }
        }
    }
    return count;
}

static bool are_together(const takt_layout *layout, const takt_coordinates *at,
                         takt_group_kind kind, uint32_t a, uint32_t b)
{
    bool dp = at[a].dp == at[b].dp;
    bool pp = at[a].pp == at[b].pp;
    bool sp = at[a].sp == at[b].sp;
    bool tp = at[a].tp == at[b].tp;
    const bool answers[] = {
        [TAKT_GROUP_WORLD] = true,
        [TAKT_GROUP_DATA] = pp && sp && tp,
        [TAKT_GROUP_PIPELINE] = dp && sp && tp,
        [TAKT_GROUP_SEQUENCE] = dp && pp && tp && a < layout->sp_ranks && b < layout->sp_ranks,
        [TAKT_GROUP_TENSOR] = dp && pp && sp,
        [TAKT_GROUP_INPUT] = a / layout->sync_input == b / layout->sync_input,
        [TAKT_GROUP_REPLICA] = pp && tp,
        [TAKT_GROUP_STAGE] = pp,
    };
    return answers[kind];
}

static void check_kind(const takt_layout *layout, const takt_coordinates *at, takt_group_kind kind)
{
    uint32_t ranks = takt_layout_ranks(layout);
    uint32_t index_led_by[MOST_RANKS] = {0};
    uint32_t groups = 0;
    for (uint32_t rank = 0; rank < ranks; rank++) {
        uint32_t expected[MOST_RANKS + 1] = {0};
        uint32_t members[MOST_RANKS + 1] = {0};
        takt_group want = {0};
        for (uint32_t other = 0; other < ranks; other++) {
            if (are_together(layout, at, kind, rank, other)) {
                want.place += other < rank;
                expected[want.size++] = other;
            }
        }
        if (want.size > 0 && want.place == 0) {
            index_led_by[rank] = groups++;
        }
        want.index = want.size > 0 ? index_led_by[expected[0]] : 0;
        takt_group got = takt_layout_group(layout, rank, kind, members);
        takt_group counted = takt_layout_group(layout, rank, kind, NULL);
        REQUIRE(memcmp(&got, &want, sizeof want) == 0 && memcmp(&counted, &want, sizeof want) == 0);
        REQUIRE(memcmp(members, expected, sizeof members) == 0);
    }
}

TEST(every_small_layout_has_the_groups_that_brute_force_finds)
{
    uint64_t random = test_seed();
    for (uint32_t digits = 0; digits < MOST_RANKS; digits++) {
        takt_layout layout = {.dp = 1 + digits % 4,
                              .pp = 1 + digits / 4 % 4,
                              .sp = 1 + digits / 16 % 4,
                              .tp = 1 + digits / 64};
        takt_coordinates at[MOST_RANKS] = {{0}};
        uint32_t ranks = count_ranks(&layout, at);
        const uint32_t inputs[] = {0, 1, layout.tp, layout.sp * layout.tp, ranks};
        layout.sp_ranks = layout.sp * layout.tp * test_below(&random, layout.dp * layout.pp + 1);
        layout.sync_input = inputs[test_below(&random, TAKT_COUNT_OF(inputs))];
        takt_error error;
        REQUIRE_OK(takt_layout_complete(&layout, &error), &error);
        REQUIRE(takt_layout_ranks(&layout) == ranks);
        for (uint32_t rank = 0; rank < ranks; rank++) {
            takt_coordinates got = takt_layout_coordinates(&layout, rank);
            REQUIRE(memcmp(&got, &at[rank], sizeof got) == 0);
        }
        for (takt_group_kind kind = TAKT_GROUP_WORLD; kind <= TAKT_GROUP_STAGE; kind++) {
            check_kind(&layout, at, kind);
        }
    }
}

TEST(zeros_stand_for_the_defaults)
{
    takt_layout layout = {.dp = 3, .sp = 2};
    takt_error error;
    REQUIRE_OK(takt_layout_complete(&layout, &error), &error);
    CU_ASSERT(memcmp(&layout, &(takt_layout){3, 1, 2, 1, 6, 2}, sizeof layout) == 0);
    CU_ASSERT_EQUAL(takt_layout_group(&layout, 0, (takt_group_kind)99, NULL).size, 0);
}

TEST(sizes_that_do_not_divide_are_refused_with_their_numbers_and_change_nothing)
{
    static const struct {
        takt_layout layout;
        const char *text;
    } cases[] = {
        {{.dp = 2, .sp = 2, .sp_ranks = 3}, "--sp-ranks 3"},
        {{.dp = 2, .sp = 2, .sp_ranks = 6}, "4 ranks"},
        {{.dp = 2, .sp = 2, .tp = 2, .sp_ranks = 2}, "multiple of 4"},
        {{.dp = 4, .sync_input = 3}, "--sync-input 3 does not divide the job's 4"},
        {{.dp = 4, .sync_input = 8}, "--sync-input 8"},
        {{.dp = 2, .pp = 3, .sync_input = 2}, "replicas of 3"},
        {{.dp = TAKT_MAX_RANKS, .tp = 2}, "TAKT_MAX_RANKS"},
        {{.dp = 65536, .pp = 65536, .sp = 65536, .tp = 65536}, "TAKT_MAX_RANKS"},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        takt_layout layout = cases[i].layout;
        takt_error error;
        EXPECT_ERROR(takt_layout_complete(&layout, &error), TAKT_INVALID, &error, cases[i].text);
        CU_ASSERT(memcmp(&layout, &cases[i].layout, sizeof layout) == 0);
    }
}
