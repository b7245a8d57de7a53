/* The public face of checkpoints: inspecting and exporting. */
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "io/checkpoint/export.h"
#include "io/checkpoint/survey.h"
#include "test/support/saving.h"
#include "test/support/sim_disk.h"
#include "test/support/test.h"

#define SHARD "/shard-tp1-pp0.safetensors"

static const saving_tensor llama[] = {
    {"model.embed_tokens.weight", {2, 20001, 4}},
    {"model.norm.weight", {1, 1, 4}},
    {"model.layers.0.input_layernorm.weight", {1, 1, 4}},
    {"model.layers.0.post_attention_layernorm.weight", {1, 1, 4}},
    {"model.layers.0.self_attn.q_proj.weight", {2, 4, 4}},
    {"model.layers.0.self_attn.k_proj.weight", {2, 4, 4}},
    {"model.layers.0.self_attn.v_proj.weight", {2, 4, 4}},
    {"model.layers.0.self_attn.o_proj.weight", {2, 4, 4}},
    {"model.layers.0.mlp.gate_proj.weight", {2, 3, 4}},
    {"model.layers.0.mlp.up_proj.weight", {2, 3, 4}},
    {"model.layers.0.mlp.down_proj.weight", {2, 4, 3}},
};

/* Steps 1 to `steps`, each stamped with its number. */
static saving_job *saved(uint64_t steps, bool as_llama)
{
    saving_job *job = saving_create(test_folder());
    takt_llama_shape shape = {1, 4, 2, .ffn = 3, .vocab = 20001, .tied = true};
    REQUIRE_OK(takt_llama_shape_complete(&shape, &job->error), &job->error);
    if (as_llama) {
        takt_llama_shape_write(&shape, job->info.config);
        job->tensors = llama;
        job->tensor_count = TAKT_COUNT_OF(llama);
    }
    job->tp = job->pp = 2;
    REQUIRE_OK(saving_start(job, NULL), &job->error);
    for (uint64_t step = 1; step <= steps; step++) {
        REQUIRE_OK(saving_save(job, step, step), &job->error);
    }
    saving_stop(job);
    return job;
}

typedef struct findings {
    char summary[256]; /* "step:state " for each */
    takt_inspection last;
    int notices;
} findings;

static void note_inspection(void *context, const takt_inspection *inspection)
{
    findings *found = context;
    CU_ASSERT_EQUAL(inspection->problem == NULL, inspection->state == TAKT_CHECKPOINT_WHOLE);
    size_t length = strlen(found->summary);
    (void)snprintf(found->summary + length, sizeof found->summary - length, "%" PRIu64 ":%c ",
                   inspection->step, "WDUNX"[inspection->state]);
    found->last = *inspection;
}

static void note_notice(void *context, takt_log_level level, const char *line)
{
    ((findings *)context)->notices += level == TAKT_LOG_NOTICE && strstr(line, SHARD);
}

static takt_status inspect(saving_job *job, const char *path, findings *found)
{
    *found = (findings){0};
    return takt_checkpoint_inspect(path, job->scratch.base, TAKT_FILE_SCRATCH_BYTES,
                                   note_inspection, found, &job->error);
}

static takt_status export_to(saving_job *job, const char *path, const char *out,
                             takt_export_settings settings, uint64_t *step)
{
    takt_export_result result = {0};
    takt_status status = takt_checkpoint_export(path, out, &settings, job->scratch.base,
                                                TAKT_FILE_SCRATCH_BYTES, &result, &job->error);
    *step = result.step;
    return status;
}

