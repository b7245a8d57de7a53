/* Data files as a run's sequences: which window comes when, and the cursor that counts them. */
#include <inttypes.h>
#include <string.h>

#include "arena/permute.h"
#include "io/data/chunk.h"
#include "io/data/epochs.h"

/* As it lies at the start of a cursor. */
typedef struct cursor {
    uint64_t sequence; /* of the run, as if every one had been of the present length */
    uint64_t shift; /* tokens by which this epoch's windows are moved, after a change of length */
} cursor;

static takt_status refuse_token(const takt_file_data *data, const takt_chunk *from, uint64_t index,
                                takt_error *error)
{
    uint64_t token = takt_chunk_token(from, index);
    bool negative = from->part->is_signed && token > INT64_MAX;
    takt_error_set(error, TAKT_INVALID,
                   "%s %s holds token %s%" PRIu64 " at position %" PRIu64
                   ", outside the model's vocabulary",
                   takt_named(data->settings.flag).text, from->part->path, negative ? "-" : "",
                   negative ? 0 - token : token, from->position + index);
    if (data->settings.vocabulary != 0) {
        takt_error_append(error, " of %u", data->settings.vocabulary);
    }
    const char *remedy = negative ? "store tokens, not masked labels, in a wide enough type"
                                  : "use the model's own tokenizer, or a larger --vocab";
    takt_error_append(error, "; %s",
                      takt_named(from->part->is_text ? "any text fits --vocab 256" : remedy).text);
    if (!from->part->is_text && from->part->header_bytes == 0) {
        takt_error_append(error, ", and check the width in --data-format");
    }
    return TAKT_INVALID;
}

static takt_status read_window(const takt_file_data *data, cursor at, uint32_t *tokens,
                               takt_error *error)
{
    const takt_file_data_settings *settings = &data->settings;
    uint64_t window = at.sequence % data->window_count;
    if (settings->shuffle) {
        uint64_t epoch = at.sequence / data->window_count;
        uint64_t key = takt_mix_at(takt_mix_text(settings->seed, "shuffle"), epoch);
        window = takt_permute(key, window, data->window_count);
    }
    uint64_t start = window * settings->sequence_length + at.shift;
    uint64_t count = (uint64_t)settings->sequence_length + 1;
    uint64_t largest = settings->vocabulary != 0 ? settings->vocabulary - 1 : UINT32_MAX;
    takt_chunk chunk = {0};
    for (uint64_t done = 0; done < count; done += chunk.count) {
        takt_status status = takt_chunk_read(data, start + done, count - done, &chunk, error);
        if (status != TAKT_OK) {
            return status;
        }
        for (uint64_t i = 0; i < chunk.count; i++) {
            uint64_t token = takt_chunk_token(&chunk, i);
            if (token > largest) {
                return refuse_token(data, &chunk, i, error);
            }
            tokens[done + i] = (uint32_t)token;
        }
    }
    return TAKT_OK;
}

takt_status takt_file_data_read(const takt_file_data *data, uint64_t sequence, uint32_t *tokens,
                                takt_error *error)
{
    return read_window(data, (cursor){.sequence = sequence}, tokens, error);
}

/* The window that starts at this token of the epoch, or if none fits there the next epoch's first.
 */
static cursor cursor_at(const takt_file_data *data, uint64_t epoch, uint64_t token)
{
    uint64_t length = data->settings.sequence_length;
    return token < data->token_count - length
               ? (cursor){epoch * data->window_count + token / length, token % length}
               : (cursor){.sequence = (epoch + 1) * data->window_count};
}

/* Only the batch's first `count` sequences are data. */
static void pad(const takt_batch *batch, uint32_t count)
{
    size_t length = batch->length;
    memset(batch->tokens + count * (length + 1), 0,
           (batch->sequences - count) * (length + 1) * sizeof *batch->tokens);
    float *weights = takt_batch_plane(batch, "loss_weights", length * sizeof *weights);
    for (size_t i = 0; weights && i < batch->sequences * length; i++) {
        weights[i] = i < count * length ? 1 : 0;
    }
}

static takt_status read_batch(void *context, const takt_batch *batch, takt_error *error)
{
    const takt_file_data *data = context;
    uint64_t length = data->settings.sequence_length;
    if (batch->length != length) {
        return takt_fail(error, TAKT_INVALID,
                         "--seq is %u, but %s was opened for sequences of %u; make them agree",
                         batch->length, data->settings.path, data->settings.sequence_length);
    }
    cursor at;
    memcpy(&at, batch->cursor, sizeof at);
    at.shift = data->settings.shuffle ? 0 : at.shift % length;
    uint32_t epochs = data->settings.epochs;
    if (epochs > 0 && batch->before == 0 && at.sequence / data->window_count >= epochs) {
        return TAKT_END;
    }
    for (uint32_t i = 0; i < batch->sequences; i++) {
        if (epochs > 0 && batch->before + i > 0 && at.sequence % data->window_count == 0) {
            if (!batch->passed_over) {
                pad(batch, i);
            }
            break;
        }
        takt_status status = batch->passed_over
                                 ? TAKT_OK
                                 : read_window(data, at, batch->tokens + i * (length + 1), error);
        if (status != TAKT_OK) {
            return status;
        }
        at = cursor_at(data, at.sequence / data->window_count,
                       (at.sequence % data->window_count + 1) * length + at.shift);
    }
    memcpy(batch->cursor, &at, sizeof at);
    return TAKT_OK;
}

static uint64_t steps_left(void *context, const unsigned char *place, uint64_t step_sequences)
{
    const takt_file_data *data = context;
    uint64_t length = data->settings.sequence_length;
    cursor at;
    memcpy(&at, place, sizeof at);
    uint64_t token = at.sequence % data->window_count * length + at.shift % length;
    return takt_epoch_steps_left(
        data->settings.epochs, at.sequence / data->window_count, data->window_count,
        takt_excess(data->token_count - 1, token) / length, step_sequences);
}

static takt_data_fit resume(void *context, const takt_data_past *past)
{
    const takt_file_data *data = context;
    if (strcmp(past->identity, data->identity) != 0 && !takt_file_data_was(data, past->identity)) {
        return TAKT_DATA_OTHER;
    }
    uint64_t windows = past->length > 0 ? (data->token_count - 1) / past->length : 0;
    if (windows == 0) {
        return TAKT_DATA_OTHER;
    }
    cursor at;
    memcpy(&at, past->cursor, sizeof at);
    uint64_t token = at.sequence % windows * past->length + at.shift;
    bool is_reordered = data->settings.shuffle && token > 0 &&
                        (past->length != data->settings.sequence_length || past->has_other_seed);
    at = cursor_at(data, at.sequence / windows, is_reordered ? UINT64_MAX : token);
    memcpy(past->cursor, &at, sizeof at);
    return is_reordered ? TAKT_DATA_REORDERED : TAKT_DATA_SAME;
}

takt_data takt_data_from_file(takt_file_data *file)
{
    return (takt_data){
        .read = read_batch,
        .context = file,
        .name = file->settings.path,
        .identity = file->identity,
        .resume = resume,
        .resume_context = file,
        .blocks = true,
        .is_presumed_text = file->first.is_text && file->settings.format == TAKT_FILE_FORMAT_AUTO,
        .steps_left = file->settings.epochs > 0 ? steps_left : NULL,
        .epoch_sequences = file->settings.epochs > 0 ? file->window_count : 0,
    };
}
