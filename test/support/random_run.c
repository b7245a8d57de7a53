#include "test/support/random_run.h"

#include <string.h>

#include "sched/planner/patterns.h"
#include "sched/schedule/schedule.h"

static bool one_in(uint64_t *random, uint32_t count)
{
    return test_below(random, count) == 0;
}

void test_draw_training(test_run *run, uint64_t *random)
{
    takt_config *config = &run->config;
    takt_llama_shape shape = {.head_width = 2, .hidden = 8};
    shape.layers = 1 + test_below(random, TEST_MAX_BLOCKS);
    shape.kv_heads = 1 + test_below(random, 2);
    shape.heads = shape.kv_heads * (1 + test_below(random, 2));
    shape.ffn = 4 + test_below(random, 20);
    shape.vocab = 5 + test_below(random, 40);
    shape.tied = one_in(random, 2);
    config->sequence_length = 1 + test_below(random, 6);
    config->microbatch_size = 1 + test_below(random, 2);
    config->microbatch_count = 1 + test_below(random, TEST_MAX_MICROBATCHES);
    config->recipe.dropout = one_in(random, 2) ? 0.25 : 0;
    config->recipe.clip_norm = one_in(random, 4) ? 0 : 0.1;
    config->recipe.warmup_steps = test_below(random, 4);
    config->recipe.seed = test_random(random);

    /* The costly paths are rare: a sliced vocabulary, a head in runs, weights of several tiles. */
    uint32_t rarity = test_below(random, 256);
    if (rarity < 16) {
        shape.vocab = 4097 + test_below(random, 5000);
    } else if (rarity < 18) {
        shape.layers = 1 + shape.layers % 3;
        shape.vocab = rarity == 16 ? 16385 : 4100;
        shape.hidden = rarity == 16 ? 8 : 72;
        config->microbatch_size = rarity == 16 ? 1 + 256 / config->sequence_length : 1;
        config->microbatch_count = 2;
    }
    config->fixed_layers = one_in(random, 3) ? test_below(random, shape.layers + 2) : 0;
    if (one_in(random, 4)) {
        const char *const targets[] = {"all-linear,lm_head", "lm_head", "v_proj,down_proj", NULL};
        config->lora.rank = 1 + test_below(random, 3);
        config->lora.targets = targets[test_below(random, config->fixed_layers ? 2 : 4)];
    }
    test_run_use_llama(run, shape);
}

void test_draw_axes(test_run *run, uint64_t *random)
{
    takt_config *config = &run->config;
    uint32_t most = one_in(random, 4) ? 4 : 2;
    config->dp = 1 + test_below(random, most);
    config->sp = 1 + test_below(random, most);
    config->tp = 1 + test_below(random, most);
    config->sync_input = one_in(random, 3) ? config->sp * config->tp : 0;
    config->microbatch_count *= config->dp;
    config->sequence_length *= config->sp;
    takt_llama_shape shape = run->llama.shape;
    shape.heads *= config->tp * config->sp;
    shape.kv_heads *= config->tp * (one_in(random, 2) ? config->sp : 1);
    shape.ffn *= config->tp;
    test_run_use_llama(run, shape);
}

/* How far a schedule that is being drawn has come. Backward passes go in microbatch order. */
typedef struct progress {
    bool forward[TEST_MAX_MICROBATCHES];
    bool rebuilt[TEST_MAX_MICROBATCHES];
    uint32_t inputs, weights;
} progress;

