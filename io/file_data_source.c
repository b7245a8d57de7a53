#include "takt_file_data.h"

#include <endian.h>
#include <string.h>

#include "arena/status.h"

static takt_status read_batch(void *context, const takt_batch *batch, takt_error *error)
{
    const takt_file_data *file = context;
    if (batch->length != file->settings.sequence_length) {
        return takt_fail(error, TAKT_INVALID,
                         "--seq is %u, but %s was opened for sequences of %u; make them agree",
                         batch->length, file->settings.path, file->settings.sequence_length);
    }
    uint64_t stored = 0;
    memcpy(&stored, batch->cursor, sizeof stored);
    uint64_t first = le64toh(stored);
    for (uint32_t i = 0; i < batch->sequences && !batch->passed_over; i++) {
        uint32_t *tokens = batch->tokens + i * ((size_t)batch->length + 1);
        takt_status status = takt_file_data_read(file, first + i, tokens, error);
        if (status != TAKT_OK) {
            return status;
        }
    }
    stored = htole64(first + batch->sequences);
    memcpy(batch->cursor, &stored, sizeof stored);
    return TAKT_OK;
}

takt_data takt_data_from_file(takt_file_data *file)
{
    return (takt_data){
        .read = read_batch,
        .context = file,
        .name = file->settings.path,
        .identity = file->identity,
    };
}
