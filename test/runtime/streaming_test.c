/* Frozen weights that stay as their file stores them, on the stand-in board. Its lanes move at
 * random, and its memory is NaN until it is written. */
#include <errno.h>
#include <fcntl.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>

#include "io/tensors/weight_map.h"
#include "runtime/strategy/plan.h"
#include "test/runtime/stand_in_board.h"
#include "test/support/run.h"

#define TIED "test/data/fixture/tied"
#define UNTIED "test/data/fixture/untied"

enum {
    STEPS = 2,
    MOST_FILE_BYTES = 4 << 20
};

typedef struct axes {
    uint32_t dp, pp, sp, tp;
} axes;

static uint64_t no_stamp(const void *context, uint32_t rank, uint64_t number)
{
    (void)context, (void)rank, (void)number;
    return 0;
}

static uint64_t advance(test_run *run)
{
    (void)run;
    return stand_in_advance();
}

/* Adapters on the model, which is loaded and widened like any other. */
static test_run *adapt(const char *folder, axes layout)
{
    test_run *run = test_run_create();
    takt_llama_shape shape;
    REQUIRE_OK(
        takt_llama_shape_read(folder, run->scratch, TAKT_FILE_SCRATCH_BYTES, &shape, &run->error),
        &run->error);
    test_run_use_llama(run, shape);
    run->wait = advance;
    run->start.model_folder = folder;
    run->config.lora.rank = 2;
    run->config.schedule = NULL;
    run->config.microbatch_count = 2 * layout.dp;
    run->config.dp = layout.dp;
    run->config.pp = layout.pp;
    run->config.sp = layout.sp;
    run->config.tp = layout.tp;
    run->config.evaluation = run->config.data;
    return run;
}

static test_run *mapped(test_run *run)
{
    REQUIRE_OK(takt_weight_map_read(&run->config, run->start.model_folder, TAKT_WEIGHTS_REQUIRED,
                                    test_memory(1 << 16), 1 << 16, run->scratch,
                                    TAKT_FILE_SCRATCH_BYTES, &run->error),
               &run->error);
    return run;
}

/* All that can stream does. The folder for swap is for the adapters' own weights. */
static test_run *streamed(test_run *run)
{
    run->config.schedule = "1f1b";
    run->config.swap = TAKT_SWAP_WEIGHTS;
    run->config.swap_folders[0] = test_folder();
    return mapped(run);
}

static test_run *alone(const char *folder)
{
    test_run *run = adapt(folder, (axes){1, 1, 1, 1});
    run->config.evaluation = (takt_data){0};
    return run;
}

static takt_status start(test_run *run)
{
    takt_status status = test_run_open(run);
    stand_in_begin(test_seed(), no_stamp, NULL);
    return status == TAKT_OK ? test_run_load(run) : status;
}

static void evaluate(takt_runtime *runtime)
{
    takt_evaluate_begin(runtime, 3);
}

/* Takes in an evaluation too, if there is one, and destroys the run. */
static test_result result_of(test_run *run)
{
    REQUIRE_OK(start(run), &run->error);
    test_result result = test_run_result(run, STEPS);
    if (run->config.evaluation.read) {
        REQUIRE_OK(test_run_do(run, evaluate), &run->error);
        result.loss += test_run_statistics(run, 0).evaluation.loss;
    }
    REQUIRE(isfinite(result.loss) && result.grad_norm > 0);
    test_run_destroy(run);
    return result;
}

static takt_plan_summary summary_of(test_run *run)
{
    takt_plan_summary summary;
    REQUIRE_OK(test_run_compile(run), &run->error);
    takt_plan_summarize(run->plan, &summary);
    return summary;
}

static uint64_t least_limit(test_run *run, uint64_t *limit)
{
    *limit = 1;
    EXPECT_ERROR(test_run_compile(run), TAKT_NO_SPACE, &run->error, "would do is ");
    const char *number = strstr(run->error.message, "would do is ");
    REQUIRE(number);
    return strtoull(number + strlen("would do is "), NULL, 10);
}

TEST(widened_resident_and_streamed_weights_give_the_same_bits_on_every_axis)
{
    static const axes layouts[] = {
        {1, 1, 1, 1}, {2, 1, 1, 1}, {1, 2, 1, 1}, {1, 1, 2, 1}, {1, 1, 1, 2}};
    for (size_t i = 0; i < TAKT_COUNT_OF(layouts); i++) {
        const char *folder = i % 2 ? UNTIED : TIED;
        test_run *plain = adapt(folder, layouts[i]);
        test_run *resident = mapped(adapt(folder, layouts[i]));
        plain->config.schedule = resident->config.schedule = "1f1b";
        test_result expected = result_of(plain);
        CU_ASSERT(test_same_result(expected, result_of(resident)));
        CU_ASSERT(test_same_result(expected, result_of(streamed(adapt(folder, layouts[i])))));
    }
}

