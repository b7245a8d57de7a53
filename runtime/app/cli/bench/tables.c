/* The tables and the JSON of `takt bench`. A figure that is not known is NaN here. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/bench/results.h"
#include "runtime/app/cli/summary.h"
#include "runtime/app/run/words.h"

typedef struct part {
    const char *name;
    double ns;
} part;

typedef struct transfer {
    const char *key, *title, *ceiling_title;
    double rate, ceiling;
    const takt_error *absence;
} transfer;

typedef struct figures {
    part parts[MOST_KERNELS + 2];
    size_t part_count;
    transfer transfers[3];
    double tokens_per_s;
} figures;

static double known(double rate)
{
    return rate > 0 ? rate : NAN;
}

static void add_to_part(figures *all, const char *name, double ns)
{
    size_t i = 0;
    while (i < all->part_count && strcmp(all->parts[i].name, name) != 0) {
        i++;
    }
    all->part_count += i == all->part_count;
    all->parts[i] = (part){name, all->parts[i].ns + ns};
    for (; i > 0 && all->parts[i].ns > all->parts[i - 1].ns; i--) {
        part longer = all->parts[i];
        all->parts[i] = all->parts[i - 1];
        all->parts[i - 1] = longer;
    }
}

static figures derive(const bench *self)
{
    const takt_config *config = &self->options.config;
    const step_tally *step = &self->step;
    const drive_test *bare = &self->bare_drive;
    figures all = {
        .transfers = {{"link", "link", "one core's copy",
                       fmin(self->link_rates[0], self->link_rates[1]), known(self->link_ceiling),
                       &self->link_absence},
                      {"disk_write", "disk write", "bare O_DIRECT", self->drive.write_rate,
                       known(bare->write_rate), &self->drive_absence},
                      {"disk_read", "disk read", "bare O_DIRECT", self->drive.read_rate,
                       known(bare->read_rate), &self->drive_absence}},
        .tokens_per_s = 1e9 * config->sequence_length * config->microbatch_size *
                        config->microbatch_count / step->ns,
    };
    double idle_ns = step->ns;
    for (const kernel_tally *each = step->kernels; each < step->kernels + step->count; each++) {
        add_to_part(&all, each->updates ? "optimizer" : each->name, each->ns);
        idle_ns -= each->ns;
    }
    add_to_part(&all, "waiting", fmax(idle_ns, 0));
    return all;
}

static double rate_of(const kernel_tally *kernel)
{
    return (kernel->multiplies ? kernel->flops : kernel->bytes) * 1e9 / fmax(kernel->ns, 1);
}

/* One rank's. */
static double ceiling_of(const bench *self, const kernel_tally *kernel)
{
    return known(kernel->multiplies ? self->peak.flops_per_s : self->memory_rate) /
           self->run.compiled.rank_count;
}

static words as_share(double share)
{
    words text = {"-"};
    if (isfinite(share)) {
        (void)snprintf(text.text, sizeof text.text, "%.1f%%", 100 * share);
    }
    return text;
}

static void print_kernels(const bench *self, bool multiplying)
{
    if (multiplying) {
        printf("\n%-42s %7s %9s %9s %9s %8s\n", "bound by arithmetic", "runs", "us each", "GFLOP/s",
               "of peak", "at best");
    } else {
        printf("\n%-42s %7s %9s %9s %9s %8s\n", "bound by memory (over 100%: from a cache)", "runs",
               "us each", "GiB/s", "of memory", "at best");
    }
    const step_tally *step = &self->step;
    for (const kernel_tally *each = step->kernels; each < step->kernels + step->count; each++) {
        if (each->multiplies == multiplying) {
            char title[sizeof each->name + sizeof each->shape];
            (void)snprintf(title, sizeof title, "%.31s %.47s", each->name,
                           each->updates ? "(optimizer)" : each->shape);
            printf("  %-40s %7.4g %9.1f %9.1f %9s %8s\n", title, each->runs,
                   each->ns / each->runs / 1e3, rate_of(each) / (multiplying ? 1e9 : 0x1p30),
                   as_share(rate_of(each) / ceiling_of(self, each)).text,
                   as_share(each->best_rate / ceiling_of(self, each)).text);
        }
    }
}

static void print_transfers(const bench *self, const figures *all)
{
    printf("\n%-14s %13s %13s %7s\n", "transfer", "rate", "ceiling", "share");
    for (const transfer *each = all->transfers; each < all->transfers + 3; each++) {
        printf("  %-12s ", each->title);
        if (each->absence->status != TAKT_OK) {
            printf("not measured: ");
            print_plain(each->absence->message);
        } else if (isnan(each->ceiling)) {
            printf("%11s/s %13s", as_bytes(each->rate).text, "not known");
        } else {
            printf("%11s/s %11s/s %7s  of %s", as_bytes(each->rate).text,
                   as_bytes(each->ceiling).text, as_share(each->rate / each->ceiling).text,
                   each->ceiling_title);
        }
        printf("\n");
    }
    if (self->drive_absence.status == TAKT_OK) {
        printf("  the disk is ");
        print_plain(self->drive_name);
        printf(", through %s%s\n", self->drive.engine,
               self->drive.direct ? "" : " and the page cache");
    }
}

