/* Runs drawn from a seed. */
#ifndef TAKT_TEST_RANDOM_RUN_H
#define TAKT_TEST_RANDOM_RUN_H

#include "test/support/run.h"

enum {
    TEST_MAX_BLOCKS = 8,
    TEST_MAX_MICROBATCHES = 7
};

/* What a drawn configuration points to. */
typedef struct test_layout {
    takt_action actions[4 * TEST_MAX_BLOCKS * TEST_MAX_MICROBATCHES];
    uint8_t mask[(TEST_MAX_BLOCKS + 2) * TEST_MAX_MICROBATCHES];
} test_layout;

/* Draws what the result depends on: the model, the batch and the recipe. */
void test_draw_training(test_run *run, uint64_t *random);

/* Then draws dp, sp and tp, on which it depends to rounding, and fits the sizes to them. */
void test_draw_axes(test_run *run, uint64_t *random);

/* Draws what it does not depend on: stages, schedule, recompute and swap. The run needs a disk. */
void test_draw_layout(test_run *run, test_layout *layout, uint64_t *random);

#endif
