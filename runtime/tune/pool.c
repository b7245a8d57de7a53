#include "runtime/tune/pool.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <string.h>

#include "arena/mix.h"

#define SHIPPED_NAME "shipped.jsonl"

enum {
    /* With today's date, a template would make an example new each day. This is 1 January 2025. */
    TEMPLATE_DAY = 20089,
    LIST_DIVISOR = 16,
    MOST_LIST_BYTES = 32 << 20,
    BUFFER_TOKENS = 16 << 10
};

static takt_examples_settings settings_for(const takt_night *night, const char *flag)
{
    const takt_tune_settings *own = &night->settings;
    return (takt_examples_settings){
        .files = {.vocabulary = night->shape.vocab,
                  .filesystem = own->config.filesystem,
                  .flag = flag,
                  .progress = own->config.progress},
        .model = own->model,
        .chat_template = own->chat_template,
        .learn = own->learn,
        .folder = night->run.path,
        .day = TEMPLATE_DAY,
    };
}

static takt_status match(takt_file_data_settings *to, takt_tune_files files, takt_arena *scratch,
                         takt_error *error)
{
    uint64_t bytes = takt_min(scratch->capacity / LIST_DIVISOR, MOST_LIST_BYTES);
    void *list = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, bytes, TAKT_CACHE_LINE);
    if (!list) {
        return takt_scratch_exhausted(scratch, error);
    }
    return takt_file_data_match(to, files.patterns, files.count, list, bytes, error);
}

static takt_status prepare(takt_pool *pool, const takt_examples_settings *settings,
                           takt_arena scratch, takt_error *error)
{
    uint64_t used = takt_min(takt_round_up(scratch.used, TAKT_CACHE_LINE), scratch.capacity);
    takt_status status = takt_examples_prepare(&pool->examples, settings, scratch.base + used,
                                               scratch.capacity - used, error);
    pool->examples.name = settings->files.flag;
    return status;
}

/* Once logs have been found, a pattern without a match means that they were rotated away. */
static void drop_unmatched(takt_file_data_settings *files)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < files->part_count; i++) {
        takt_file_facts facts;
        const char *path = files->parts[i].path;
        if (!strpbrk(path, "*?[") ||
            takt_fs_describe_path(files->filesystem, path, &facts) != -ENOENT) {
            files->parts[kept++] = files->parts[i];
        }
    }
    files->part_count = kept;
}

static bool is_packed(const char *path)
{
    static const char endings[][5] = {".gz", ".bz2", ".xz", ".zst", ".lz4"};
    const char *dot = strrchr(path, '.');
    bool is_found = false;
    for (size_t i = 0; dot && i < TAKT_COUNT_OF(endings); i++) {
        is_found |= strcmp(dot, endings[i]) == 0;
    }
    return is_found;
}

/* A pattern for rotated logs also matches those that have since been compressed. If there is
 * nothing else and no version yet, they stay, to be refused. */
static void drop_packed(takt_file_data_settings *files, const takt_night *night)
{
    uint32_t kept = 0;
    for (uint32_t i = 0; i < files->part_count; i++) {
        if (!is_packed(files->parts[i].path)) {
            files->parts[kept++] = files->parts[i];
        }
    }
    if (kept < files->part_count && (kept > 0 || night->served.number > 0)) {
        takt_log_format(
            &night->settings.config.log, TAKT_LOG_NOTICE,
            "--data: compressed files are left out: %u; unpack any that no night has had",
            files->part_count - kept);
        files->part_count = kept;
    }
}

static bool should_stop(void *context, uint64_t new_count)
{
    (void)new_count;
    return takt_night_stops(context, 0);
}

static takt_status check_broken(const takt_night *night, const takt_examples *examples,
                                takt_error *error)
{
    uint64_t lines = examples->count + examples->empty_count + examples->skipped_count;
    if ((double)examples->skipped_count <= ceil((double)lines * night->settings.broken_share)) {
        return TAKT_OK;
    }
    return takt_fail(error, TAKT_INVALID,
                     "%" PRIu64 " of the %" PRIu64 " examples of --data are broken, which is more "
                     "than --max-broken %s allows; 'takt tokenize' says what is wrong with the "
                     "first, so mend what writes them",
                     examples->skipped_count, lines,
                     takt_json_number(night->settings.broken_share).text);
}

