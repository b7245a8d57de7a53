#include "runtime/tune/trials.h"

#include <string.h>

enum {
    BUFFER_POSITIONS = 1024
};

static takt_status read_trial(void *context, const takt_batch *batch, takt_error *error)
{
    takt_night *night = context;
    uint32_t index = night->trial;
    if (index >= night->work.trial_count || batch->cursor[0]) {
        return TAKT_END;
    }
    batch->cursor[0] = 1;
    uint64_t bytes = batch->length * sizeof(uint32_t);
    takt_row row = {takt_batch_plane(batch, "tokens", bytes),
                    takt_batch_plane(batch, "targets", bytes),
                    takt_batch_plane(batch, "loss_weights", bytes),
                    takt_batch_plane(batch, "positions", bytes)};
    if (!row.tokens || !row.targets || !row.loss_weights || !row.positions) {
        return TAKT_OK; /* it is another replica's */
    }
    memset(row.tokens, 0, bytes);
    memset(row.targets, 0, bytes);
    memset(row.loss_weights, 0, bytes);
    memset(row.positions, 0, bytes);
    uint64_t first = 0;
    uint64_t count = 0;
    uint64_t place = 0;
    takt_status status = takt_examples_locate(&night->judged, index, &first, &count, error);
    uint32_t positions = (uint32_t)takt_min(count - 1, batch->length);
    for (uint32_t done = 0; status == TAKT_OK && done < positions; done += BUFFER_POSITIONS) {
        uint32_t tokens[BUFFER_POSITIONS + 1];
        uint32_t part = takt_min32(BUFFER_POSITIONS, positions - done);
        status = takt_examples_read(&night->judged, first + done, part + 1, tokens, error);
        for (uint32_t i = 0; status == TAKT_OK && i < part; i++) {
            row.tokens[done + i] = tokens[i] & TAKT_TOKEN_ID;
            row.targets[done + i] = tokens[i + 1] & TAKT_TOKEN_ID;
            row.loss_weights[done + i] =
                takt_trial_weighs(night->work.trials[index].kind, tokens[i + 1], &place);
            row.positions[done + i] = done + i;
        }
    }
    return status;
}

takt_data takt_trials_data(takt_night *night)
{
    night->trial = UINT32_MAX;
    return (takt_data){
        .read = read_trial, .context = night, .name = night->judged_file.path, .blocks = true};
}
