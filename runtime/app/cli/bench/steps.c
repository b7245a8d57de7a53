/* Kernels are timed where they run, in real steps, so that they meet the caches as training does.
 */
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "runtime/app/cli/bench/results.h"
#include "runtime/app/cli/placement.h"
#include "runtime/app/cli/probe/training.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_probe.h"

static void add(step_tally *step, const kernel_tally *more, double weight)
{
    kernel_tally *own = step->kernels;
    kernel_tally *end = own + step->count;
    while (own < end && (own->updates != more->updates || strcmp(own->name, more->name) != 0 ||
                         strcmp(own->shape, more->shape) != 0)) {
        own++;
    }
    if (own == step->kernels + MOST_KERNELS) {
        return;
    }
    if (own == end) {
        *own = *more;
        own->runs = own->ns = own->flops = own->bytes = 0;
        step->count++;
    }
    own->runs += weight * more->runs;
    own->ns += weight * more->ns;
    own->flops += weight * more->flops;
    own->bytes += weight * more->bytes;
    own->best_rate = fmax(own->best_rate, more->best_rate);
}

static void note_kernel(void *context, const takt_timed_kernel *timed)
{
    const takt_kernel *kernel = timed->kernel;
    takt_kernel_facts facts;
    (void)takt_probe_describe(kernel, &facts);
    bool attends =
        kernel->kind == TAKT_KERNEL_ATTENTION || kernel->kind == TAKT_KERNEL_ATTENTION_BACKWARD;
    kernel_tally one = {.multiplies = attends || kernel->kind == TAKT_KERNEL_MATMUL ||
                                      kernel->kind == TAKT_KERNEL_GROUPED,
                        .updates = timed->updates,
                        .runs = 1,
                        .ns = (double)timed->ns,
                        .flops = (double)facts.flops,
                        .bytes = (double)facts.traffic_bytes};
    /* What is updated is read and written. Of an embedding's table, only some rows are. */
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS; i++) {
        if (facts.uses[i].access == TAKT_ACCESS_UPDATE && kernel->kind != TAKT_KERNEL_EMBED &&
            kernel->kind != TAKT_KERNEL_EMBED_BACKWARD) {
            one.bytes += (double)facts.uses[i].bytes;
        }
    }
    one.best_rate = (one.multiplies ? one.flops : one.bytes) * 1e9 / fmax(one.ns, 1);
    (void)snprintf(one.name, sizeof one.name, "%s", facts.name);
    if (attends) {
        (void)snprintf(one.shape, sizeof one.shape, "%ux%u, %u heads of %u",
                       kernel->attention.sequences, kernel->attention.length,
                       kernel->attention.heads, kernel->attention.head_width);
    } else if (one.multiplies) {
        (void)snprintf(one.shape, sizeof one.shape, "%s", timed->shape);
    }
    step_tally *step = context;
    step->rebuild_ns += timed->rebuilds ? one.ns : 0;
    add(step, &one, 1);
}

static takt_status time_rank(void *context, uint32_t rank, takt_error *error)
{
    bench *self = context;
    step_tally *own = &self->ranks[rank];
    run_plan plan = self->run.compiled;
    rank_loop loop = {.plan = &plan};
    takt_status status = placement_apply(&self->options, rank,
                                         (core_share){rank, self->run.compiled.rank_count}, error);
    if (status == TAKT_OK) {
        status = training_open(&loop, rank, self->options.device, false, error);
    }
    for (uint64_t step = 0; status == TAKT_OK && step < self->options.config.last_step; step++) {
        uint64_t start_ns = clock_ns();
        status = loop_run_task(&loop, takt_step_begin, error);
        /* The first step meets cold caches and untouched pages. */
        if (status == TAKT_OK && step > 0) {
            own->ns += (double)(clock_ns() - start_ns);
            takt_probe_step(loop.runtime, note_kernel, own);
        }
    }
    status = loop_close(&loop, status, error);
    (void)snprintf(own->isa, sizeof own->isa, "%s", loop.report.isa);
    return status;
}

static int longest_first(const void *a, const void *b)
{
    double difference = ((const kernel_tally *)b)->ns - ((const kernel_tally *)a)->ns;
    return (difference > 0) - (difference < 0);
}

static void take_mean(bench *self)
{
    step_tally *mean = &self->step;
    double weight =
        1 / ((double)(self->options.config.last_step - 1) * self->run.compiled.rank_count);
    for (const step_tally *rank = self->ranks; rank < self->ranks + self->run.compiled.rank_count;
         rank++) {
        mean->ns += weight * rank->ns;
        mean->rebuild_ns += weight * rank->rebuild_ns;
        for (uint32_t i = 0; i < rank->count; i++) {
            add(mean, &rank->kernels[i], weight);
        }
    }
    memcpy(mean->isa, self->ranks->isa, sizeof mean->isa);
    qsort(mean->kernels, mean->count, sizeof *mean->kernels, longest_first);
}

/* Linux would grant the mappings, and kill a rank once they are touched. */
static takt_status check_room(const bench *self, takt_error *error)
{
    double needed = 0;
    for (uint32_t rank = 0; rank < self->run.compiled.rank_count; rank++) {
        takt_usage usage;
        takt_measure(self->run.compiled.plan, rank, &usage);
        needed += (double)usage.arena_bytes;
    }
    if (needed > (double)machine_memory_bytes()) {
        return fail(error, TAKT_NO_SPACE,
                    "this shape needs %s and the machine has %s; give fewer --layers, which "
                    "leaves the kernels as they are",
                    as_bytes(needed).text, as_bytes((double)machine_memory_bytes()).text);
    }
    return TAKT_OK;
}

takt_status bench_steps(bench *self, takt_error *error)
{
    takt_config *config = &self->options.config;
    config->trace = true;
    config->data = made_up_data(&self->options.shape.vocab);
    void *tallies = NULL;
    takt_status status = training_compile(&self->run.compiled, config, error);
    if (status == TAKT_OK) {
        status = check_room(self, error);
    }
    if (status == TAKT_OK) {
        status = map_shared(&tallies, self->run.compiled.rank_count * sizeof(step_tally), error);
    }
    if (status == TAKT_OK) {
        self->ranks = tallies;
        supervise_probes(self->run.compiled.rank_count, time_rank, self);
        const takt_error *cause = children_cause(0, self->run.compiled.rank_count);
        *error = cause ? *cause : (takt_error){0};
        status = error->status;
    }
    if (status == TAKT_OK) {
        take_mean(self);
    }
    plan_release(&self->run.compiled);
    return status;
}
