/* Other suites prove nothing unless the simulated disk really is as unkind as it says. */
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>

#include "test/support/disk_rig.h"

enum {
    SECTOR = 512,
    PAGE = 4096,
    SEEDS = 200
};

static int create(disk_rig *rig, const char *path, unsigned flags)
{
    int file = takt_fs_open(rig->options.filesystem, path, TAKT_OPEN_CREATE | flags);
    REQUIRE(file >= 0 && takt_fs_sync_folder(rig->options.filesystem, "/") == 0);
    return file;
}

static int64_t fill(disk_rig *rig, int file, int letter, uint64_t bytes, uint64_t offset)
{
    void *data = memset(test_memory(bytes), letter, bytes);
    return takt_fs_write(rig->options.filesystem, file, data, bytes, offset);
}

static sim_disk *rebooted_copy(disk_rig *rig, uint64_t seed)
{
    sim_disk *copy = sim_disk_copy(rig->sim);
    sim_disk_reboot(copy, seed);
    return copy;
}

/* The file's bytes, or a negative errno. */
static int64_t read_file(sim_disk *disk, const char *path, void *data, uint64_t bytes)
{
    const takt_filesystem *filesystem = sim_disk_filesystem(disk);
    int file = takt_fs_open(filesystem, path, 0);
    int64_t result = file < 0 ? file : takt_fs_read(filesystem, file, data, bytes, 0);
    (void)takt_fs_close(filesystem, file);
    return result;
}

DISK_TEST_ON("sim", unsynced_writes_are_dropped_reordered_and_torn_by_sector)
{
    int file = create(rig, "file", 0);
    REQUIRE(fill(rig, file, 'a', (uint64_t)3 * PAGE, 0) > 0);
    REQUIRE(takt_fs_sync(rig->options.filesystem, file) == 0);
    REQUIRE(fill(rig, file, 'b', PAGE, 0) > 0 && fill(rig, file, 'c', PAGE, 0) > 0);
    REQUIRE(fill(rig, file, 'd', PAGE, PAGE) > 0);
    unsigned dropped = 0, overtaken = 0, kept = 0, reordered = 0, torn = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        char data[3 * PAGE] = {0};
        char again[3 * PAGE] = {0};
        sim_disk *copy = rebooted_copy(rig, seed);
        sim_disk *twin = rebooted_copy(rig, seed);
        REQUIRE(read_file(copy, "file", data, sizeof data) == sizeof data);
        REQUIRE(read_file(twin, "file", again, sizeof again) == sizeof again);
        CU_ASSERT(memcmp(data, again, sizeof data) == 0);
        for (size_t at = 0; at < sizeof data; at += SECTOR) {
            REQUIRE(data[at] && strchr(at < PAGE ? "abc" : at / PAGE == 1 ? "ad" : "a", data[at]));
            REQUIRE(memcmp(data + at, data + at + 1, SECTOR - 1) == 0);
        }
        dropped += data[0] == 'a';
        overtaken += data[0] == 'b';
        kept += data[0] == 'c';
        reordered += data[0] == 'a' && data[PAGE] == 'd';
        torn += data[0] != data[SECTOR];
        sim_disk_destroy(copy);
        sim_disk_destroy(twin);
    }
    CU_ASSERT(dropped && overtaken && kept && reordered && torn);
    sim_disk_kill(rig->sim);
}

DISK_TEST_ON("sim", an_unsynced_size_may_arrive_without_its_data)
{
    REQUIRE(fill(rig, create(rig, "file", 0), 'a', 100, 0) == 100);
    bool seen[3] = {false};
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        char data[200] = {0};
        sim_disk *copy = rebooted_copy(rig, seed);
        int64_t bytes = read_file(copy, "file", data, sizeof data);
        REQUIRE(bytes == 0 || bytes == 100);
        seen[(bytes > 0) + (data[0] == 'a')] = true;
        sim_disk_destroy(copy);
    }
    CU_ASSERT(seen[0] && seen[1] && seen[2]);
    sim_disk_kill(rig->sim);
}

/* Bit 0: "created" exists. Bit 1: "removed" is gone. Bit 2: "folder" exists. Bit 3: renamed. */
static unsigned changes_kept(disk_rig *rig, uint64_t seed)
{
    char letter = 0;
    sim_disk *copy = rebooted_copy(rig, seed);
    unsigned kept = read_file(copy, "created", &letter, 1) >= 0;
    kept |= read_file(copy, "removed", &letter, 1) == -ENOENT ? 2U : 0;
    kept |= read_file(copy, "folder", &letter, 1) == -EISDIR ? 4U : 0;
    bool renamed = read_file(copy, "from", &letter, 1) == -ENOENT;
    CU_ASSERT(read_file(copy, "to", &letter, 1) == 1 && letter == (renamed ? 'f' : 't'));
    sim_disk_destroy(copy);
    return kept | (unsigned)renamed << 3;
}

