#include <errno.h>
#include <stdio.h>
#include <sys/stat.h>

#include "io/checkpoint/tokenizer.h"
#include "test/support/disk_rig.h"
#include "test/support/saving.h"

enum {
    FILE_BYTES = 9000
};

static const char names[][24] = {"tokenizer.model", "more/notes.txt"};

static takt_status keep(disk_rig *rig, const char *model)
{
    char buffer[4096];
    takt_tokenizer_copier copier = {disk_rig_open(rig, 2, 4096), buffer, sizeof buffer, NULL, NULL};
    takt_status status = takt_tokenizer_keep(&copier, model, rig->folder, true, &rig->error);
    (void)takt_disk_close(copier.disk);
    return status;
}

static bool copy_is_whole(disk_rig *rig, const unsigned char *content)
{
    const char *copy = disk_rig_path(rig, TAKT_COPY_NAME);
    return disk_rig_holds(rig, saving_path(copy, names[0]), content, FILE_BYTES) &&
           disk_rig_holds(rig, saving_path(copy, names[1]), content + FILE_BYTES, FILE_BYTES);
}

/* Until the fault comes too late to be met. */
static void try_each_operation(disk_rig *rig, bool cuts_power)
{
    const char *model = test_folder();
    const unsigned char *content = disk_rig_noise(rig, (size_t)2 * FILE_BYTES);
    REQUIRE(mkdir(saving_path(model, "more"), 0777) == 0);
    saving_write_file(saving_path(model, names[0]), content, FILE_BYTES);
    saving_write_file(saving_path(model, names[1]), content + FILE_BYTES, FILE_BYTES);
    bool met = true;
    for (uint64_t at = 1; met; at++) {
        char folder[32];
        (void)sprintf(folder, "run-%u", (unsigned)at);
        rig->folder = folder;
        REQUIRE(takt_fs_make_folders(rig->options.filesystem, folder) == 0);
        sim_disk_set_faults(rig->sim, cuts_power ? (sim_faults){.cut_at = at}
                                                 : (sim_faults){.fail_at = at, .fail_errno = EIO});
        takt_status status = keep(rig, model);
        met = sim_disk_operations(rig->sim) >= at;
        CU_ASSERT(met || (status == TAKT_OK && at > 10));
        CU_ASSERT_EQUAL(sim_disk_open_files(rig->sim), 0);
        sim_disk_reboot(rig->sim, test_seed() + at);

        takt_file_facts facts;
        const char *copy = disk_rig_path(rig, TAKT_COPY_NAME);
        if (status == TAKT_OK ||
            takt_fs_describe_path(rig->options.filesystem, copy, &facts) == 0) {
            CU_ASSERT(copy_is_whole(rig, content));
        }
        REQUIRE_OK(keep(rig, model), &rig->error);
        CU_ASSERT(copy_is_whole(rig, content));
        CU_ASSERT_EQUAL(disk_rig_count_names(rig->options.filesystem, folder), 1);
    }
    rig->folder = "disk";
}

DISK_TEST_ON("sim", a_power_cut_leaves_a_whole_copy_or_none_and_the_next_start_makes_it)
{
    try_each_operation(rig, true);
}

DISK_TEST_ON("sim", a_failing_call_leaves_a_whole_copy_or_none)
{
    try_each_operation(rig, false);
}
