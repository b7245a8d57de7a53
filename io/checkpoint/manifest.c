#include "io/checkpoint/manifest.h"

#include <assert.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "io/format/json_file.h"

/* Every version begins with exactly these two, the checksum between them and the version after.
 * The checksum covers the rest of the file, so a changed version digit is damage. */
#define BEFORE_CHECKSUM "{\"checksum\": \""
#define BEFORE_VERSION "\", \"version\": "
#define HEX "%016" PRIx64

enum {
    COVERED_OFFSET = sizeof BEFORE_CHECKSUM - 1 + 16,
    VERSION_OFFSET = COVERED_OFFSET + sizeof BEFORE_VERSION - 1
};

static void write_string(takt_text *text, const char *key, const char *value, size_t capacity)
{
    assert(memchr(value, '\0', capacity));
    (void)capacity;
    takt_text_json(text, key);
    takt_text_bytes(text, ": ", 2);
    takt_text_json(text, value);
}

static void write_settings(takt_text *text, const char *key,
                           const takt_checkpoint_settings *settings)
{
    assert(settings->count <= TAKT_CHECKPOINT_MAX_SETTINGS);
    takt_text_format(text, " \"%s\": {", key);
    for (uint32_t i = 0; i < settings->count; i++) {
        takt_text_format(text, "%s", i > 0 ? ", " : "");
        write_string(text, settings->items[i].name, settings->items[i].value,
                     sizeof settings->items[i].value);
    }
    takt_text_format(text, "},\n");
}

static void write_progress(takt_text *text, const takt_checkpoint_info *info)
{
    assert(info->recent_skip_count <= TAKT_CHECKPOINT_RECENT_SKIPS);
    assert(info->cursor_bytes <= TAKT_CHECKPOINT_CURSOR_BYTES);
    takt_text_format(text,
                     " \"steps\": %" PRIu64 ", \"tokens\": %" PRIu64 ", \"sequences\": %" PRIu64
                     ", \"loss\": %s,\n \"skipped_steps\": %" PRIu64 ", \"recent_skips\": [",
                     info->steps, info->tokens, info->sequences, takt_json_number(info->loss).text,
                     info->skipped_steps);
    for (uint32_t i = 0; i < info->recent_skip_count; i++) {
        takt_text_format(text, "%s%" PRIu64, i > 0 ? ", " : "", info->recent_skips[i]);
    }
    takt_text_format(text, "],\n \"data\": {");
    write_string(text, "name", info->data_name, sizeof info->data_name);
    takt_text_format(text, ", ");
    write_string(text, "identity", info->data_identity, sizeof info->data_identity);
    takt_text_format(text, ", \"cursor\": \"");
    for (uint32_t i = 0; i < info->cursor_bytes; i++) {
        takt_text_format(text, "%02x", info->cursor[i]);
    }
    takt_text_format(text, "\"},\n");
}

static void write_validation(takt_text *text, const takt_validation *validation)
{
    takt_text_format(text, " \"val_identity\": \"" HEX "\", \"val_loss\": %s", validation->identity,
                     takt_json_number(validation->loss).text);
    takt_text_format(
        text, ", \"start_val_loss\": %s, \"best_val_loss\": %s, \"best_step\": %" PRIu64 ",\n",
        takt_json_number(validation->start_loss).text, takt_json_number(validation->best_loss).text,
        validation->best_step);
}

static void write_adapters(takt_text *text, const takt_checkpoint_info *info)
{
    takt_text_format(text, " \"lora\": {\"rank\": %" PRIu32 ", \"alpha\": %s, \"rslora\": %s, ",
                     info->lora.rank, takt_json_number(info->lora.alpha).text,
                     info->lora.is_rslora ? "true" : "false");
    write_string(text, "targets", info->lora.targets, sizeof info->lora.targets);
    takt_text_format(text,
                     "},\n \"base\": {\"identity\": \"" HEX "\", \"stamp\": \"" HEX
                     "\", \"seed\": %" PRIu64 ", ",
                     info->base.identity, info->base.stamp, info->base.seed);
    write_string(text, "path", info->base.path, sizeof info->base.path);
    takt_text_format(text, "},\n");
}