DISK_TEST_ON("sim", unsynced_names_are_kept_or_lost_each_on_its_own)
{
    const takt_filesystem *filesystem = rig->options.filesystem;
    const char *names[] = {"removed", "from", "to"};
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        int file = create(rig, names[i], 0);
        REQUIRE(fill(rig, file, names[i][0], 1, 0) == 1 && takt_fs_sync(filesystem, file) == 0);
    }
    REQUIRE(takt_fs_sync(filesystem, takt_fs_open(filesystem, "created", TAKT_OPEN_CREATE)) == 0);
    REQUIRE(takt_fs_remove(filesystem, "removed") == 0);
    REQUIRE(takt_fs_make_folder(filesystem, "folder") == 0);
    REQUIRE(takt_fs_rename(filesystem, "from", "to") == 0);
    REQUIRE(takt_fs_sync_folder(filesystem, "folder") == 0); /* the wrong one */
    unsigned outcomes = 0;
    for (uint64_t seed = 0; seed < (uint64_t)5 * SEEDS; seed++) {
        outcomes |= 1U << changes_kept(rig, seed);
    }
    CU_ASSERT_EQUAL(outcomes, 0xffff);

    REQUIRE(takt_fs_sync_folder(filesystem, ".") == 0);
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        REQUIRE(changes_kept(rig, seed) == 15);
    }
    sim_disk_kill(rig->sim);
}

DISK_TEST_ON("sim", a_synced_file_is_lost_with_its_unsynced_folder_unless_that_was_made_durably)
{
    const takt_filesystem *filesystem = rig->options.filesystem;
    REQUIRE(takt_fs_make_folders(filesystem, "/safe/deep") == 0);
    REQUIRE(takt_fs_make_folder(filesystem, "disk/unsafe") == 0);
    disk_rig_put(rig, "safe/deep/file", "", 0);
    disk_rig_put(rig, "disk/unsafe/file", "", 0);
    REQUIRE(takt_fs_sync_folder(filesystem, "safe/deep") == 0);
    REQUIRE(takt_fs_sync_folder(filesystem, "disk/unsafe") == 0);
    unsigned lost = 0;
    for (uint64_t seed = 0; seed < SEEDS; seed++) {
        char letter = 0;
        sim_disk *copy = rebooted_copy(rig, seed);
        CU_ASSERT_EQUAL(read_file(copy, "safe/deep/file", &letter, 1), 0);
        lost += read_file(copy, "disk/unsafe/file", &letter, 1) == -ENOENT;
        sim_disk_destroy(copy);
    }
    CU_ASSERT(lost > 0 && lost < SEEDS);
}

DISK_TEST_ON("sim", a_failed_sync_loses_its_data_though_the_next_one_succeeds)
{
    int file = create(rig, "file", 0);
    REQUIRE(fill(rig, file, 'a', 1, 0) == 1 && takt_fs_sync(rig->options.filesystem, file) == 0);
    REQUIRE(fill(rig, file, 'b', 2, 0) == 2);
    sim_disk_set_faults(rig->sim, (sim_faults){.fail_at = 1, .fail_errno = EIO});
    CU_ASSERT_EQUAL(takt_fs_sync(rig->options.filesystem, file), -EIO);
    CU_ASSERT_EQUAL(takt_fs_sync(rig->options.filesystem, file), 0);
    sim_disk_reboot(rig->sim, 1);
    CU_ASSERT(disk_rig_holds(rig, "file", "a\0", 2));
}

DISK_TEST_ON("sim", the_chosen_operation_fails_once_or_for_good)
{
    int file = create(rig, "file", 0);
    char letter = 0;
    const struct {
        sim_faults faults;
        int64_t third_write, read;
    } cases[] = {
        {{.fail_at = 2, .fail_errno = EIO}, 1, 1},
        {{.fail_at = 2, .fail_errno = EIO, .fail_for_good = true}, -EIO, -EIO},
        {{.fail_at = 2, .fail_errno = ENOSPC, .fail_for_good = true}, -ENOSPC, 1},
        {{.cut_at = 2, .fail_errno = EIO}, -EIO, -EIO},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        sim_disk_set_faults(rig->sim, cases[i].faults);
        CU_ASSERT_EQUAL(fill(rig, file, 'a', 1, 0), 1);
        CU_ASSERT_EQUAL(fill(rig, file, 'b', 1, 0), -cases[i].faults.fail_errno);
        CU_ASSERT_EQUAL(fill(rig, file, 'c', 1, 1), cases[i].third_write);
        CU_ASSERT_EQUAL(takt_fs_read(rig->options.filesystem, file, &letter, 1, 0), cases[i].read);
        CU_ASSERT(letter == 'a' && sim_disk_operations(rig->sim) == 4);
    }
    sim_disk_kill(rig->sim);
    CU_ASSERT_EQUAL(fill(rig, file, 'd', 1, 0), -EBADF);
    CU_ASSERT(disk_rig_holds(rig, "file", "ac", 2));
}

