#include "runtime/app/cli/header_frozen.h"

#include <stdio.h>

#include "runtime/app/cli/literal.h"
#include "runtime/app/cli/options.h"

enum {
    ACTIONS_IN_LINE = 4,
    NUMBERS_IN_LINE = 32
};

/* What goes before an item of a list in a macro. */
static void separate(bool first, bool breaks)
{
    printf("%s%s%s", first ? "" : ",", first ? "" : " ", breaks ? "\\\n    " : "");
}

static void print_actions(const takt_frozen *frozen)
{
    printf(
        "/* Each rank's passes in order, as (rank, stage, microbatch): Forward, Backward or its\n"
        " * halves for the Input and the Weights, and Rebuilding what was dropped. */\n");
    (void)header_define("FROZEN_ACTIONS");
    for (uint32_t i = 0, in_row = 0; i < frozen->action_count; i++, in_row++) {
        takt_action action = frozen->actions[i];
        in_row = i > 0 && action.rank == frozen->actions[i - 1].rank ? in_row : 0;
        separate(i == 0, in_row % ACTIONS_IN_LINE == 0);
        printf("TAKT_%c(%u, %u, %u)", action.kind, action.rank, action.stage, action.microbatch);
    }
    printf("\n");
}

static void print_list(const char *name, const uint32_t *items, uint32_t count)
{
    (void)header_define(name);
    for (uint32_t i = 0; i < count; i++) {
        separate(i == 0, i > 0 && i % NUMBERS_IN_LINE == 0);
        (void)literal_count(items[i]);
    }
    printf("\n");
}

static void print_drops(const takt_frozen *frozen, uint32_t microbatches)
{
    (void)header_define("FROZEN_RECOMPUTE");
    (void)literal_name("TAKT_RECOMPUTE_", recompute_name(frozen->recompute));
    printf("\n");
    if (frozen->dropped) {
        printf("/* A row for each layer: 1 for a microbatch whose activations are dropped. */\n");
        (void)header_define("FROZEN_DROPPED");
        for (uint64_t i = 0; i < frozen->dropped_count; i++) {
            separate(i == 0, i % microbatches % NUMBERS_IN_LINE == 0);
            (void)literal_count(frozen->dropped[i]);
        }
        printf("\n");
    }
}

static void print_swap(const takt_frozen *frozen)
{
    printf("/* The 256ths that may swap, of weights, gradients, moments and activations. */\n");
    print_list("FROZEN_SWAP_SHARES", frozen->swap_shares, TAKT_FROZEN_SWAP_KINDS);
    header_count("FROZEN_SWAP_LEAD", frozen->swap_lead, "how far reads run ahead");
    if (frozen->swap_budgets) {
        printf("/* The bytes that each pipeline rank holds before it swaps. */\n");
        (void)header_define("FROZEN_SWAP_BUDGETS");
        for (uint32_t i = 0; i < frozen->swap_budget_count; i++) {
            separate(i == 0, i > 0 && i % ACTIONS_IN_LINE == 0);
            (void)literal_count(frozen->swap_budgets[i]);
        }
        printf("\n");
    }
    if (frozen->stream_share) {
        printf("/* The 256ths of frozen weights that stream, and of those that a GPU's host lacks "
               "too. */\n");
        print_list("FROZEN_STREAM",
                   (const uint32_t[]){frozen->stream_share, frozen->stream_spill_share}, 2);
    }
    if (frozen->spill_lead) {
        printf("/* The 256ths that go on from the host to the disk, and their lead. */\n");
        print_list("FROZEN_SPILL", (const uint32_t[]){frozen->spill_share, frozen->spill_lead}, 2);
    }
}

void header_print_frozen(const takt_frozen *frozen, uint32_t microbatches)
{
    header_heading("The frozen strategy: what the planner chose");
    print_actions(frozen);
    printf("/* The layers of each stage, counting the embedding and the head. */\n");
    print_list("FROZEN_STAGE_LAYERS", frozen->stage_layers, frozen->stage_count);
    print_drops(frozen, microbatches);
    print_swap(frozen);
}