static void print_tables(const bench *self, const figures *all)
{
    const takt_config *config = &self->options.config;
    const step_tally *step = &self->step;
    printf("model     ");
    print_shape(&self->options.shape);
    printf("\nstep      %u x %u x %u tokens in %s with %s, on %u rank%s of %u thread%s\n",
           config->microbatch_count, config->microbatch_size, config->sequence_length,
           dtype_name(config->dtype), step->isa, self->run.compiled.rank_count,
           self->run.compiled.rank_count == 1 ? "" : "s", config->threads,
           config->threads == 1 ? "" : "s");
    printf("speed     %s a step, %s tokens/s\n", as_duration(step->ns / 1e9).text,
           as_count(all->tokens_per_s).text);
    peak_print_share(&self->options, &self->peak, all->tokens_per_s);
    if (self->memory_rate > 0) {
        printf("memory    %s/s at most, read and written\n", as_bytes(self->memory_rate).text);
    } else {
        printf("memory    its rate is not known\n");
    }
    print_kernels(self, true);
    print_kernels(self, false);
    printf("\n%-26s %9s %7s\n", "a step's time", "ms", "share");
    for (const part *each = all->parts; each < all->parts + all->part_count; each++) {
        printf("  %-24s %9.2f %7s\n", each->name, each->ns / 1e6,
               as_share(each->ns / step->ns).text);
    }
    if (step->rebuild_ns > 0) {
        printf("  %-24s %9.2f %7s\n", "of these, recomputing", step->rebuild_ns / 1e6,
               as_share(step->rebuild_ns / step->ns).text);
    }
    print_transfers(self, all);
}

static void print_number(const char *key, double value)
{
    printf(", \"%s\": %s", key, as_json_number(value).text);
}

static void print_json_kernel(const bench *self, const kernel_tally *kernel)
{
    printf("{\"name\": \"%s\", \"shape\": \"%s\", \"bound\": \"%s\", \"optimizer\": %s",
           kernel->name, kernel->shape, kernel->multiplies ? "arithmetic" : "memory",
           kernel->updates ? "true" : "false");
    print_number("runs", kernel->runs);
    print_number("seconds", kernel->ns / 1e9);
    print_number("flops_per_s", kernel->flops * 1e9 / fmax(kernel->ns, 1));
    print_number("bytes_per_s", kernel->bytes * 1e9 / fmax(kernel->ns, 1));
    print_number("share", rate_of(kernel) / ceiling_of(self, kernel));
    print_number("best_share", kernel->best_rate / ceiling_of(self, kernel));
    printf("}");
}

static void print_json(const bench *self, const figures *all)
{
    const step_tally *step = &self->step;
    printf("{\"isa\": \"%s\", \"dtype\": \"%s\", \"ranks\": %u, \"threads\": %u", step->isa,
           dtype_name(self->options.config.dtype), self->run.compiled.rank_count,
           self->options.config.threads);
    print_number("step_s", step->ns / 1e9);
    print_number("recompute_s", step->rebuild_ns / 1e9);
    print_number("tokens_per_s", all->tokens_per_s);
    peak_print_share(&self->options, &self->peak, all->tokens_per_s);
    printf(self->peak.instruction ? ", \"peak_instruction\": \"%s\"" : ", \"peak_instruction\": %s",
           self->peak.instruction ? self->peak.instruction : "null");
    print_number("memory_bytes_per_s", known(self->memory_rate));
    printf(", \"kernels\": [");
    for (uint32_t i = 0; i < step->count; i++) {
        printf("%s", i ? ", " : "");
        print_json_kernel(self, &step->kernels[i]);
    }
    printf("], \"time\": {");
    for (size_t i = 0; i < all->part_count; i++) {
        printf("%s\"%s\": %s", i ? ", " : "", all->parts[i].name,
               as_json_number(all->parts[i].ns / 1e9).text);
    }
    printf("}, \"drive\": ");
    print_json_string(self->drive_name);
    for (const transfer *each = all->transfers; each < all->transfers + 3; each++) {
        printf(", \"%s\": {", each->key);
        if (each->absence->status != TAKT_OK) {
            printf("\"skipped\": ");
            print_json_string(each->absence->message);
        } else {
            printf("\"bytes_per_s\": %.0f", each->rate);
            print_number("ceiling_bytes_per_s", each->ceiling);
        }
        printf("}");
    }
    printf("}\n");
}

void bench_print(const bench *self)
{
    figures all = derive(self);
    if (self->options.json) {
        print_json(self, &all);
    } else {
        print_tables(self, &all);
    }
}