TEST(a_device_streams_through_the_host_whatever_that_holds)
{
    const axes layout = {1, 1, 1, 2};
    test_result expected = result_of(adapt(UNTIED, layout));
    stand_in_use_device(true);
    CU_ASSERT(test_same_result(expected, result_of(mapped(adapt(UNTIED, layout)))));
    test_run *roomy = streamed(adapt(UNTIED, layout));
    takt_plan_summary held = summary_of(roomy);
    CU_ASSERT(held.streamed_bytes > held.frozen_bytes / 2 &&
              held.read_bytes < held.frozen_bytes / 8);
    CU_ASSERT(test_same_result(expected, result_of(roomy)));
    test_run *tight = streamed(adapt(UNTIED, layout));
    tight->config.swap_folders[0] = NULL;
    tight->config.host_memory_limit_bytes =
        least_limit(tight, &tight->config.host_memory_limit_bytes);
    takt_plan_summary read = summary_of(tight);
    CU_ASSERT(read.read_bytes > read.frozen_bytes / 2 && read.written_bytes == 0);
    CU_ASSERT(test_same_result(expected, result_of(tight)));
    stand_in_use_device(false);
}

static int64_t counted_read(void *context, int file, void *memory, uint64_t bytes, uint64_t offset)
{
    int64_t got = takt_fs_read(NULL, file, memory, bytes, offset);
    *(_Atomic uint64_t *)context += got > 0 ? (uint64_t)got : 0;
    return got;
}

static int64_t refused_write(void *context, int file, const void *memory, uint64_t bytes,
                             uint64_t offset)
{
    (void)context, (void)file, (void)memory, (void)bytes, (void)offset;
    return -EROFS;
}

TEST(a_limit_needs_no_swap_and_a_step_reads_what_the_plan_says)
{
    test_result expected = result_of(alone(UNTIED));
    _Atomic uint64_t disk_bytes = 0;
    const takt_filesystem counting = {&disk_bytes, .read = counted_read, .write = refused_write};
    test_run *run = mapped(alone(UNTIED));
    run->config.filesystem = &counting;
    run->config.schedule = "1f1b";
    CU_ASSERT_EQUAL(summary_of(run).read_bytes, 0);
    run->config.memory_limit_bytes = least_limit(run, &run->config.memory_limit_bytes);
    takt_plan_summary plan = summary_of(run);
    CU_ASSERT(plan.streamed_bytes > plan.frozen_bytes / 2 && plan.written_bytes == 0);

    REQUIRE_OK(start(run), &run->error);
    /* A load reads whole blocks of the vectors, and of what stays in memory. */
    CU_ASSERT(disk_bytes < plan.frozen_bytes - plan.streamed_bytes + plan.frozen_bytes / 4);
    disk_bytes = 0;
    CU_ASSERT(test_same_result(expected, test_run_result(run, STEPS)));
    /* No token comes twice in a microbatch of this data. */
    uint64_t read_bytes = test_run_statistics(run, 0).stream.read_bytes;
    CU_ASSERT_EQUAL(read_bytes, STEPS * plan.read_bytes);
    CU_ASSERT(disk_bytes >= read_bytes && disk_bytes < 2 * read_bytes);
    test_run_destroy(run);
}

TEST(the_ranks_of_a_machine_hold_one_copy_and_gather_none)
{
    uint64_t frozen_bytes = summary_of(mapped(alone(TIED))).frozen_bytes;
    test_run *run = mapped(adapt(TIED, (axes){2, 2, 2, 2}));
    run->config.schedule = "1f1b";
    REQUIRE_OK(test_run_compile(run), &run->error);
    uint64_t shared = takt_world_bytes(run->plan) - takt_board_world_bytes(16);
    CU_ASSERT(shared >= frozen_bytes && shared < frozen_bytes + frozen_bytes / 16);
    for (const takt_rank_plan *rank = run->plan->step.ranks; rank < run->plan->step.ranks + 2;
         rank++) {
        CU_ASSERT_EQUAL(rank->peak_purpose_bytes[TAKT_PURPOSE_FROZEN], 0);
        for (const takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
            CU_ASSERT(job->lane != TAKT_LANE_LINK ||
                      rank->buffers[rank->touches[job->first_touch + job->touch_count - 1].target]
                              .weight == 0);
        }
    }
    test_run_destroy(run);
}

