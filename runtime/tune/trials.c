#include "runtime/tune/trials.h"

#include <string.h>

#include "io/examples/rows_table.h"

enum {
    BUFFER_POSITIONS = 1024
};

static void *cleared_plane(const takt_batch *batch, const char *name)
{
    uint64_t bytes = batch->length * sizeof(uint32_t);
    void *values = takt_batch_plane(batch, name, bytes);
    return values ? memset(values, 0, bytes) : NULL;
}

static takt_status put_trial(const takt_night *night, uint32_t label, takt_piece piece,
                             const takt_row *row, uint32_t at, takt_error *error)
{
    uint32_t kind = night->work.trials[night->first_trial + label - 1].kind;
    uint64_t place = 0;
    takt_status status = TAKT_OK;
    for (uint32_t done = 0; status == TAKT_OK && done < piece.positions; done += BUFFER_POSITIONS) {
        uint32_t tokens[BUFFER_POSITIONS + 1];
        uint64_t part = takt_min(BUFFER_POSITIONS, piece.positions - done);
        status = takt_examples_read(&night->judged, piece.first + done, part + 1, tokens, error);
        for (uint32_t i = 0; status == TAKT_OK && i < part; i++, at++) {
            row->tokens[at] = tokens[i] & TAKT_TOKEN_ID;
            row->targets[at] = tokens[i + 1] & TAKT_TOKEN_ID;
            row->loss_weights[at] =
                takt_trial_weighs(kind, tokens[i + 1], &place) ? (float)label : 0;
            row->positions[at] = done + i;
        }
    }
    return status;
}

/* The cursor's first byte counts the trials that are read. */
static takt_status read_row(void *context, const takt_batch *batch, takt_error *error)
{
    const takt_night *night = context;
    uint32_t count = takt_trials_end(&night->work, night->first_trial) - night->first_trial;
    unsigned char *read = batch->cursor;
    if (*read >= count) {
        return TAKT_END;
    }
    takt_row row = {.tokens = cleared_plane(batch, "tokens"),
                    .targets = cleared_plane(batch, "targets"),
                    .loss_weights = cleared_plane(batch, "loss_weights"),
                    .positions = cleared_plane(batch, "positions")};
    bool is_own = row.tokens && row.targets && row.loss_weights && row.positions;
    takt_status status = TAKT_OK;
    for (uint32_t at = 0; status == TAKT_OK && *read < count; ++*read) {
        takt_piece piece = {0};
        uint64_t tokens = 1;
        status = takt_examples_locate(&night->judged, night->first_trial + *read, &piece.first,
                                      &tokens, error);
        piece.positions = takt_min(tokens - 1, batch->length);
        if (status != TAKT_OK || piece.positions > batch->length - at) {
            break;
        }
        status = is_own ? put_trial(night, *read + 1U, piece, &row, at, error) : TAKT_OK;
        at += (uint32_t)piece.positions;
    }
    return status;
}

takt_data takt_trials_data(takt_night *night)
{
    return (takt_data){
        .read = read_row, .context = night, .name = night->judged_file.path, .blocks = true};
}