static void write_covered(const void *context, takt_text *text)
{
    const takt_manifest *manifest = context;
    const takt_checkpoint_info *info = manifest->info;
    takt_text_format(text, BEFORE_VERSION "%d,\n \"format\": \"takt-checkpoint\",\n",
                     info->lora.rank > 0 ? 2 : 1);
    write_progress(text, info);
    if (info->lora.rank > 0) {
        write_adapters(text, info);
    }
    write_settings(text, "recipe", &info->recipe);
    write_settings(text, "model", &info->model);
    write_settings(text, "options", &info->options);
    takt_text_format(text, " \"origin_digest\": \"" HEX "\", \"last_step\": %" PRIu64 ",\n",
                     info->origin_digest, info->last_step);
    if (info->arguments[0]) {
        takt_text_format(text, " ");
        write_string(text, "arguments", info->arguments, sizeof info->arguments);
        takt_text_format(text, ",\n");
    }
    if (info->validation.identity != 0) {
        write_validation(text, &info->validation);
    }
    takt_text_format(text,
                     " \"layout\": {\"dp\": %" PRIu32 ", \"pp\": %" PRIu32 ", \"sp\": %" PRIu32
                     ", \"tp\": %" PRIu32 "},\n \"weights_digest\": \"" HEX
                     "\", \"state_digest\": \"" HEX "\",\n ",
                     info->dp, info->pp, info->sp, info->tp, info->weights_digest,
                     info->state_digest);
    write_string(text, "config", info->config, sizeof info->config);
    takt_text_format(text, ",\n \"shards\": [");
    for (uint32_t i = 0; i < manifest->receipt_count; i++) {
        const takt_receipt *receipt = &manifest->receipts[i];
        takt_text_format(
            text,
            "%s\n  {\"file\": \"%s\", \"tp\": %" PRIu32 ", \"pp\": %" PRIu32
            ", \"replica\": %" PRIu32 ", \"bytes\": %" PRIu64 ", \"checksum\": \"" HEX "\"}",
            i > 0 ? "," : "", takt_shard_name(receipt->place).text, receipt->place.tp,
            receipt->place.pp, receipt->place.replica, receipt->bytes, receipt->checksum);
    }
    takt_text_format(text, "]}\n");
}

typedef struct summed_manifest {
    const takt_manifest *manifest;
    uint64_t checksum;
} summed_manifest;

static void write_whole(const void *context, takt_text *text)
{
    const summed_manifest *summed = context;
    takt_text_format(text, BEFORE_CHECKSUM HEX, summed->checksum);
    write_covered(summed->manifest, text);
}

takt_status takt_manifest_write(takt_disk *disk, const char *step_folder,
                                const takt_manifest *manifest, takt_error *error)
{
    summed_manifest summed = {manifest, takt_output_checksum(write_covered, manifest)};
    return takt_output_file(disk, step_folder, TAKT_MANIFEST_NAME, write_whole, &summed, error);
}

static takt_status damaged(const takt_input *input, const char *cause, takt_error *error)
{
    takt_error_set(error, TAKT_DAMAGED, "%s", cause);
    return takt_input_blame(input, TAKT_DAMAGED, error);
}

static takt_status check_sum(const takt_input *input, const char *start, takt_error *error)
{
    char buffer[4096];
    uint64_t checksum = 0;
    takt_status status =
        takt_input_checksum(input, COVERED_OFFSET, buffer, sizeof buffer, &checksum, error);
    /* Compared as text, or a digit flipped to upper case would pass. */
    (void)snprintf(buffer, sizeof buffer, BEFORE_CHECKSUM HEX BEFORE_VERSION, checksum);
    if (status == TAKT_OK && memcmp(start, buffer, VERSION_OFFSET) != 0) {
        return damaged(input, "it does not match its own checksum", error);
    }
    return status;
}