typedef struct content {
    char path[TAKT_PATH_BYTES];
    unsigned char bytes[MOST_FILE_BYTES];
    size_t count;
} content;

static content *content_of(const char *folder, const char *name)
{
    content *file = test_memory(sizeof *file);
    REQUIRE(takt_path_join(file->path, folder, name) == 0);
    int handle = takt_fs_open(NULL, file->path, 0);
    int64_t got = takt_fs_read(NULL, handle, file->bytes, sizeof file->bytes, 0);
    REQUIRE(got > 0 && got < MOST_FILE_BYTES && takt_fs_close(NULL, handle) == 0);
    file->count = (size_t)got;
    return file;
}

static void put(const takt_filesystem *files, const content *file, unsigned flags)
{
    int handle = takt_fs_open(files, file->path, flags);
    REQUIRE(takt_fs_write(files, handle, file->bytes, file->count, 0) == (int64_t)file->count);
    REQUIRE(takt_fs_close(files, handle) == 0);
}

/* A copy of the model in the folder, whose weights' file is an hour old. */
static content *copy_model(const char *folder)
{
    static const char names[][24] = {"config.json", "model.safetensors"};
    content *file = NULL;
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        file = content_of(UNTIED, names[i]);
        REQUIRE(takt_path_join(file->path, folder, names[i]) == 0);
        put(NULL, file, TAKT_OPEN_CREATE);
    }
    struct timespec times[2] = {{.tv_nsec = UTIME_OMIT}, {.tv_sec = time(NULL) - 3600}};
    REQUIRE(utimensat(AT_FDCWD, file->path, times, 0) == 0);
    return file;
}

typedef enum change {
    REWRITTEN,
    TRUNCATED,
    REWRITTEN_WITH_ITS_TIME,
    RENAMED,
    REPLACED,
    CHANGES
} change;

static void apply(content *file, change what)
{
    struct stat before;
    struct stat now;
    char aside[TAKT_PATH_BYTES + 8];
    (void)snprintf(aside, sizeof aside, "%s.old", file->path);
    REQUIRE(stat(file->path, &before) == 0);
    file->bytes[file->count / 2] ^= 1;
    if (what == TRUNCATED) {
        REQUIRE(truncate(file->path, (off_t)file->count / 2) == 0);
    } else if (what == RENAMED) {
        REQUIRE(rename(file->path, aside) == 0);
    } else if (what == REPLACED) {
        REQUIRE(unlink(file->path) == 0);
        put(NULL, file, TAKT_OPEN_CREATE);
    } else {
        put(NULL, file, TAKT_OPEN_WRITE);
    }
    /* Until the filesystem's clock has ticked. */
    for (now = before; what == REWRITTEN_WITH_ITS_TIME &&
                       memcmp(&now.st_ctim, &before.st_ctim, sizeof now.st_ctim) == 0;) {
        REQUIRE(utimensat(AT_FDCWD, file->path, (struct timespec[]){before.st_atim, before.st_mtim},
                          0) == 0);
        REQUIRE(stat(file->path, &now) == 0);
    }
}

TEST(a_file_that_changes_ends_the_run_and_one_that_only_loses_its_name_does_not)
{
    test_result expected = result_of(alone(UNTIED));
    for (change what = 0; what < CHANGES; what++) {
        const char *folder = test_folder();
        content *file = copy_model(folder);
        test_run *run = streamed(alone(folder));
        REQUIRE_OK(start(run), &run->error);
        REQUIRE_OK(test_run_train(run, 1), &run->error);
        apply(file, what);
        if (what < RENAMED) {
            EXPECT_ERROR(test_run_train(run, STEPS), TAKT_IO, &run->error,
                         "model.safetensors has changed");
            CU_ASSERT_EQUAL(test_run_statistics(run, 0).steps, 1);
        } else {
            CU_ASSERT(test_same_result(expected, test_run_result(run, STEPS)));
        }
        test_run_destroy(run);
    }
}

TEST(a_file_that_is_not_the_one_that_was_planned_for_is_refused)
{
    const char *folder = test_folder();
    content *file = copy_model(folder);
    test_run *run = mapped(alone(folder));
    apply(file, REPLACED);
    EXPECT_ERROR(test_run_open(run), TAKT_IO, &run->error, "has changed");
    test_run_destroy(run);
}