static void expect_weights(saving_job *job, const char *out, takt_element element, uint64_t stamp)
{
    takt_arena scratch = job->scratch;
    takt_source *source = NULL;
    takt_error *error = &job->error;
    REQUIRE_OK(
        takt_source_open_model(&source, job->disk.open ? &job->disk : NULL, out, &scratch, error),
        error);
    uint32_t wrong = 0;
    for (uint32_t index = 0; index < job->tensor_count; index++) {
        saving_tensor wanted = job->tensors[index];
        /* Without the first column, so that rows are gathered. */
        takt_rectangle part = {0, wanted.shape.rows, 1, wanted.shape.columns - 1};
        uint64_t count = takt_rectangle_elements(part);
        float *values = TAKT_SCRATCH(&scratch, float, count);
        const takt_stored_tensor *tensor = NULL;
        REQUIRE_OK(takt_source_find(source, wanted.name, 0, wanted.shape, &tensor, error), error);
        REQUIRE_OK(takt_source_read(source, tensor, 0, part, 0, count, values, error), error);
        for (uint32_t at = 0; at < count; at++) {
            uint32_t row = at / part.columns;
            uint32_t column = 1 + at % part.columns;
            float value = saving_value(stamp, index, 0, row, column);
            float stored;
            (void)takt_element_narrow(element, &value, &stored, 1, wanted.name,
                                      (uint64_t)row * wanted.shape.columns + column);
            takt_stored_widen(takt_element_type(element), &stored, 0, 1, &value);
            wrong += values[at] != value;
        }
    }
    takt_source_close(source);
    CU_ASSERT_EQUAL(wrong, 0);
}

TEST(an_export_is_a_model_folder_with_the_newest_weights_in_any_dtype)
{
    saving_job *job = saved(2, true);
    for (takt_element element = 0; element < TAKT_ELEMENT_OTHER; element++) {
        const char *out = saving_path(test_folder(), "new/model");
        takt_export_settings settings = {.dtype = element ? takt_element_flag(element) : NULL};
        uint64_t step = 0;
        findings found;
        REQUIRE_OK(export_to(job, job->folder, out, settings, &step), &job->error);
        CU_ASSERT_EQUAL(step, 2);
        CU_ASSERT_STRING_EQUAL(saving_names(NULL, out), "config.json model.safetensors ");
        CU_ASSERT_PTR_NOT_NULL(
            strstr(saving_read_file(saving_path(out, "config.json"), &(size_t){0}),
                   takt_element_torch(element)));
        expect_weights(job, out, element, 2);
        REQUIRE_OK(inspect(job, out, &found), &job->error);
        CU_ASSERT(found.last.is_model && found.last.tensors == 11 &&
                  found.last.parameters == 80116);
        CU_ASSERT_STRING_EQUAL(found.last.dtype, takt_element_flag(element));
    }
}

TEST(export_passes_over_damage_unless_the_step_was_chosen)
{
    saving_job *job = saved(2, false);
    findings found = {0};
    takt_export_settings settings = {.log = {note_notice, &found}};
    const char *out = test_folder();
    uint64_t step = 0;
    saving_flip(saving_path(job->folder, "step-00000002" SHARD), 33000);
    REQUIRE_OK(export_to(job, job->folder, out, settings, &step), &job->error);
    CU_ASSERT(step == 1 && found.notices == 1);
    expect_weights(job, out, TAKT_ELEMENT_F32, 1);

    const char *first = saving_path(job->folder, "step-00000001");
    REQUIRE_OK(export_to(job, first, test_folder(), settings, &step), &job->error);
    takt_export_settings chosen = {.has_step = true, .step = 1};
    REQUIRE_OK(export_to(job, job->folder, test_folder(), chosen, &step), &job->error);
    out = test_folder();
    chosen.step = 2;
    EXPECT_ERROR(export_to(job, job->folder, out, chosen, &step), TAKT_DAMAGED, &job->error, SHARD);
    EXPECT_ERROR(export_to(job, first, out, chosen, &step), TAKT_INVALID, &job->error,
                 "holds step 1");
    saving_flip(saving_path(first, "manifest.json"), 400);
    EXPECT_ERROR(export_to(job, job->folder, out, settings, &step), TAKT_DAMAGED, &job->error,
                 "no checkpoint there is whole");
    CU_ASSERT_STRING_EQUAL(saving_names(NULL, out), "");
}