/* Leaves the file open, if it could be opened. */
static takt_status open_and_check(takt_input *input, uint64_t *version, takt_error *error)
{
    char start[VERSION_OFFSET + 16] = "";
    takt_status status = takt_input_open(input, error);
    if (status == TAKT_OK) {
        status = takt_input_read(input, 0, start, takt_min(input->bytes, sizeof start - 1), error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    *version = strtoull(start + VERSION_OFFSET, NULL, 10);
    if (strncmp(start, BEFORE_CHECKSUM, strlen(BEFORE_CHECKSUM)) != 0 || *version == 0) {
        return damaged(input, "it does not begin with a checksum and a version", error);
    }
    return check_sum(input, start, error);
}

takt_status takt_manifest_version(takt_disk *disk, const char *step_folder, uint64_t *version,
                                  takt_error *error)
{
    takt_input input = {disk, step_folder, .name = TAKT_MANIFEST_NAME, .is_saved = true};
    takt_status status = open_and_check(&input, version, error);
    takt_input_close(&input);
    return status;
}

static bool read_hex(takt_json value, unsigned char *bytes, uint32_t capacity, uint32_t *count)
{
    char digits[2 * TAKT_CHECKPOINT_CURSOR_BYTES + 1];
    if (!takt_json_string(value, digits, 2 * capacity + 1) || strlen(digits) % 2 != 0 ||
        digits[strspn(digits, "0123456789abcdef")] != '\0') {
        return false;
    }
    *count = (uint32_t)strlen(digits) / 2;
    for (size_t i = 0; i < *count; i++) {
        char pair[] = {digits[2 * i], digits[2 * i + 1], '\0'};
        bytes[i] = (unsigned char)strtoul(pair, NULL, 16);
    }
    return true;
}

static bool read_hash(takt_json object, const char *key, uint64_t *hash)
{
    unsigned char bytes[sizeof *hash] = {0};
    uint32_t count = 0;
    bool good = read_hex(takt_json_member(object, key), bytes, sizeof bytes, &count);
    memcpy(hash, bytes, sizeof bytes);
    *hash = __builtin_bswap64(*hash);
    return good && count == sizeof bytes;
}

static bool read64(takt_json object, const char *key, uint64_t *number)
{
    return takt_json_unsigned(takt_json_member(object, key), number);
}

static bool read32(takt_json object, const char *key, uint32_t *number)
{
    return takt_json_unsigned32(takt_json_member(object, key), number);
}

/* Text that was not UTF-8 has grown when written. Cutting it is better than losing the run. */
static bool read_text(takt_json value, char *text, size_t capacity)
{
    (void)takt_json_string(value, text, capacity);
    return value.kind == TAKT_JSON_STRING;
}

static bool read_settings(takt_json object, takt_checkpoint_settings *settings)
{
    bool good = object.kind == TAKT_JSON_OBJECT && object.count <= TAKT_CHECKPOINT_MAX_SETTINGS;
    for (takt_json key = takt_json_first(object); good && key.kind; key = takt_json_next(key)) {
        uint32_t i = settings->count++;
        good = read_text(key, settings->items[i].name, sizeof settings->items[i].name) &&
               read_text(takt_json_value(key), settings->items[i].value,
                         sizeof settings->items[i].value);
    }
    return good;
}

/* NaN for null, or a key that is absent. */
static double read_loss(takt_json object, const char *key)
{
    double loss = NAN;
    (void)takt_json_double(takt_json_member(object, key), &loss);
    return loss;
}

static bool read_progress(takt_json root, takt_checkpoint_info *info)
{
    takt_json skips = takt_json_member(root, "recent_skips");
    bool good = skips.kind == TAKT_JSON_ARRAY && skips.count <= TAKT_CHECKPOINT_RECENT_SKIPS;
    for (takt_json at = takt_json_first(skips); good && at.kind; at = takt_json_next(at)) {
        good = takt_json_unsigned(at, &info->recent_skips[info->recent_skip_count++]);
    }
    info->loss = read_loss(root, "loss");
    takt_json data = takt_json_member(root, "data");
    return good && read64(root, "steps", &info->steps) && read64(root, "tokens", &info->tokens) &&
           read64(root, "sequences", &info->sequences) &&
           read64(root, "skipped_steps", &info->skipped_steps) &&
           read_text(takt_json_member(data, "name"), info->data_name, sizeof info->data_name) &&
           read_text(takt_json_member(data, "identity"), info->data_identity,
                     sizeof info->data_identity) &&
           read_hex(takt_json_member(data, "cursor"), info->cursor, sizeof info->cursor,
                    &info->cursor_bytes);
}

/* The keys that the first manifests did not have. */
static bool read_optional(takt_json root, takt_checkpoint_info *info)
{
    takt_validation *validation = &info->validation;
    (void)read_hash(root, "origin_digest", &info->origin_digest);
    (void)read64(root, "last_step", &info->last_step);
    (void)read_text(takt_json_member(root, "arguments"), info->arguments, sizeof info->arguments);
    (void)read_hash(root, "val_identity", &validation->identity);
    (void)read64(root, "best_step", &validation->best_step);
    validation->loss = read_loss(root, "val_loss");
    validation->start_loss = read_loss(root, "start_val_loss");
    validation->best_loss = read_loss(root, "best_val_loss");
    takt_json options = takt_json_member(root, "options");
    return !options.kind || read_settings(options, &info->options);
}

static bool read_adapters(takt_json root, takt_checkpoint_info *info)
{
    takt_json lora = takt_json_member(root, "lora");
    takt_json base = takt_json_member(root, "base");
    takt_lora_record *record = &info->lora;
    return !lora.kind ||
           (read32(lora, "rank", &record->rank) && record->rank > 0 &&
            takt_json_double(takt_json_member(lora, "alpha"), &record->alpha) &&
            takt_json_boolean(takt_json_member(lora, "rslora"), &record->is_rslora) &&
            read_text(takt_json_member(lora, "targets"), record->targets, sizeof record->targets) &&
            read_hash(base, "identity", &info->base.identity) &&
            read_hash(base, "stamp", &info->base.stamp) && read64(base, "seed", &info->base.seed) &&
            read_text(takt_json_member(base, "path"), info->base.path, sizeof info->base.path));
}

static bool read_info(takt_json root, takt_checkpoint_info *info)
{
    takt_json layout = takt_json_member(root, "layout");
    return read_progress(root, info) && read_optional(root, info) && read_adapters(root, info) &&
           read_settings(takt_json_member(root, "recipe"), &info->recipe) &&
           read_settings(takt_json_member(root, "model"), &info->model) &&
           read_text(takt_json_member(root, "config"), info->config, sizeof info->config) &&
           read32(layout, "dp", &info->dp) && read32(layout, "pp", &info->pp) &&
           read32(layout, "sp", &info->sp) && read32(layout, "tp", &info->tp) &&
           read_hash(root, "weights_digest", &info->weights_digest) &&
           read_hash(root, "state_digest", &info->state_digest);
}

static bool read_receipts(takt_json shards, takt_receipt *receipt)
{
    bool good = shards.kind == TAKT_JSON_ARRAY && shards.count > 0;
    for (takt_json at = takt_json_first(shards); good && at.kind; at = takt_json_next(at)) {
        good = read32(at, "tp", &receipt->place.tp) && read32(at, "pp", &receipt->place.pp) &&
               read32(at, "replica", &receipt->place.replica) &&
               read64(at, "bytes", &receipt->bytes) &&
               read_hash(at, "checksum", &receipt->checksum) &&
               takt_json_equals(takt_json_member(at, "file"), takt_shard_name(receipt->place).text);
        receipt++;
    }
    return good;
}

static takt_status read_fields(takt_input *input, takt_arena *scratch, takt_manifest *manifest,
                               takt_error *error)
{
    takt_json root = {0};
    takt_status status = takt_json_read_file(input, scratch, &root, error);
    if (status != TAKT_OK) {
        return error->status = status == TAKT_INVALID ? TAKT_DAMAGED : status;
    }
    takt_json shards = takt_json_member(root, "shards");
    takt_checkpoint_info *info = TAKT_SCRATCH(scratch, takt_checkpoint_info, 1);
    takt_receipt *receipts = TAKT_SCRATCH(scratch, takt_receipt, shards.count);
    if (!info || !receipts) {
        return takt_scratch_exhausted(scratch, error);
    }
    if (!read_info(root, info) || shards.count > TAKT_MAX_SHARDS ||
        !read_receipts(shards, receipts)) {
        return damaged(input, "a field is missing or malformed", error);
    }
    *manifest = (takt_manifest){info, receipts, shards.count};
    return TAKT_OK;
}

takt_status takt_manifest_read(takt_disk *disk, const char *step_folder, takt_arena *scratch,
                               takt_manifest *manifest, takt_error *error)
{
    takt_input input = {disk, step_folder, .name = TAKT_MANIFEST_NAME, .is_saved = true};
    uint64_t version = 0;
    takt_status status = open_and_check(&input, &version, error);
    if (status == TAKT_OK && version > TAKT_CHECKPOINT_VERSION) {
        takt_error_set(error, TAKT_INVALID,
                       "it has format version %" PRIu64
                       ", but this takt reads up to version %d; use a newer takt",
                       version, TAKT_CHECKPOINT_VERSION);
        status = takt_input_blame(&input, TAKT_INVALID, error);
    }
    if (status == TAKT_OK) {
        status = read_fields(&input, scratch, manifest, error);
    }
    takt_input_close(&input);
    return status;
}

static takt_validation validation_of(takt_disk *disk, const char *folder, takt_step_id id,
                                     takt_arena scratch)
{
    char path[TAKT_PATH_BYTES];
    takt_manifest manifest = {0};
    takt_error ignored;
    bool is_read = takt_step_path(path, folder, id, &ignored) == TAKT_OK &&
                   takt_manifest_read(disk, path, &scratch, &manifest, &ignored) == TAKT_OK;
    return is_read && manifest.info ? manifest.info->validation : (takt_validation){.loss = NAN};
}

takt_status takt_manifest_find(takt_disk *disk, const char *folder, uint64_t step,
                               takt_arena scratch, takt_step_id *id, takt_error *error)
{
    takt_status status = takt_steps_find(disk, folder, step, id, error);
    if (status != TAKT_OK || id->generation == 0) {
        return status;
    }
    takt_validation newest = validation_of(disk, folder, *id, scratch);
    takt_step_walk walk = {disk, folder, .kinds = TAKT_STEP_COMMITTED};
    takt_step_id other;
    while (newest.best_step == step &&
           (status = takt_steps_next(&walk, &other, error)) == TAKT_OK) {
        if (other.step == step &&
            validation_of(disk, folder, other, scratch).loss == newest.best_loss) {
            *id = other;
            break;
        }
    }
    return status == TAKT_END ? TAKT_OK : status;
}
