/* A run's history on a disk that loses power, fails and stalls. */
#include <errno.h>
#include <math.h>
#include <string.h>
#include <unistd.h>

#include "io/disk/append.h"
#include "io/history/upkeep.h"
#include "runtime/state/recorder.h"
#include "test/support/run.h"

enum {
    STEPS = 6
};

typedef struct summary {
    uint64_t last_step, lines, merged_lines, tokens;
    uint64_t last_merged_step;
    bool has_seam; /* a step is missing, or there twice */
    double losses[STEPS + 1], norms[STEPS + 1];
} summary;

static bool add(void *context, const takt_history_record *record, takt_json line)
{
    summary *sum = context;
    (void)line;
    if (record->kind == TAKT_HISTORY_STEP) {
        sum->has_seam |= record->step - record->steps != sum->last_step;
        sum->last_step = record->step;
        sum->lines++;
        sum->merged_lines += record->steps > 1;
        sum->last_merged_step = record->steps > 1 ? record->step : sum->last_merged_step;
        sum->tokens += record->tokens;
        sum->losses[record->step <= STEPS ? record->step : 0] = record->loss;
        sum->norms[record->step <= STEPS ? record->step : 0] = record->grad_norm;
    }
    return true;
}

static summary summarize(const takt_filesystem *filesystem, const char *folder)
{
    summary sum = {0};
    takt_error error;
    REQUIRE_OK(takt_history_read(filesystem, folder, add, &sum, &error), &error);
    return sum;
}

static summary history_of(const test_run *run)
{
    return summarize(run->config.filesystem, run->config.checkpoint_folder);
}

static test_run *create(uint64_t every)
{
    test_run *run = test_run_create();
    test_run_use_disk(run, sim_disk_create(test_seed()));
    run->config.checkpoint_every_steps = every;
    run->start.resume = true;
    return run;
}

TEST(after_a_power_cut_at_any_operation_each_step_is_there_once_with_its_bits)
{
    test_run *run = create(2);
    test_result results[STEPS + 1];
    for (uint64_t step = 1; step <= STEPS; step++) {
        results[step] = test_run_result(run, step);
    }
    uint64_t operations = sim_disk_operations(run->disk);
    test_run_destroy(run);
    for (uint64_t cut = 1; cut <= operations; cut++) {
        run = create(2);
        sim_disk_set_faults(run->disk, (sim_faults){.cut_at = cut});
        (void)test_run_train(run, STEPS);
        (void)test_run_close(run);
        sim_disk_reboot(run->disk, cut);
        REQUIRE_OK(test_run_train(run, STEPS), &run->error);
        REQUIRE(test_run_close(run));
        summary sum = history_of(run);
        REQUIRE(!sum.has_seam && sum.lines == STEPS);
        for (uint64_t step = 1; step <= STEPS; step++) {
            CU_ASSERT(sum.losses[step] == results[step].loss &&
                      sum.norms[step] == results[step].grad_norm);
        }
        test_run_destroy(run);
    }
}

TEST(steps_go_on_while_the_disk_stalls_and_are_merged_when_it_is_far_behind)
{
    uint64_t steps = TAKT_RECORDER_RING + 40;
    test_run *run = create(0);
    run->config.microbatch_count = 1;
    REQUIRE_OK(test_run_train(run, 0), &run->error);
    sim_disk_set_faults(run->disk, (sim_faults){.stall_at = 1});
    REQUIRE_OK(test_run_train(run, steps), &run->error);
    uint64_t tokens = test_run_statistics(run, 0).tokens;
    sim_disk_set_faults(run->disk, (sim_faults){0});
    REQUIRE(test_run_close(run));
    summary sum = history_of(run);
    CU_ASSERT(!sum.has_seam && sum.last_step == steps && sum.tokens == tokens);
    CU_ASSERT(sum.merged_lines == 1 && sum.lines == TAKT_RECORDER_RING + 1);
    test_run_destroy(run);
}

TEST(a_write_that_fails_costs_a_notice_and_some_lines_but_not_the_run)
{
    test_run *run = create(0);
    REQUIRE_OK(test_run_train(run, 0), &run->error);
    sim_disk_set_faults(run->disk, (sim_faults){.fail_at = 1, .fail_errno = ENOSPC});
    REQUIRE_OK(test_run_train(run, 1), &run->error);
    for (int waited = 0; waited < 30000 && sim_disk_operations(run->disk) == 0; waited++) {
        (void)usleep(1000);
    }
    REQUIRE_OK(test_run_train(run, STEPS), &run->error);
    REQUIRE_OK(test_run_do(run, takt_save_begin), &run->error);
    CU_ASSERT(strstr(run->log, "will have a gap") && strstr(run->log, TAKT_HISTORY_NAME));
    summary sum = history_of(run);
    CU_ASSERT(sum.last_step == STEPS && sum.lines == STEPS - 1);
    test_run_destroy(run);
}

TEST(thinning_again_and_again_keeps_every_step_counted_and_the_latest_exact)
{
    const char *folder = test_folder();
    takt_error error;
    uint64_t step = 0;
    for (int round = 0; round < 8; round++) {
        takt_appender file;
        takt_appender_open(&file, NULL, folder, TAKT_HISTORY_NAME);
        for (int i = 0; i < 5000; i++) {
            takt_history_record record = {TAKT_HISTORY_STEP, 1, ++step, .tokens = 3};
            record.loss = step == 2 ? NAN : 1.5;
            takt_history_write(&file.text, &record);
        }
        REQUIRE_OK(takt_appender_close(&file, false, &error), &error);
        REQUIRE_OK(takt_history_thin(NULL, folder, step, &error), &error);
        summary sum = summarize(NULL, folder);
        CU_ASSERT(!sum.has_seam && sum.last_step == step && sum.tokens == 3 * step);
        CU_ASSERT(sum.merged_lines > 0 && sum.merged_lines <= 1025 && sum.lines < 7500);
        CU_ASSERT(sum.last_merged_step < step - 2000);
        CU_ASSERT(round > 0 ||
                  (sum.losses[1] + sum.losses[2] + sum.losses[3] == 0 && sum.losses[4] == 1.5));
    }
}