TEST(export_never_overwrites_a_model)
{
    static const char names[][32] = {"config.json", "model.safetensors", "pytorch_model.bin",
                                     "model.safetensors.index.json"};
    saving_job *job = saved(1, true);
    const char *out = test_folder();
    uint64_t step = 0;
    for (size_t i = 0; i < TAKT_COUNT_OF(names); i++) {
        const char *path = saving_path(out, names[i]);
        saving_write_file(path, "{}", 2);
        EXPECT_ERROR(export_to(job, job->folder, out, (takt_export_settings){0}, &step),
                     TAKT_INVALID, &job->error, names[i]);
        CU_ASSERT_STRING_EQUAL(saving_read_file(path, &(size_t){0}), "{}");
        REQUIRE(unlink(path) == 0);
    }
    EXPECT_ERROR(export_to(job, job->folder, out, (takt_export_settings){.dtype = "int8"}, &step),
                 TAKT_INVALID, &job->error, "--dtype int8");
    EXPECT_ERROR(export_to(job, "test/data/fixture/tied", out, (takt_export_settings){0}, &step),
                 TAKT_INVALID, &job->error, "a model already");
    EXPECT_ERROR(
        takt_checkpoint_export(job->folder, out, NULL, job->scratch.base, 65536, NULL, &job->error),
        TAKT_NO_SPACE, &job->error, "larger block");
    CU_ASSERT_STRING_EQUAL(saving_names(NULL, out), "");
}

TEST(a_weight_too_large_for_fp16_stops_the_export)
{
    saving_job *job = saving_create(test_folder());
    takt_error *error = &job->error;
    takt_piece piece = {"big", {1, 1, 1}, {0, 1, 0, 1}, TAKT_PLANE_BIT(TAKT_PLANE_WEIGHT)};
    takt_shard shard = {0};
    takt_receipt receipt;
    REQUIRE_OK(saving_start(job, NULL), error);
    REQUIRE_OK(takt_store_begin(&job->store, 0, NULL, error), error);
    REQUIRE_OK(takt_shard_begin(&shard, &job->disk, job->folder, 0, (takt_shard_place){0}, &piece,
                                1, error),
               error);
    REQUIRE_OK(takt_shard_append(&shard, &(float){70000}, sizeof(float), error), error);
    REQUIRE_OK(takt_shard_finish(&shard, &receipt, error), error);
    REQUIRE_OK(takt_store_commit(&job->store, &job->info, &receipt, 1, error), error);
    saving_stop(job);
    const char *out = test_folder();
    EXPECT_ERROR(
        export_to(job, job->folder, out, (takt_export_settings){.dtype = "fp16"}, &(uint64_t){0}),
        TAKT_INVALID, error, "tensor big");
    CU_ASSERT_STRING_EQUAL(saving_names(NULL, out), "");
}

TEST(inspect_tells_whole_damaged_unfinished_and_newer_apart)
{
    saving_job *job = saved(4, false);
    takt_error *error = &job->error;
    findings found;
    const char *staging = saving_path(job->folder, "step-00000004.partial");
    REQUIRE(rename(saving_path(job->folder, "step-00000004"), staging) == 0);
    REQUIRE_OK(inspect(job, job->folder, &found), error);
    CU_ASSERT_STRING_EQUAL(found.summary, "3:W 2:W 1:W 4:U ");
    EXPECT_ERROR(inspect(job, staging, &found), TAKT_INVALID, error, "no finished checkpoint");

    saving_edit_manifest(saving_path(job->folder, "step-00000003/manifest.json"), "\"version\": 1",
                         "\"version\": 3");
    EXPECT_ERROR(inspect(job, job->folder, &found), TAKT_INVALID, error, "use a newer takt");
    EXPECT_ERROR(
        export_to(job, job->folder, test_folder(), (takt_export_settings){0}, &(uint64_t){0}),
        TAKT_INVALID, error, "use a newer takt");
    saving_flip(saving_path(job->folder, "step-00000001" SHARD), 33000);
    EXPECT_ERROR(inspect(job, job->folder, &found), TAKT_DAMAGED, error, "step-00000001" SHARD);
    CU_ASSERT_STRING_EQUAL(found.summary, "3:N 2:W 1:D 4:U ");

    REQUIRE_OK(inspect(job, saving_path(job->folder, "step-00000002/"), &found), error);
    CU_ASSERT(found.last.step == 2 && found.last.files == 4 && found.last.parameters == 528 &&
              !found.last.shape);
    EXPECT_ERROR(inspect(job, test_folder(), &found), TAKT_INVALID, error, "no checkpoint");
    EXPECT_ERROR(inspect(job, "test/none", &found), TAKT_INVALID, error, "No such file");
}

