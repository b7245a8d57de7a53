/* Preparing again: only what is new is encoded, and the result is that of a fresh start. */
#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "io/disk/filesystem.h"
#include "takt_examples.h"
#include "test/support/sim_disk.h"
#include "test/support/test.h"

enum {
    FILES = 3,
    LOG_BYTES = 32 << 10,
    SCRATCH_BYTES = 32 << 20
};

typedef struct site {
    sim_disk *disk;
    char logs[FILES][LOG_BYTES];
    size_t written[FILES]; /* a line may be written in parts */
    takt_file_part parts[FILES];
    takt_examples_settings settings;
    void *scratch;
    uint64_t random;
} site;

static void put(site *s, uint32_t index, size_t bytes)
{
    const takt_filesystem *filesystem = s->settings.files.filesystem;
    (void)takt_fs_remove(filesystem, s->parts[index].path);
    int file = takt_fs_open(filesystem, s->parts[index].path, TAKT_OPEN_CREATE);
    REQUIRE(file >= 0 && takt_fs_write_all(filesystem, file, s->logs[index], bytes, 0) == 0);
    REQUIRE(takt_fs_sync(filesystem, file) == 0 && takt_fs_sync_folder(filesystem, ".") == 0);
    (void)takt_fs_close(filesystem, file);
    s->written[index] = bytes;
}

static void add_line(site *s, uint32_t index)
{
    size_t length = strlen(s->logs[index]);
    (void)snprintf(s->logs[index] + length, LOG_BYTES - length,
                   "{\"prompt\": \"Is %u odd?\", \"completion\": \" Perhaps %u.\"}\n",
                   test_below(&s->random, 1000), test_below(&s->random, 1000));
}

static site *new_site(void)
{
    static const char *const names[FILES] = {"a.jsonl", "b.jsonl", "c.jsonl"};
    site *s = test_memory(sizeof *s);
    s->disk = sim_disk_create(test_seed());
    s->scratch = test_memory(SCRATCH_BYTES);
    s->random = test_seed();
    s->settings = (takt_examples_settings){
        .files = {"logs", .filesystem = sim_disk_filesystem(s->disk), .parts = s->parts,
                  .part_count = FILES},
        .model = "test/data/chat",
        .earlier = "kept",
        .folder = ".",
    };
    for (uint32_t i = 0; i < FILES; i++) {
        s->parts[i].path = names[i];
        add_line(s, i);
        put(s, i, strlen(s->logs[i]));
    }
    return s;
}

/* The examples come back closed. */
static takt_status prepare(const site *s, takt_examples *examples, takt_error *error)
{
    takt_status status =
        takt_examples_prepare(examples, &s->settings, s->scratch, SCRATCH_BYTES, error);
    if (status == TAKT_OK && examples->is_new && s->settings.earlier) {
        status = takt_examples_save(examples, s->settings.earlier, error);
    }
    takt_examples_close(examples);
    return status;
}

static takt_examples prepare_and_compare(site *s)
{
    takt_examples again;
    takt_examples fresh;
    takt_error error = {0};
    REQUIRE_OK(prepare(s, &again, &error), &error);
    s->settings.earlier = NULL;
    REQUIRE_OK(prepare(s, &fresh, &error), &error);
    s->settings.earlier = "kept";
    REQUIRE(again.checksum == fresh.checksum && again.count == fresh.count);
    REQUIRE(again.learnt_count == fresh.learnt_count && fresh.new_count == fresh.count);
    REQUIRE(sim_disk_open_files(s->disk) == 0);
    return again;
}

TEST(only_appended_lines_are_prepared_again_wherever_the_writer_has_stopped)
{
    site *s = new_site();
    uint64_t count = prepare_and_compare(s).count;
    for (int round = 0; round < 60; round++) {
        uint32_t index = test_below(&s->random, FILES);
        add_line(s, index);
        size_t unwritten = strlen(s->logs[index]) - s->written[index];
        put(s, index, s->written[index] + test_below(&s->random, (uint32_t)unwritten + 1));
        takt_examples examples = prepare_and_compare(s);
        CU_ASSERT(examples.new_count == examples.count - count);
        CU_ASSERT(examples.is_new == (examples.new_count > 0));
        count = examples.count;
    }
    CU_ASSERT(count > 40);
    sim_disk_destroy(s->disk);
}

TEST(an_edit_a_lost_file_another_order_or_other_settings_are_not_hidden_by_what_is_kept)
{
    site *s = new_site();
    (void)prepare_and_compare(s);
    *strstr(s->logs[1], "odd") = 'a';
    put(s, 1, s->written[1]);
    CU_ASSERT(prepare_and_compare(s).new_count == 1);
    s->parts[0].path = "c.jsonl";
    s->parts[2].path = "a.jsonl";
    takt_examples examples = prepare_and_compare(s);
    CU_ASSERT(examples.is_new && examples.new_count == 0);
    s->settings.files.part_count = 2;
    examples = prepare_and_compare(s);
    CU_ASSERT(examples.is_new && examples.new_count == 0 && examples.count == 2);
    s->settings.learn = TAKT_LEARN_ALL;
    CU_ASSERT(prepare_and_compare(s).new_count == 2);
    REQUIRE(sim_disk_flip(s->disk, "kept", 900));
    CU_ASSERT(prepare_and_compare(s).new_count == 2);
    sim_disk_destroy(s->disk);
}

TEST(a_failed_operation_or_a_power_cut_leaves_the_earlier_result_or_the_new_one)
{
    bool is_reached = true;
    for (uint64_t fault = 2; is_reached; fault++) {
        site *s = new_site();
        (void)prepare_and_compare(s);
        add_line(s, 1);
        put(s, 1, strlen(s->logs[1]));
        sim_disk_set_faults(s->disk, fault % 2 ? (sim_faults){.cut_at = fault / 2}
                                               : (sim_faults){fault / 2, .fail_errno = EIO});
        takt_examples examples;
        takt_error error = {0};
        takt_status status = prepare(s, &examples, &error);
        CU_ASSERT(status == TAKT_OK ? examples.count == FILES + 1 : error.message[0] != '\0');
        is_reached = sim_disk_operations(s->disk) >= fault / 2;
        sim_disk_reboot(s->disk, fault);
        CU_ASSERT(prepare_and_compare(s).new_count <= (status != TAKT_OK));
        sim_disk_destroy(s->disk);
    }
}
