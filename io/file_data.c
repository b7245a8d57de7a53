#include "takt_file_data.h"

#include <assert.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>

#include "arena/mix.h"
#include "arena/size.h"
#include "io/checksum.h"
#include "io/filesystem.h"

/* Identities and orders are kept in checkpoints, so none of these may change. */
enum {
    WHOLE_CHECKSUM_BYTES = 64 << 20,
    SAMPLE_COUNT = 256,
    SAMPLE_BYTES = 64 << 10,
    SHUFFLE_ROUNDS = 8
};

static takt_status fail_to(const takt_file_data *data, const char *action, int result,
                           takt_error *error)
{
    return takt_fs_fail(error, result, action, data->settings.path);
}

static takt_status read_bytes(const takt_file_data *data, unsigned char *bytes, uint64_t count,
                              uint64_t offset, takt_error *error)
{
    for (uint64_t done = 0; done < count;) {
        int64_t got = takt_fs_read(data->settings.filesystem, data->file, bytes + done,
                                   count - done, offset + done);
        if (got < 0) {
            return fail_to(data, "read --data", (int)got, error);
        }
        if (got == 0) {
            return takt_fail(error, TAKT_IO,
                             "--data %s had %" PRIu64 " bytes and was cut short while in use; "
                             "restore it",
                             data->settings.path, data->token_count);
        }
        done += (uint64_t)got;
    }
    return TAKT_OK;
}

/* Training on the bytes of one of these would run, and learn nonsense. */
static takt_status refuse_other_formats(const takt_file_data *data, takt_error *error)
{
    static const struct {
        char magic[8];
        uint8_t magic_bytes;
        char name[40];
    } formats[] = {
        {"\x93NUMPY", 6, "a NumPy token file (.npy)"},
        {"\x88\xd8\x34\x01", 4, "an llm.c token file"}, /* 20240520 */
        {"\xa1\xd9\x34\x01", 4, "an llm.c token file"}, /* 20240801 */
        {"\x1f\x8b\x08", 3, "compressed with gzip"},
        {"\x28\xb5\x2f\xfd", 4, "compressed with zstd"},
    };
    unsigned char head[8] = {0};
    takt_status status = read_bytes(data, head, takt_min(sizeof head, data->token_count), 0, error);
    for (size_t i = 0; status == TAKT_OK && i < TAKT_COUNT_OF(formats); i++) {
        if (memcmp(head, formats[i].magic, formats[i].magic_bytes) == 0) {
            status = takt_fail(error, TAKT_INVALID,
                               "--data %s is %s, which this release cannot read; give plain text",
                               data->settings.path, formats[i].name);
        }
    }
    return status;
}

static takt_status identify(takt_file_data *data, takt_error *error)
{
    bool whole = data->token_count <= WHOLE_CHECKSUM_BYTES;
    uint64_t piece_bytes = whole ? data->token_count : SAMPLE_BYTES;
    uint64_t last_start = data->token_count - piece_bytes;
    takt_checksum checksum;
    takt_checksum_start(&checksum);
    for (unsigned piece = whole ? SAMPLE_COUNT - 1 : 0; piece < SAMPLE_COUNT; piece++) {
        uint64_t start =
            piece == SAMPLE_COUNT - 1 ? last_start : last_start / (SAMPLE_COUNT - 1) * piece;
        unsigned char bytes[8192];
        for (uint64_t done = 0; done < piece_bytes; done += sizeof bytes) {
            uint64_t count = takt_min(sizeof bytes, piece_bytes - done);
            takt_status status = read_bytes(data, bytes, count, start + done, error);
            if (status != TAKT_OK) {
                return status;
            }
            takt_checksum_add(&checksum, bytes, count);
        }
    }
    (void)snprintf(data->identity, sizeof data->identity,
                   "%" PRIu64 " bytes, checksum %016" PRIx64 "%s", data->token_count,
                   takt_checksum_value(&checksum), data->settings.shuffle ? ", --shuffle" : "");
    return TAKT_OK;
}