TEST(inspect_finds_a_model_that_is_cut_or_not_finite)
{
    saving_job *job = saved(1, true);
    const char *out = test_folder();
    const char *path = saving_path(out, "model.safetensors");
    findings found;
    size_t count = 0;
    REQUIRE_OK(export_to(job, job->folder, out, (takt_export_settings){0}, &(uint64_t){0}),
               &job->error);
    char *bytes = saving_read_file(path, &count);
    memset(bytes + count - 4, 0xff, 4);
    saving_write_file(path, bytes, count);
    EXPECT_ERROR(inspect(job, out, &found), TAKT_DAMAGED, &job->error, "not finite");
    saving_write_file(path, bytes, count - 1);
    EXPECT_ERROR(inspect(job, out, &found), TAKT_DAMAGED, &job->error, "cut short");
}

static _Noreturn void keep_saving(saving_job *job, uint64_t last_step)
{
    bool good = saving_start(job, NULL) == TAKT_OK;
    for (uint64_t step = 2; good && step <= last_step; step++) {
        good = saving_save(job, step, step) == TAKT_OK &&
               takt_store_prune(&job->store, (takt_retention){.keep = 1}, &job->error) == TAKT_OK;
    }
    _exit(!good);
}

TEST(both_work_while_a_job_saves_and_prunes)
{
    saving_job *job = saved(1, false);
    const char *out = test_folder();
    const char *weights = saving_path(out, "model.safetensors");
    pid_t saver = fork();
    if (saver == 0) {
        keep_saving(job, 20);
    }
    REQUIRE(saver > 0);
    int outcome = 0;
    do {
        findings found;
        uint64_t step = 0;
        for (int i = 0; i < 20; i++) {
            CU_ASSERT(test_succeeded(inspect(job, job->folder, &found), &job->error));
        }
        CU_ASSERT(test_succeeded(export_to(job, job->folder, out, (takt_export_settings){0}, &step),
                                 &job->error));
        expect_weights(job, out, TAKT_ELEMENT_F32, step);
        CU_ASSERT_EQUAL(unlink(weights), 0);
    } while (waitpid(saver, &outcome, WNOHANG) == 0);
    CU_ASSERT_EQUAL(outcome, 0);
}

/* Lets a whole save and its pruning happen just before one of the exporter's calls. */
static struct {
    takt_filesystem real;
    saving_job *saver;
    int calls_left;
} overtaking;

static void overtake(void)
{
    saving_job *job = overtaking.saver;
    if (overtaking.calls_left-- == 0) {
        REQUIRE_OK(saving_save(job, job->info.steps + 1, job->info.steps + 1), &job->error);
        REQUIRE_OK(takt_store_prune(&job->store, (takt_retention){.keep = 1}, &job->error),
                   &job->error);
    }
}

static int open_overtaken(void *context, const char *path, unsigned flags)
{
    overtake();
    return overtaking.real.open(context, path, flags);
}

static int list_overtaken(void *context, const char *path, takt_name_visitor *visit, void *state)
{
    overtake();
    return overtaking.real.list(context, path, visit, state);
}

TEST(an_export_survives_pruning_before_any_of_its_calls)
{
    saving_job *job = saving_create("run");
    saving_job *reader = saving_create("elsewhere");
    job->pp = 3;
    overtaking.saver = job;
    overtaking.calls_left = -1;
    for (int call = 0; overtaking.calls_left < 0; call++) {
        sim_disk *disk = sim_disk_create(test_seed());
        takt_filesystem slow = overtaking.real = *sim_disk_filesystem(disk);
        REQUIRE_OK(saving_start(job, &overtaking.real), &job->error);
        REQUIRE_OK(saving_save(job, 1, 1), &job->error);
        REQUIRE_OK(saving_start(reader, &slow), &reader->error);
        slow.open = open_overtaken;
        slow.list = list_overtaken;
        overtaking.calls_left = call;
        takt_arena scratch = reader->scratch;
        takt_export_result result = {0};
        REQUIRE_OK(takt_export_through(&reader->disk, "run", "out", &(takt_export_settings){0},
                                       NULL, &scratch, &result, &reader->error),
                   &reader->error);
        saving_stop(reader);
        expect_weights(job, "out", TAKT_ELEMENT_F32, result.step);
        saving_stop(job);
        sim_disk_destroy(disk);
    }
}