/* Fits the microbatch to the action's kind, and notes it as done, if its inputs are there. */
static bool take_if_ready(progress *stages, uint32_t stage_count, uint32_t microbatch_count,
                          takt_action *action)
{
    progress *own = &stages[action->stage];
    uint32_t drawn = action->microbatch;
    if (action->kind == TAKT_ACTION_FORWARD) {
        bool ready = !own->forward[drawn] && (action->stage == 0 || own[-1].forward[drawn]);
        own->forward[drawn] |= ready;
        return ready;
    }
    if (action->kind == TAKT_ACTION_REBUILD) {
        bool ready = own->forward[drawn] && !own->rebuilt[drawn] && drawn >= own->inputs;
        own->rebuilt[drawn] |= ready;
        return ready;
    }
    if (action->kind == TAKT_ACTION_WEIGHT) {
        action->microbatch = own->weights;
        own->weights += own->weights < own->inputs;
        return own->weights > action->microbatch;
    }
    bool both = action->kind == TAKT_ACTION_BACKWARD;
    action->microbatch = own->inputs;
    bool ready = own->inputs < microbatch_count && own->forward[own->inputs] &&
                 (action->stage + 1 == stage_count || own[1].inputs > own->inputs) &&
                 (!both || own->weights == own->inputs);
    own->inputs += ready;
    own->weights += ready && both;
    return ready;
}

/* Stages lie on ranks in any order, and actions come in any order that cannot deadlock. */
static void draw_actions(takt_config *config, takt_action *actions, uint32_t chunks,
                         uint64_t *random)
{
    uint32_t stage_count = config->pp * chunks;
    uint32_t microbatch_count = config->microbatch_count / config->dp;
    uint32_t ranks[TEST_MAX_BLOCKS] = {0};
    for (uint32_t stage = 0; stage < stage_count; stage++) {
        uint32_t other = test_below(random, stage + 1);
        ranks[stage] = ranks[other];
        ranks[other] = stage % config->pp;
    }
    progress stages[TEST_MAX_BLOCKS] = {0};
    const char *kinds = one_in(random, 2) ? "FFFIWB" : "FFFIWR";
    kinds = one_in(random, 2) ? kinds : "FFIWBR";
    config->actions = actions;
    for (uint32_t left = stage_count * microbatch_count; left > 0;) {
        takt_action action = {.stage = test_below(random, stage_count)};
        action.rank = ranks[action.stage];
        action.kind = (takt_action_kind)kinds[test_below(random, 6)];
        action.microbatch = test_below(random, microbatch_count);
        if (take_if_ready(stages, stage_count, microbatch_count, &action)) {
            actions[config->action_count++] = action;
            left -= action.kind == TAKT_ACTION_WEIGHT || action.kind == TAKT_ACTION_BACKWARD;
        }
    }
}

static void draw_name(takt_config *config, uint32_t most_chunks, uint64_t *random)
{
    unsigned count = 0;
    while (takt_schedule_name(count)) {
        count++;
    }
    const char *name = takt_schedule_name(test_below(random, count + 1));
    if (name && takt_schedule_own_chunks(name) > most_chunks) {
        name = "1f1b";
    }
    config->schedule = name;
    if (!name || strcmp(name, "interleaved") == 0) {
        config->chunks = test_below(random, most_chunks + 1);
    }
}

void test_draw_layout(test_run *run, test_layout *layout, uint64_t *random)
{
    takt_config *config = &run->config;
    uint32_t blocks = run->llama.shape.layers;
    uint32_t most = takt_min32(blocks, TEST_MAX_RANKS / (config->dp * config->sp * config->tp));
    config->pp = 1 + test_below(random, one_in(random, 4) ? most : takt_min32(most, 4));
    config->chunks = config->action_count = 0;
    config->schedule = NULL;
    config->actions = NULL;
    if (one_in(random, 2)) {
        draw_actions(config, layout->actions, 1 + test_below(random, blocks / config->pp), random);
    } else {
        draw_name(config, blocks / config->pp, random);
    }
    config->recompute = (takt_recompute)test_below(random, TAKT_RECOMPUTE_BUBBLE + 1);
    for (size_t i = 0; i < sizeof layout->mask; i++) {
        layout->mask[i] = one_in(random, 2);
    }
    bool masked = config->recompute != TAKT_RECOMPUTE_NONE && one_in(random, 3);
    config->recompute_mask = masked ? layout->mask : NULL;
    config->swap = one_in(random, 2) ? 0 : test_below(random, 2 * TAKT_SWAP_WEIGHTS);
}