static takt_status count_windows(takt_file_data *data, takt_error *error)
{
    const takt_file_data_settings *settings = &data->settings;
    takt_file_facts facts;
    int result = takt_fs_describe(settings->filesystem, data->file, &facts);
    if (result < 0) {
        return fail_to(data, "read --data", result, error);
    }
    if (facts.kind != TAKT_FILE_REGULAR) {
        return takt_fail(error, TAKT_INVALID, "--data %s is %s; give a regular file",
                         settings->path,
                         facts.kind == TAKT_FILE_FOLDER ? "a folder" : "a pipe or a device");
    }
    if (facts.bytes <= settings->sequence_length) {
        return takt_fail(error, TAKT_INVALID,
                         "--data %s has %" PRIu64 " bytes, and --seq %u needs at least %" PRIu64
                         "; give a longer file or a smaller --seq",
                         settings->path, facts.bytes, settings->sequence_length,
                         (uint64_t)settings->sequence_length + 1);
    }
    data->token_count = facts.bytes;
    data->window_count = (facts.bytes - 1) / settings->sequence_length;
    return TAKT_OK;
}

takt_status takt_file_data_open(takt_file_data *data, const takt_file_data_settings *settings,
                                takt_error *error)
{
    assert(settings->path && settings->format == TAKT_FILE_FORMAT_AUTO);
    *data = (takt_file_data){.settings = *settings, .file = -1};
    if (settings->sequence_length == 0) {
        return takt_fail(error, TAKT_INVALID, "--seq is 0; give 1 or more");
    }
    data->file = takt_fs_open(settings->filesystem, settings->path, 0);
    if (data->file < 0) {
        return fail_to(data, "open --data", data->file, error);
    }
    takt_status status = count_windows(data, error);
    if (status == TAKT_OK) {
        status = refuse_other_formats(data, error);
    }
    if (status == TAKT_OK) {
        status = identify(data, error);
    }
    if (status != TAKT_OK) {
        takt_file_data_close(data);
    }
    return status;
}

/* A Feistel network permutes the numbers of an even count of bits. Applied until the value is
 * below `count` again, it permutes those: the cycle leads back to `index` at the latest, and on
 * average takes under four turns. */
static uint64_t permute(uint64_t key, uint64_t index, uint64_t count)
{
    unsigned half_bits = 1;
    while (half_bits < 32 && (count - 1) >> (2 * half_bits) != 0) {
        half_bits++;
    }
    uint64_t mask = ((uint64_t)1 << half_bits) - 1;
    do {
        uint64_t left = index >> half_bits;
        uint64_t right = index & mask;
        for (unsigned round = 0; round < SHUFFLE_ROUNDS; round++) {
            uint64_t mixed = (left + takt_mix_at(takt_mix_at(key, round), right)) & mask;
            left = right;
            right = mixed;
        }
        index = left << half_bits | right;
    } while (index >= count);
    return index;
}

takt_status takt_file_data_read(const takt_file_data *data, uint64_t sequence, uint32_t *tokens,
                                takt_error *error)
{
    const takt_file_data_settings *settings = &data->settings;
    uint64_t window = sequence % data->window_count;
    if (settings->shuffle) {
        uint64_t epoch = sequence / data->window_count;
        uint64_t key = takt_mix_at(takt_mix_text(settings->seed, "shuffle"), epoch);
        window = permute(key, window, data->window_count);
    }
    uint64_t start = window * settings->sequence_length;
    uint64_t count = (uint64_t)settings->sequence_length + 1;

    /* The bytes go to the end of the caller's array, and widen in place without being overtaken. */
    unsigned char *bytes = (unsigned char *)(tokens + count) - count;
    takt_status status = read_bytes(data, bytes, count, start, error);
    for (uint64_t i = 0; status == TAKT_OK && i < count; i++) {
        tokens[i] = bytes[i];
        if (settings->vocabulary != 0 && tokens[i] >= settings->vocabulary) {
            status = takt_fail(error, TAKT_INVALID,
                               "--data %s holds token %u at position %" PRIu64 ", outside the "
                               "model's vocabulary of %u; any text fits --vocab 256",
                               settings->path, tokens[i], start + i, settings->vocabulary);
        }
    }
    return status;
}

void takt_file_data_close(takt_file_data *data)
{
    if (data->file >= 0) {
        (void)takt_fs_close(data->settings.filesystem, data->file);
    }
    data->file = -1;
}