takt_status takt_pool_read_log(takt_pool *pool, const takt_night *night, takt_arena scratch,
                               takt_error *error)
{
    takt_folder kept = takt_folder_in(&night->run, TAKT_LOG_TOKENS_NAME);
    takt_examples_settings settings = settings_for(night, "--data");
    settings.earlier = kept.path;
    settings.are_logs = true;
    settings.log = night->settings.config.log;
    settings.should_stop = should_stop;
    settings.context = (void *)night;
    takt_status status = match(&settings.files, night->settings.data, &scratch, error);
    if (status == TAKT_OK && night->served.number > 0) {
        drop_unmatched(&settings.files);
    }
    if (status == TAKT_OK) {
        drop_packed(&settings.files, night);
    }
    if (status == TAKT_OK && settings.files.part_count == 0) {
        takt_log_format(&settings.log, TAKT_LOG_NOTICE, "--data matches no file tonight");
        return takt_folder_remove(&night->run, TAKT_LOG_TOKENS_NAME, error);
    }
    status = status == TAKT_OK ? prepare(pool, &settings, scratch, error) : status;
    takt_examples_note_shortened(&pool->examples, takt_named("--data").text, &settings.log);
    if (status == TAKT_OK && pool->examples.is_new) {
        takt_error ignored;
        if (takt_examples_check_path(kept.filesystem, kept.path, &ignored) != TAKT_OK) {
            (void)takt_fs_remove(kept.filesystem, kept.path);
        }
        status = takt_examples_save(&pool->examples, kept.path, error);
    }
    return status != TAKT_OK           ? status
           : pool->examples.is_partial ? TAKT_STOPPED
                                       : check_broken(night, &pool->examples, error);
}

takt_status takt_pool_read_files(takt_pool *pool, const takt_night *night, const char *flag,
                                 takt_tune_files files, takt_learn learn, takt_arena scratch,
                                 takt_error *error)
{
    takt_examples_settings settings = settings_for(night, flag);
    settings.learn = learn;
    settings.should_stop = should_stop;
    settings.context = (void *)night;
    takt_status status = match(&settings.files, files, &scratch, error);
    status = status == TAKT_OK ? prepare(pool, &settings, scratch, error) : status;
    return pool->examples.is_partial ? TAKT_STOPPED : status;
}

takt_status takt_pool_read_text(takt_pool *pool, const takt_night *night, const char *flag,
                                const char *text, size_t bytes, takt_arena scratch,
                                takt_error *error)
{
    takt_folder copy = takt_folder_in(&night->run, SHIPPED_NAME);
    takt_examples_settings settings = settings_for(night, flag);
    settings.files.path = copy.path;
    settings.learn = TAKT_LEARN_ASSISTANT;
    settings.are_logs = true;
    (void)takt_fs_remove(copy.filesystem, copy.path);
    int file = takt_fs_open(copy.filesystem, copy.path, TAKT_OPEN_CREATE);
    int result = file < 0 ? file : takt_fs_write_all(copy.filesystem, file, text, bytes, 0);
    if (file >= 0) {
        (void)takt_fs_close(copy.filesystem, file);
    }
    takt_status status = result < 0 ? takt_fs_fail(error, result, "write", copy.path)
                                    : prepare(pool, &settings, scratch, error);
    (void)takt_fs_remove(copy.filesystem, copy.path);
    if (status == TAKT_OK && pool->examples.count == 0) {
        return takt_fail(error, TAKT_INVALID,
                         "%s has no chat template that takes the conversations that come with "
                         "takt; give --chat-template, or examples that suit it with %s",
                         night->settings.model, takt_named(flag).text);
    }
    return status;
}

static takt_status hash_tokens(takt_pool *pool, const takt_night *night, uint32_t *tokens,
                               takt_error *error)
{
    const takt_examples *examples = &pool->examples;
    uint64_t hash = 0;
    uint64_t prompt = 0;
    uint32_t index = 0;
    for (uint64_t first = 0; first < examples->token_count; first += BUFFER_TOKENS) {
        uint64_t count = takt_min(BUFFER_TOKENS, examples->token_count - first);
        takt_status status =
            takt_night_pulse(night, "sorting the examples", first, examples->token_count);
        status =
            status == TAKT_OK ? takt_examples_read(examples, first, count, tokens, error) : status;
        if (status != TAKT_OK) {
            return status;
        }
        for (uint64_t i = 0; i < count && index < examples->count; i++) {
            hash = takt_mix_at(hash, tokens[i] & (TAKT_TOKEN_ID | TAKT_TOKEN_LEARNT));
            if (tokens[i] & TAKT_TOKEN_PROMPT) {
                prompt = takt_mix_at(prompt, tokens[i] & TAKT_TOKEN_ID);
            }
            if (tokens[i] & TAKT_TOKEN_LAST) {
                pool->items[index] = (takt_keyed){hash, index};
                pool->prompts[index++] = prompt ? prompt : takt_mix(hash);
                hash = prompt = 0;
            }
        }
    }
    return TAKT_OK;
}

takt_status takt_pool_hash(takt_pool *pool, const takt_night *night, takt_arena *scratch,
                           takt_error *error)
{
    uint64_t count = pool->examples.count;
    pool->items = TAKT_SCRATCH(scratch, takt_keyed, count);
    pool->spare = TAKT_SCRATCH(scratch, takt_keyed, count);
    pool->prompts = TAKT_SCRATCH(scratch, uint64_t, count);
    uint32_t *tokens = TAKT_SCRATCH(scratch, uint32_t, BUFFER_TOKENS);
    if (!pool->items || !pool->spare || !pool->prompts || !tokens || count > UINT32_MAX) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_status status = hash_tokens(pool, night, tokens, error);
    takt_sort(pool->items, pool->spare, count);
    return status;
}
