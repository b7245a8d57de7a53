/* `takt bench`: its flags, and the ceilings that the steps are set beside. */
#include "runtime/app/cli/bench/results.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/messages.h"
#include "runtime/app/cli/probe/link.h"
#include "runtime/app/cli/probe/training.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

/* Those of `takt train` that bear on speed. */
#define BORROWED_FLAGS                                                                             \
    "--model " SHAPE_FLAGS " --fixed-layers --seq "                                                \
    "--micro-batch --microbatches --dropout --dtype --pp --dp --tp --sp --chunks --threads "       \
    "--cores --schedule --memory --host-memory --recompute --swap --swap-dir --timeout --isa "     \
    "--device --disk-engine --json"

#define FLAG_TARGET bench

static const flag own_flags[] = {
    FLAG_GROUP("Measuring", COMMAND_TRAIN),
    FLAG("--steps", "N", COUNT, options.config.last_step,
         "steps to run, of which the first is left out", .least = 2),
    FLAG("--quick", NULL, SWITCH, quick,
         "small sizes for the memory, the link and the disk, whose rates then mean little"),
};

/* The layers of the benchmark in docs/performance.md, with half as many of them in half the step.
 */
static void set_defaults(cli_options *options)
{
    options->shape.layers = 4;
    options->shape.hidden = 512;
    options->shape.heads = 8;
    options->config.sequence_length = 256;
    options->config.microbatch_size = 2;
    options->config.microbatch_count = 4;
    options->config.last_step = 4;
}

static takt_status read_flags(bench *self, char **arguments, takt_error *error)
{
    cli_options *options = &self->options;
    takt_status status = flags_parse(&options->parser, arguments, self, error);
    const char *shaping = flags_given(&options->parser, SHAPE_FLAGS);
    if (status == TAKT_OK && shaping && options->start.model_folder) {
        return refuse(error,
                      "--model and %s do not go together: a model folder has its own shape; drop "
                      "one",
                      shaping);
    }
    if (!flags_given(&options->parser, "--heads --kv-heads")) {
        options->shape.kv_heads = options->shape.heads / 2;
    }
    options->config.log = messages_log(true);
    return status;
}

static takt_status measure_memory(void *context, uint32_t member, takt_error *error)
{
    (void)member;
    (void)error;
    bench *self = context;
    uint64_t threads = (uint64_t)self->options.config.threads * self->run.compiled.rank_count;
    threads = threads < usable_cores() ? threads : usable_cores();
    /* Far beyond the caches, where the machine has room for that. */
    double wanted = (double)((self->quick ? 8 + threads : 384 + 16 * threads) * MEBIBYTE);
    size_t bytes = (size_t)fmin(wanted, (double)machine_memory_bytes() / 4);
    double copy_rate = 0;
    self->memory_rate = peak_measure_memory((uint32_t)threads, bytes, &copy_rate);
    child_note_progress();
    /* Each side of the link copies once, on a core of its own. */
    (void)peak_measure_memory(1, (self->quick ? 2 : 64) * MEBIBYTE, &self->link_ceiling);
    return TAKT_OK;
}

static takt_status measure_link(void *context, uint32_t side, takt_error *error)
{
    bench *self = context;
    takt_probe_settings settings = {.timeout_ms = self->options.config.timeout_ms,
                                    .device = self->options.device + side,
                                    .pair_memory = self->pair_memory,
                                    .side = side};
    return link_try(settings, self->quick, &self->link_rates[side], error);
}

static takt_status measure_drive(void *context, uint32_t member, takt_error *error)
{
    (void)member;
    bench *self = context;
    drive_test *const tests[] = {&self->drive, &self->bare_drive};
    const takt_config *config = &self->options.config;
    const char *folder = config->swap_folders[0] ? config->swap_folders[0] : drive_default_folder();
    if (!folder) {
        return fail(error, TAKT_IO, "no folder can be written to; give --swap-dir");
    }
    for (size_t i = 0; i < COUNT_OF(tests); i++) {
        tests[i]->folder = folder;
        tests[i]->disk.engine = config->disk_engine;
        tests[i]->disk.timeout_ms = config->timeout_ms;
        tests[i]->most_bytes = (self->quick ? 4 : 512) * MEBIBYTE;
        tests[i]->pass_seconds = 0.5;
    }
    takt_status status = drive_try(&self->drive, error);
    (void)drive_describe(folder, self->drive_name, sizeof self->drive_name);
    return status == TAKT_OK ? drive_try_bare(&self->bare_drive, error) : status;
}

static takt_status count_gpus(void *context, uint32_t member, takt_error *error)
{
    (void)member;
    uint32_t count = UINT32_MAX;
#ifdef TAKT_CUDA
    (void)takt_probe_gpu_count(&count, error);
#endif
    return count - 1 > ((const bench *)context)->options.device
               ? TAKT_OK
               : refuse(error, "it needs a second GPU");
}

static takt_error run_and_explain(uint32_t members, child_function *run, bench *self)
{
    supervise_probes(members, run, self);
    const takt_error *cause = children_cause(0, members);
    return cause ? *cause : (takt_error){0};
}

/* What cannot be measured is shown as such, unless it was asked for by a flag. */
static takt_status measure_ceilings(bench *self, takt_error *error)
{
    /* The better of two, in case the cores had yet to speed up. */
    for (unsigned i = 0; i < 2; i++) {
        cpu_peak peak = peak_measure(&self->options, self->run.compiled.rank_count);
        self->peak = peak.flops_per_s > self->peak.flops_per_s ? peak : self->peak;
    }
    if (HAS_GPUS) {
        self->link_absence = run_and_explain(1, count_gpus, self);
    } else {
        supervise_probes(1, measure_memory, self);
    }
    takt_status status = map_shared(&self->pair_memory, takt_probe_pair_bytes(), error);
    if (status == TAKT_OK && self->link_absence.status == TAKT_OK) {
        self->link_absence = run_and_explain(2, measure_link, self);
    }
    self->drive_absence = run_and_explain(1, measure_drive, self);
    if (self->drive_absence.status != TAKT_OK &&
        flags_given(&self->options.parser, "--swap-dir --disk-engine")) {
        *error = self->drive_absence;
        return error->status;
    }
    return status;
}

takt_status command_bench(char **arguments, bool help, takt_error *error)
{
    static flag flags[MAX_FLAGS];
    void *memory = NULL;
    takt_status status = map_shared(&memory, sizeof(bench), error);
    if (status != TAKT_OK) {
        return status;
    }
    bench *self = memory;
    self->options = options_default("bench", COMMAND_TRAIN);
    flags_borrow(&self->options.parser, flags, BORROWED_FLAGS, own_flags, COUNT_OF(own_flags));
    set_defaults(&self->options);
    if (help) {
        flags_print_help(&self->options.parser, self);
        return TAKT_OK;
    }
    status = read_flags(self, arguments, error);
    status = status == TAKT_OK ? run_open(&self->run, &self->options, error) : status;
    status = status == TAKT_OK ? probes_prepare(self->options.config.timeout_ms, error) : status;
    status = status == TAKT_OK ? bench_steps(self, error) : status;
    status = status == TAKT_OK ? measure_ceilings(self, error) : status;
    if (stop_is_asked()) {
        return fail(error, TAKT_SYSTEM, "a signal ended the measurements");
    }
    if (status == TAKT_OK) {
        bench_print(self);
    }
    return status;
}