DISK_TEST_ON("sim", direct_files_are_aligned_and_transfers_capped)
{
    const takt_filesystem *filesystem = rig->options.filesystem;
    const uint64_t far = (uint64_t)5 << 30;
    int file = create(rig, "file", TAKT_OPEN_DIRECT);
    unsigned char *data = test_memory((size_t)4 * PAGE);
    CU_ASSERT_EQUAL(takt_fs_write(filesystem, file, data, SECTOR, 0), -EINVAL);
    CU_ASSERT_EQUAL(takt_fs_write(filesystem, file, data, PAGE, SECTOR), -EINVAL);
    CU_ASSERT_EQUAL(takt_fs_read(filesystem, file, data + SECTOR, PAGE, 0), -EINVAL);
    sim_disk_set_faults(rig->sim, (sim_faults){.transfer_cap = 9000, .refuse_direct = true});
    CU_ASSERT_EQUAL(fill(rig, file, 'a', (uint64_t)4 * PAGE, far), 8192);
    CU_ASSERT_EQUAL(takt_fs_read(filesystem, file, data, (uint64_t)4 * PAGE, far - PAGE), 8192);
    CU_ASSERT(data[PAGE - 1] == 0 && data[PAGE] == 'a');
    CU_ASSERT(takt_fs_read(filesystem, file, data, PAGE, (uint32_t)far) == PAGE && data[0] == 0);
    CU_ASSERT_EQUAL(takt_fs_open(filesystem, "x", TAKT_OPEN_CREATE | TAKT_OPEN_DIRECT), -EINVAL);
    CU_ASSERT_EQUAL(takt_fs_open(filesystem, "x", 0), -ENOENT);
    sim_disk_kill(rig->sim);
}

DISK_TEST_ON("sim", space_runs_out_and_comes_back)
{
    const takt_filesystem *filesystem = rig->options.filesystem;
    sim_disk_set_faults(rig->sim, (sim_faults){.capacity_bytes = 100});
    int unnamed = takt_fs_open(filesystem, "disk", TAKT_OPEN_UNNAMED);
    int file = create(rig, "file", 0);
    CU_ASSERT_EQUAL(takt_fs_allocate(filesystem, unnamed, 60), 0);
    CU_ASSERT_EQUAL(fill(rig, file, 'a', 41, 0), -ENOSPC);
    CU_ASSERT_EQUAL(takt_fs_close(filesystem, unnamed), 0);
    CU_ASSERT_EQUAL(fill(rig, file, 'a', 41, 0), 41);
    CU_ASSERT_EQUAL(sim_disk_used_bytes(rig->sim), 41);
    sim_disk_kill(rig->sim);
}

DISK_TEST_ON("sim", a_flipped_bit_does_not_reach_an_earlier_snapshot)
{
    disk_rig_put(rig, "file", "aa", 2);
    sim_disk *before = sim_disk_copy(rig->sim);
    CU_ASSERT(sim_disk_flip(rig->sim, "file", 9) && !sim_disk_flip(rig->sim, "file", 16));
    CU_ASSERT(!sim_disk_flip(rig->sim, "disk", 0) && !sim_disk_flip(rig->sim, "none", 0));
    CU_ASSERT(disk_rig_holds(rig, "file", "ac", 2));
    char data[2] = {0};
    CU_ASSERT(read_file(before, "file", data, 2) == 2 && data[1] == 'a');
    sim_disk_destroy(before);
}

DISK_TEST_ON("sim", a_slow_disk_takes_its_time)
{
    int file = create(rig, "file", 0);
    sim_disk_set_faults(rig->sim, (sim_faults){.delay_us = 20000});
    uint64_t start = disk_rig_now_ms();
    CU_ASSERT(fill(rig, file, 'a', 1, 0) == 1 && disk_rig_now_ms() - start >= 20);
    sim_disk_kill(rig->sim);
}

static void *create_files(void *context)
{
    const takt_filesystem *filesystem = context;
    for (unsigned i = 0; i < 200; i++) {
        char name[32];
        (void)snprintf(name, sizeof name, "disk/%u", i);
        int file = takt_fs_open(filesystem, name, TAKT_OPEN_CREATE);
        (void)takt_fs_write(filesystem, file, "a", 1, 0);
        (void)takt_fs_close(filesystem, file);
    }
    return NULL;
}

DISK_TEST_ON("sim", threads_share_a_disk)
{
    pthread_t threads[4];
    for (size_t i = 0; i < TAKT_COUNT_OF(threads); i++) {
        REQUIRE(!pthread_create(&threads[i], NULL, create_files, (void *)rig->options.filesystem));
    }
    for (size_t i = 0; i < TAKT_COUNT_OF(threads); i++) {
        pthread_join(threads[i], NULL);
    }
    CU_ASSERT_EQUAL(sim_disk_operations(rig->sim), (uint64_t)4 * 2 * 200);
    CU_ASSERT_EQUAL(sim_disk_used_bytes(rig->sim), 200);
    CU_ASSERT_EQUAL(disk_rig_count_names(rig->options.filesystem, "disk"), 200);
}
