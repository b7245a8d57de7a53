#include "runtime/app/cli/bench/peak.h"

#include <math.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "runtime/app/cli/bench/peak_loops.h"
#include "runtime/app/cli/probe/training.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_probe.h"

enum {
    MOST_THREADS = 1024,
    GATHERING_NS = 1000000,
    MEASURING_NS = 2000000,
    LEAST_BURSTS = 8,
    MOST_BURSTS = 128,
    MEMORY_PASSES = 4
};

typedef struct team {
    void (*work)(const struct team *all, uint32_t place, double *result);
    uint32_t count;
    _Atomic uint32_t arrived;
    const peak_loop *loop;
    unsigned char *memory;
    size_t share_bytes;
    double results[MOST_THREADS];
} team;

/* Threads start together if they can, so that two on one core's units show as such. */
static void *take_part(void *context)
{
    team *all = context;
    uint32_t place = all->arrived++;
    for (uint64_t end_ns = clock_ns() + GATHERING_NS;
         all->arrived < all->count && clock_ns() < end_ns;) {
    }
    all->work(all, place, &all->results[place]);
    return NULL;
}

/* Returns the sum of the results, in which a thread that could not start counts as the others. */
static double work_together(team *all)
{
    pthread_t threads[MOST_THREADS];
    pthread_attr_t small;
    uint32_t started = 1;
    all->arrived = 0;
    (void)pthread_attr_init(&small);
    (void)pthread_attr_setstacksize(&small, TAKT_STACK_BYTES);
    while (started < all->count && pthread_create(&threads[started], &small, take_part, all) == 0) {
        started++;
    }
    (void)pthread_attr_destroy(&small);
    (void)take_part(all);
    for (uint32_t i = 1; i < started; i++) {
        (void)pthread_join(threads[i], NULL);
    }
    double sum = 0;
    for (uint32_t i = 0; i < started; i++) {
        sum += all->results[i];
    }
    return sum * all->count / started;
}