/* The model is streamed from a copy on a simulated disk. */
static test_run *on_simulated_disk(sim_faults faults)
{
    test_run *run = streamed(alone(UNTIED));
    test_run_use_disk(run, sim_disk_create(test_seed()));
    run->config.checkpoint_folder = NULL;
    const takt_filesystem *files = run->config.filesystem;
    takt_mapped_file *mapped_file = run->config.weight_map->files;
    REQUIRE(takt_fs_make_folders(files, UNTIED) == 0);
    put(files, content_of(UNTIED, "model.safetensors"), TAKT_OPEN_CREATE);
    REQUIRE(takt_fs_describe_path(files, mapped_file->path, &mapped_file->facts) == 0);
    sim_disk_set_faults(run->disk, faults);
    return run;
}

TEST(an_awkward_disk_changes_no_bit)
{
    test_result expected = result_of(alone(UNTIED));
    const sim_faults disks[] = {{.reorder = true, .transfer_cap = 4096},
                                {.refuse_direct = true, .transfer_cap = 1000}};
    for (size_t i = 0; i < TAKT_COUNT_OF(disks); i++) {
        CU_ASSERT(test_same_result(expected, result_of(on_simulated_disk(disks[i]))));
    }
}

TEST(a_failing_disk_ends_the_run_before_the_step_counts)
{
    test_run *run = on_simulated_disk((sim_faults){0});
    REQUIRE_OK(start(run), &run->error);
    REQUIRE_OK(test_run_train(run, 1), &run->error);
    uint64_t operations = sim_disk_operations(run->disk);
    test_run_destroy(run);
    unsigned of_the_model = 0;
    for (uint64_t at = 1; at < operations / 2; at += 1 + at / 4) {
        run = on_simulated_disk(
            (sim_faults){.fail_at = at, .fail_errno = EIO, .fail_for_good = true});
        takt_status status = start(run);
        status = status == TAKT_OK ? test_run_train(run, 1) : status;
        CU_ASSERT(takt_is_failure(status));
        CU_ASSERT(!run->ranks[0].runtime || test_run_statistics(run, 0).steps == 0);
        of_the_model += strstr(run->error.message, "model.safetensors") != NULL;
        CU_ASSERT(test_run_close(run) && sim_disk_open_files(run->disk) == 0);
        test_run_destroy(run);
    }
    CU_ASSERT(of_the_model > 4);
}

/* The first job of this kind that touches a weight from a file, by rows or whole. */
static takt_job *first_on_frozen(takt_rank_plan *rank, takt_job_kind kind, bool looks_up,
                                 takt_touch **touch)
{
    for (takt_job *job = rank->jobs; job < rank->jobs + rank->job_count; job++) {
        for (uint32_t i = 0; job->kind == kind && i < job->touch_count; i++) {
            *touch = &rank->touches[job->first_touch + i];
            const takt_buffer *buffer = &rank->buffers[(*touch)->target];
            if (buffer->weight > 0 && !buffer->persistent && buffer->looks_up == looks_up) {
                return job;
            }
        }
    }
    REQUIRE(false);
    return NULL;
}

TEST(the_verifier_guards_frozen_weights)
{
    static const char faults[][32] = {"would change a weight", "another's buffer",
                                      "without a margin", "without the inputs",
                                      "another weight than its own"};
    test_run *run = streamed(alone(UNTIED));
    for (size_t fault = 0; fault < TAKT_COUNT_OF(faults); fault++) {
        REQUIRE_OK(test_run_compile(run), &run->error);
        takt_rank_plan *rank = run->plan->step.ranks;
        takt_touch *touch = NULL;
        takt_job *job = first_on_frozen(rank, fault % 4 ? TAKT_JOB_STREAM : TAKT_JOB_OPERATION,
                                        fault == 3, &touch);
        touch->mode |= fault == 0 ? TAKT_WRITES : 0;
        job->subject += fault == 1;
        touch->bytes -= fault == 2;
        job->touch_count = fault == 3 ? 2 : job->touch_count;
        for (uint32_t i = 0; fault == 4 && i < run->plan->description.graph.weight_count; i++) {
            run->plan->description.graph.weights[i].owner +=
                run->plan->description.graph.weights[i].in_file;
        }
        EXPECT_ERROR(takt_plan_verify(&run->plan->step, &run->plan->scratch, &run->error),
                     TAKT_INTERNAL, &run->error, faults[fault]);
    }
    test_run_destroy(run);
}
