/* Nights through the library, on a disk that loses power. */
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "arena/mix.h"
#include "io/disk/checksum.h"
#include "test/support/run.h"

enum {
    MEMORY_BYTES = 24 << 20,
    FILE_BYTES = 1 << 20,
    NIGHT_STRIDE = 97,
    FIRST_REAL_FILE = 1 << 30
};

typedef struct site {
    sim_disk *disk;
    takt_filesystem both; /* that, and the real disk for the model */
    char model[TAKT_PATH_BYTES], out[TAKT_PATH_BYTES], current[TAKT_PATH_BYTES];
    takt_tune_settings settings;
    void *memory;
    takt_tune_result result;
    takt_error error;
} site;

static char buffer[FILE_BYTES];

/* Negative if it cannot be read. */
static int64_t fetch(const takt_filesystem *from, const char *folder, const char *name)
{
    char path[TAKT_PATH_BYTES];
    REQUIRE(takt_path_join(path, folder, name) == 0);
    int file = takt_fs_open(from, path, 0);
    takt_file_facts facts = {0};
    int result = file < 0 ? file : takt_fs_describe(from, file, &facts);
    REQUIRE(facts.bytes <= sizeof buffer);
    result = result < 0 ? result : takt_fs_read_all(from, file, buffer, facts.bytes, 0);
    if (file >= 0) {
        (void)takt_fs_close(from, file);
    }
    return result < 0 ? result : (int64_t)facts.bytes;
}

static void put(const takt_filesystem *to, const char *folder, const char *name, int64_t bytes)
{
    char path[TAKT_PATH_BYTES];
    REQUIRE(bytes >= 0 && takt_path_join(path, folder, name) == 0);
    REQUIRE(takt_fs_make_folders(to, folder) == 0);
    int file = takt_fs_open(to, path, TAKT_OPEN_CREATE);
    REQUIRE(file >= 0 && takt_fs_write_all(to, file, buffer, (uint64_t)bytes, 0) == 0);
    REQUIRE(takt_fs_sync(to, file) == 0 && takt_fs_sync_folder(to, folder) == 0);
    (void)takt_fs_close(to, file);
}

static void write_log(site *s, const char *name, const char *answer)
{
    int64_t bytes = 0;
    for (unsigned i = 0; i < 40; i++) {
        bytes += sprintf(buffer + bytes, "{\"prompt\": \"%c%u?\", \"completion\": \" hall%s\"}\n",
                         *name, i, answer);
    }
    put(sim_disk_filesystem(s->disk), ".", name, bytes);
}

static void make_model(site *s)
{
    char saved[TAKT_PATH_BYTES];
    const char *folder = test_folder();
    REQUIRE(takt_path_join(saved, folder, "saved") == 0);
    REQUIRE(takt_path_join(s->model, folder, "llama") == 0);
    REQUIRE(takt_path_join(s->out, folder, "out") == 0);
    REQUIRE(takt_path_join(s->current, s->out, "current") == 0);
    test_run *run = test_run_create();
    test_run_use_llama(
        run, (takt_llama_shape){.layers = 1, .hidden = 16, .heads = 2, .ffn = 16, .vocab = 384});
    run->config.checkpoint_folder = saved;
    REQUIRE_OK(test_run_train(run, 1), &run->error);
    REQUIRE_OK(test_run_do(run, takt_save_begin), &run->error);
    test_run_destroy(run);
    REQUIRE_OK(
        takt_checkpoint_export(saved, s->model, NULL, s->memory, MEMORY_BYTES, NULL, &s->error),
        &s->error);
    const char *const names[] = {"tokenizer.json", "tokenizer_config.json"};
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        put(NULL, s->model, names[i], fetch(NULL, "test/data/chat", names[i]));
    }
}

static bool is_real(const char *path)
{
    return strstr(path, "/llama") != NULL;
}

static const takt_filesystem *disk_of(void *context, int file)
{
    return file >= FIRST_REAL_FILE ? NULL : sim_disk_filesystem(context);
}

static int open_either(void *context, const char *path, unsigned flags)
{
    int file = takt_fs_open(is_real(path) ? NULL : sim_disk_filesystem(context), path, flags);
    return file >= 0 && is_real(path) ? file + FIRST_REAL_FILE : file;
}

static int close_either(void *context, int file)
{
    return takt_fs_close(disk_of(context, file), file % FIRST_REAL_FILE);
}

static int describe_either(void *context, int file, takt_file_facts *facts)
{
    return takt_fs_describe(disk_of(context, file), file % FIRST_REAL_FILE, facts);
}

static int align_either(void *context, int file)
{
    return takt_fs_alignment(disk_of(context, file), file % FIRST_REAL_FILE);
}