static int compare_rates(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

/* Bursts are far shorter than a time slice, so most are never interrupted, however busy the machine
 * is. The upper quartile also passes over those in which the vector units wake up. */
static void multiply(const team *all, uint32_t place, double *rate)
{
    (void)place;
    double rates[MOST_BURSTS];
    size_t count = 0;
    uint64_t now_ns = clock_ns();
    for (uint64_t end_ns = now_ns + MEASURING_NS;
         count < LEAST_BURSTS || (count < MOST_BURSTS && now_ns < end_ns);) {
        uint64_t start_ns = now_ns;
        double operations = all->loop->burst();
        now_ns = clock_ns();
        rates[count++] = operations * 1e9 / (double)(now_ns - start_ns + 1);
    }
    qsort(rates, count, sizeof *rates, compare_rates);
    *rate = rates[count * 3 / 4];
}

/* Asks the board, which alone knows what it would choose. */
static takt_status find_loop(const char *isa, takt_dtype dtype, const peak_loop **loop)
{
    takt_probe_settings settings = {.threads = 1, .timeout_ms = 1000, .isa = isa, .dtype = dtype};
    size_t bytes = takt_probe_bytes(&settings);
    void *memory = NULL;
    takt_error error;
    takt_status status = map_scratch(&memory, bytes, "a probe", &error);
    if (status == TAKT_OK) {
        takt_probe *probe = NULL;
        status = takt_probe_open(&probe, &settings, memory, &error);
        *loop = probe ? peak_loop_for(takt_probe_isa(probe), dtype) : NULL;
        (void)takt_probe_close(probe);
        (void)munmap(memory, bytes);
    }
    return status;
}

static uint32_t least(uint32_t a, uint32_t b)
{
    return a < b ? a : b;
}

cpu_peak peak_measure(const cli_options *options, uint32_t rank_count)
{
    const takt_config *config = &options->config;
    team all = {.work = multiply};
    if (HAS_GPUS || find_loop(config->isa, config->dtype, &all.loop) != TAKT_OK) {
        return (cpu_peak){0};
    }
    /* The portable kernels are measured against the best that the CPU has. */
    if (!all.loop && (find_loop(NULL, TAKT_DTYPE_FP32, &all.loop) != TAKT_OK || !all.loop)) {
        return (cpu_peak){0};
    }
    uint32_t cores = options->cores_each ? least(config->threads, options->cores_each) * rank_count
                                         : least(config->threads * rank_count, usable_cores());
    all.count = least(options->cores_each ? cores / rank_count : cores, MOST_THREADS);
    return (cpu_peak){work_together(&all) * cores / all.count, cores, all.loop->instruction};
}

static void copy_half(const team *all, uint32_t place, double *best)
{
    unsigned char *own = memset(all->memory + place * all->share_bytes, 1, all->share_bytes);
    size_t half = all->share_bytes / 2;
    *best = 0;
    for (unsigned pass = 0; pass < MEMORY_PASSES; pass++) {
        uint64_t start_ns = clock_ns();
        memcpy(own + pass % 2 * half, own + (1 - pass % 2) * half, half);
        *best = fmax(*best, (double)half * 1e9 / (double)(clock_ns() - start_ns + 1));
    }
}

/* As the optimizer does: several streams at once, each read and written back. */
static void update_in_place(const team *all, uint32_t place, double *best)
{
    typedef uint64_t pair __attribute__((vector_size(16)));
    pair *own = (pair *)(all->memory + place * all->share_bytes);
    size_t quarter = all->share_bytes / sizeof(pair) / 4;
    *best = 0;
    for (unsigned pass = 0; pass < MEMORY_PASSES; pass++) {
        uint64_t start_ns = clock_ns();
        for (size_t i = 0; i < quarter; i++) {
            own[i] += 1;
            own[i + quarter] += 1;
            own[i + 2 * quarter] += 1;
            own[i + 3 * quarter] += 1;
        }
        *best = fmax(*best, 2e9 * (double)all->share_bytes / (double)(clock_ns() - start_ns + 1));
    }
}

double peak_measure_memory(uint32_t threads, size_t bytes, double *copy_rate)
{
    team all = {.work = copy_half, .count = least(threads, MOST_THREADS)};
    /* Odd lines keep the streams out of each other's sets in the caches. */
    all.share_bytes = (bytes / all.count / 256 - 65) * 256;
    void *memory = NULL;
    takt_error error;
    *copy_rate = 0;
    if (map_arena(&memory, bytes, &error) != TAKT_OK) {
        return 0;
    }
    all.memory = memory;
    *copy_rate = work_together(&all);
    all.work = update_in_place;
    double rate = fmax(2 * *copy_rate, work_together(&all));
    (void)munmap(memory, bytes);
    return rate;
}

double flops_per_token(const cli_options *options)
{
    const takt_llama_shape *shape = &options->shape;
    double queries = (double)shape->heads * shape->head_width;
    double keys = (double)shape->kv_heads * shape->head_width;
    double layer_weights = shape->hidden * (2 * queries + 2 * keys + 3.0 * shape->ffn);
    /* A position attends to half the sequence on average, in two products. */
    double attention = queries * (options->config.sequence_length + 1.0);
    /* Fixed blocks only go forward. They follow the embedding, whose weights a tied head has. */
    uint32_t fixed = options->config.fixed_layers;
    double trained = shape->layers - (fixed > 0 ? fixed - 1.0 : 0);
    /* Frozen weights have no pass of their own, and the adapters' share is left out. */
    double learns = options->config.lora.rank == 0;
    double head_passes = fixed > 0 && shape->tied ? 2 : 2 + learns;
    return 2 *
           ((shape->layers + (1 + learns) * trained) * layer_weights +
            (shape->layers + 2 * trained) * attention + head_passes * shape->hidden * shape->vocab);
}

void peak_print_share(const cli_options *options, const cpu_peak *peak, double tokens_per_s)
{
    double rate = flops_per_token(options) * tokens_per_s;
    double ceiling = peak->instruction ? peak->flops_per_s : NAN;
    if (options->json) {
        printf(", \"flops_per_s\": %s, \"peak_flops_per_s\": %s, \"peak_share\": %s",
               as_json_number(rate).text, as_json_number(ceiling).text,
               as_json_number(rate / ceiling).text);
    } else if (peak->instruction) {
        printf("compute   %.1f GFLOP/s, %.1f%% of the peak of %.0f measured for %s on %u core%s\n",
               rate / 1e9, 100 * rate / ceiling, ceiling / 1e9, peak->instruction, peak->cores,
               peak->cores == 1 ? "" : "s");
    } else {
        printf("compute   %.1f GFLOP/s; the peak of this %s is not known\n", rate / 1e9,
               HAS_GPUS ? "GPU" : "CPU");
    }
}
