#include "runtime/data/batch.h"

#include "arena/size.h"

enum {
    /* A longer row costs every step memory, so a few long conversations do not get one. */
    CHEAP_LENGTH = 2048,
    MICROBATCH_TOKENS = 256,
    LEAST_STEP_EXAMPLES = 4,
    MOST_STEP_EXAMPLES = 32,
    MOST_STEP_TOKENS = 8192
};

takt_status takt_batch_choose_length(const takt_dataset *dataset, uint32_t context_length,
                                     takt_config *config, void *scratch, size_t scratch_bytes,
                                     takt_error *error)
{
    const takt_dataset_part *parts[] = {&dataset->training, &dataset->held_out};
    uint32_t length = 0;
    for (size_t i = 0; i < TAKT_COUNT_OF(parts); i++) {
        takt_row_lengths wanted = {0};
        if (parts[i]->has_examples &&
            takt_rows_survey(&wanted, &parts[i]->examples, config->progress, scratch, scratch_bytes,
                             error) != TAKT_OK) {
            return error->status;
        }
        uint32_t most = config->evaluates_only ? UINT32_MAX : takt_max32(wanted.most, CHEAP_LENGTH);
        length = takt_max32(length > 0 ? length : wanted.packing, takt_min32(wanted.whole, most));
    }
    uint32_t parts_of_row = takt_max32(config->sp, 1);
    uint64_t longest = context_length > 0 ? context_length : UINT32_MAX;
    config->sequence_length =
        (uint32_t)takt_min(takt_round_up(length, parts_of_row), longest - longest % parts_of_row);
    return TAKT_OK;
}

/* Powers of two, so that most counts of replicas get the same batch. */
static uint32_t power_within(uint64_t most)
{
    uint32_t power = 1;
    while (power <= most / 2) {
        power *= 2;
    }
    return power;
}

void takt_batch_choose(const takt_examples *examples, uint32_t epoch_steps, takt_config *config)
{
    uint64_t length = takt_max32(config->sequence_length, 1);
    uint64_t positions = examples->token_count - examples->count;
    /* Each row of a long document counts as an example. */
    uint64_t count = takt_max(examples->count, takt_divide_up(positions, length));
    uint64_t in_step =
        takt_min(takt_max(count / epoch_steps, LEAST_STEP_EXAMPLES), MOST_STEP_EXAMPLES);
    uint32_t rows =
        power_within(takt_min(takt_scale(positions, in_step, count), MOST_STEP_TOKENS) / length);
    if (config->microbatch_size == 0) {
        uint32_t share = rows / takt_max32(config->microbatch_count, 1);
        config->microbatch_size = power_within(takt_min(MICROBATCH_TOKENS / length, share));
    }
    if (config->microbatch_count == 0) {
        config->microbatch_count = (uint32_t)takt_round_up(
            takt_max32(rows / config->microbatch_size, 1), takt_max32(config->dp, 1));
    }
}