static int64_t read_either(void *context, int file, void *memory, uint64_t bytes, uint64_t offset)
{
    return takt_fs_read(disk_of(context, file), file % FIRST_REAL_FILE, memory, bytes, offset);
}

static int list_either(void *context, const char *path, takt_name_visitor *visit, void *visited)
{
    return takt_fs_list(is_real(path) ? NULL : sim_disk_filesystem(context), path, visit, visited);
}

static void use_disk(site *s, sim_disk *disk)
{
    sim_disk_destroy(s->disk);
    s->disk = disk;
    if (disk) {
        s->both = *sim_disk_filesystem(disk);
        s->both.open = open_either;
        s->both.close = close_either;
        s->both.describe = describe_either;
        s->both.alignment = align_either;
        s->both.read = read_either;
        s->both.list = list_either;
        s->settings.config.filesystem = &s->both;
    }
}

static site *new_site(void)
{
    static const char *const logs[] = {"*.log.jsonl"};
    static const char *const guard[] = {"guard.jsonl"};
    static _Alignas(TAKT_ARENA_ALIGNMENT) char memory[MEMORY_BYTES];
    site *s = test_memory(sizeof *s);
    s->memory = memset(memory, 0xa5, sizeof memory);
    takt_tune_settings *settings = &s->settings;
    *settings = takt_tune_default();
    use_disk(s, sim_disk_create(test_seed()));
    make_model(s);
    write_log(s, "a.log.jsonl", " C");
    write_log(s, "guard.jsonl", "");
    settings->model = s->model;
    settings->folder = s->out;
    settings->data = (takt_tune_files){logs, 1};
    settings->guard = (takt_tune_files){guard, 1};
    settings->general_share = 0;
    settings->held_out_share = 0.3;
    settings->version_count = 1;
    settings->keeps_priority = true;
    settings->config.lora.rank = 2;
    settings->config.sequence_length = 64;
    settings->config.last_step = 12;
    settings->config.checkpoint_every_steps = 5;
    settings->config.recipe.learning_rate = 2e-2;
    return s;
}

static takt_status night(site *s)
{
    return takt_tune(&s->settings, s->memory, MEMORY_BYTES, &s->result, &s->error);
}

/* A hash of what is served; 0 if nothing is. It must be whole. */
static uint64_t served(const site *s)
{
    const char *const names[] = {"adapter_config.json", "adapter_model.safetensors",
                                 "adapter.gguf",        "takt-version",
                                 "takt-seen",           "takt-baseline"};
    const takt_filesystem *filesystem = sim_disk_filesystem(s->disk);
    takt_file_facts facts;
    if (takt_fs_describe_path(filesystem, s->current, &facts) == -ENOENT) {
        return 0;
    }
    uint64_t hash = 0;
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        int64_t bytes = fetch(filesystem, s->current, names[i]);
        REQUIRE(bytes > 0);
        hash = takt_mix_at(hash, takt_checksum_of(buffer, (size_t)bytes));
    }
    int64_t bytes = fetch(filesystem, s->current, "report.html");
    REQUIRE(bytes > 16 && memmem(buffer + bytes - 16, 16, "</html>", 7));
    return hash;
}

/* A load takes its adapter from the real disk, like its model. */
static void await_second_night(site *s)
{
    const char *const names[] = {"adapter_config.json", "adapter_model.safetensors"};
    char first[TAKT_PATH_BYTES];
    REQUIRE(takt_path_join(first, s->out, "versions/1") == 0);
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        put(NULL, first, names[i], fetch(sim_disk_filesystem(s->disk), first, names[i]));
    }
    write_log(s, "b.log.jsonl", " Q7Z");
}

/* All of a night but its conclusion. */
static void train(site *s)
{
    takt_night *own = NULL;
    REQUIRE_OK(takt_tune_open(&own, &s->settings, s->memory, MEMORY_BYTES, &s->error), &s->error);
    REQUIRE_OK(takt_tune_gather(own, &s->error), &s->error);
    takt_place place = takt_tune_place(own, 0);
    REQUIRE_OK(takt_tune_work(own, &place, &s->error), &s->error);
    takt_tune_close(own);
}

typedef enum harm {
    POWER_CUT,
    KILL_THEN_CUT, /* of which the cut comes after the next night */
    FULL_DISK
} harm;

/* Harms the night that is to come at every `stride`th operation, and leaves it done. */
static void strike(site *s, harm kind, uint64_t stride)
{
    sim_disk *snapshot = sim_disk_copy(s->disk);
    uint64_t old = served(s);
    REQUIRE_OK(night(s), &s->error);
    REQUIRE(s->result.promoted);
    uint64_t new = served(s);
    uint64_t counts[2] = {0};
    bool is_struck = true;
    for (uint64_t at = 1 + test_seed() % stride; is_struck; at += stride) {
        use_disk(s, sim_disk_copy(snapshot));
        sim_disk_set_faults(s->disk, kind == FULL_DISK
                                         ? (sim_faults){at, ENOSPC, .fail_for_good = true}
                                         : (sim_faults){.cut_at = at});
        bool is_promised = night(s) == TAKT_OK && s->result.promoted;
        is_struck = sim_disk_operations(s->disk) >= at;
        REQUIRE(sim_disk_open_files(s->disk) == 0);
        if (kind == POWER_CUT) {
            sim_disk_reboot(s->disk, takt_mix_at(test_seed(), at));
        } else {
            sim_disk_kill(s->disk);
        }
        uint64_t found = served(s);
        REQUIRE(found == new || (found == old && !is_promised));
        counts[found == new]++;
        if (stride > 1 || at % test_count_of("TAKT_TEST_NIGHT_STRIDE", 7) == 0) {
            REQUIRE_OK(night(s), &s->error);
            sim_disk_reboot(s->disk, at);
            REQUIRE(served(s) == new);
        }
    }
    CU_ASSERT(counts[0] > 3 && counts[1] > 0);
    sim_disk_destroy(snapshot);
}

static void strike_promotions(harm kind, uint64_t stride)
{
    site *s = new_site();
    train(s);
    strike(s, kind, stride);
    await_second_night(s);
    train(s);
    strike(s, kind, stride);
    use_disk(s, NULL);
}

TEST(with_the_power_cut_at_every_operation_of_a_promotion_one_whole_version_is_served)
{
    strike_promotions(POWER_CUT, 1);
}

TEST(a_promotion_that_is_killed_or_finds_the_disk_full_is_durable_after_the_next_night)
{
    strike_promotions(KILL_THEN_CUT, test_count_of("TAKT_TEST_NIGHT_STRIDE", 17));
    strike_promotions(FULL_DISK, test_count_of("TAKT_TEST_NIGHT_STRIDE", 17));
}

TEST(a_power_cut_anywhere_in_a_night_ends_on_the_same_bits)
{
    site *s = new_site();
    REQUIRE_OK(night(s), &s->error);
    await_second_night(s);
    strike(s, POWER_CUT, test_count_of("TAKT_TEST_NIGHT_STRIDE", NIGHT_STRIDE));
    use_disk(s, NULL);
}

static bool counts_down(void *context)
{
    uint64_t *left = context;
    *left -= *left > 0;
    return *left == 0;
}

TEST(a_night_that_is_stopped_again_and_again_ends_on_the_same_bits)
{
    site *s = new_site();
    sim_disk *snapshot = sim_disk_copy(s->disk);
    REQUIRE_OK(night(s), &s->error);
    takt_tune_result unbroken = s->result;
    uint64_t expected = served(s);
    use_disk(s, snapshot);
    uint64_t left = 0;
    uint64_t nights = 0;
    s->settings.hooks = (takt_tune_hooks){&left, .should_stop = counts_down};
    do {
        left = ++nights;
        REQUIRE_OK(night(s), &s->error);
        sim_disk_reboot(s->disk, nights);
    } while (s->result.reason == TAKT_TUNE_STOPPED && nights < 10000);
    CU_ASSERT(nights > 5 && served(s) == expected);
    CU_ASSERT(s->result.loss_before == unbroken.loss_before);
    CU_ASSERT(s->result.loss_after == unbroken.loss_after);
    use_disk(s, NULL);
}

TEST(too_little_memory_is_refused_and_enough_of_any_size_gives_the_same_bits)
{
    site *s = new_site();
    sim_disk *snapshot = sim_disk_copy(s->disk);
    REQUIRE_OK(night(s), &s->error);
    uint64_t expected = served(s);
    uint64_t passed = 0;
    for (size_t bytes = 1024; bytes < MEMORY_BYTES; bytes += bytes / 4) {
        use_disk(s, sim_disk_copy(snapshot));
        unsigned char *beyond = memset((char *)s->memory + bytes, 0xa5, MEMORY_BYTES - bytes);
        takt_status status = takt_tune(&s->settings, s->memory, bytes, &s->result, &s->error);
        CU_ASSERT(status == TAKT_OK ? served(s) == expected
                                    : test_failed_with(status, TAKT_NO_SPACE, &s->error, ""));
        CU_ASSERT(*beyond == 0xa5 && memcmp(beyond, beyond + 1, MEMORY_BYTES - bytes - 1) == 0);
        passed += status == TAKT_OK;
    }
    CU_ASSERT(passed > 0);
    sim_disk_destroy(snapshot);
    use_disk(s, NULL);
}
