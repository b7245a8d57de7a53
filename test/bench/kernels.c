/* Times the kernels of one Llama layer, forward and backward, beside the core's peak.
 *
 * Each round runs them all in order and measures the peak again; the medians are shown. Weights,
 * gradients and saved activations come from a pool larger than the caches, as in a real step. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

#include "arena/mix.h"
#include "board/host/kernels/kernels.h"
#include "board/kernel.h"

enum {
    MAX_ENTRIES = 40,
    MAX_ROUNDS = 200,
    PEAK_SUMS = 12,
    PEAK_LOOPS = 100000
};
#define COLD_BYTES ((size_t)512 << 20)
#define WARM_BYTES ((size_t)16 << 20) /* for each operand */

typedef struct model {
    char name[12];
    uint32_t sequences, length, hidden, heads, kv_heads, ffn, vocabulary_slice;
} model;

typedef struct entry {
    char name[56];
    takt_kernel kernel;
    unsigned cold; /* a bit for each operand */
    unsigned runs; /* in a layer */
    double ns[MAX_ROUNDS];
} entry;

typedef struct bench {
    takt_host_kernels kernels;
    entry entries[MAX_ENTRIES];
    size_t count, rounds, cold_used;
    unsigned char *cold, *warm;
    double peaks[MAX_ROUNDS];
} bench;

static entry *add(bench *all, takt_kernel kernel, unsigned cold, unsigned runs)
{
    entry *added = &all->entries[all->count++];
    *added = (entry){.kernel = kernel, .cold = cold, .runs = runs};
    (void)snprintf(added->name, sizeof added->name, "%s", takt_kernel_name(&kernel));
    return added;
}

static void add_linear(bench *all, uint32_t rows, uint32_t in, uint32_t out, unsigned runs)
{
    const takt_kernel passes[] = {
        {TAKT_KERNEL_MATMUL, .matmul = {rows, out, in, false, true, false}},
        {TAKT_KERNEL_MATMUL, .matmul = {rows, in, out, false, false, false}},
        {TAKT_KERNEL_MATMUL, .matmul = {out, in, rows, true, false, true}},
    };
    for (size_t i = 0; i < TAKT_COUNT_OF(passes); i++) {
        entry *added = add(all, passes[i], i == 1 ? 4 : 5, runs);
        (void)snprintf(added->name, sizeof added->name, "matmul %.2s %ux%ux%u", &"NTNNTN"[2 * i],
                       passes[i].matmul.m, passes[i].matmul.n, passes[i].matmul.k);
    }
}

static void add_layer(bench *all, const model *shape)
{
    uint32_t rows = shape->sequences * shape->length;
    uint32_t width = shape->hidden / shape->heads;
    add_linear(all, rows, shape->hidden, shape->hidden, 2);
    add_linear(all, rows, shape->hidden, shape->kv_heads * width, 2);
    add_linear(all, rows, shape->hidden, shape->ffn, 2);
    add_linear(all, rows, shape->ffn, shape->hidden, 1);
    add_linear(all, rows, shape->hidden, shape->vocabulary_slice, 0);
    takt_kernel kernel = {
        TAKT_KERNEL_ATTENTION,
        .attention = {shape->sequences, shape->length, shape->heads, shape->kv_heads, width}};
    add(all, kernel, 0x3, 1);
    kernel.kind = TAKT_KERNEL_ATTENTION_BACKWARD;
    add(all, kernel, 0x1f0, 1);
    kernel = (takt_kernel){TAKT_KERNEL_NORM, .norm = {rows, shape->hidden, 1e-5F, true}};
    add(all, kernel, 0x1, 2);
    kernel.kind = TAKT_KERNEL_NORM_BACKWARD;
    add(all, kernel, 0x4, 2);
    kernel.kind = TAKT_KERNEL_NORM_BACKWARD_WEIGHT;
    add(all, kernel, 0, 2);
    kernel = (takt_kernel){TAKT_KERNEL_ROTARY,
                           .rotary = {shape->sequences, shape->length, shape->heads, width}};
    add(all, kernel, 0, 3);
    kernel = (takt_kernel){TAKT_KERNEL_SWIGLU, .vector = {(uint64_t)rows * shape->ffn}};
    add(all, kernel, 0x1, 1);
    kernel.kind = TAKT_KERNEL_SWIGLU_BACKWARD;
    add(all, kernel, 0x18, 1);
    kernel.kind = TAKT_KERNEL_SUM_SQUARES;
    add(all, kernel, 0x2, 0);
    kernel = (takt_kernel){TAKT_KERNEL_DROPOUT, .dropout = {shape->sequences, shape->length,
                                                            shape->hidden, .probability = 0.1F}};
    add(all, kernel, 0, 0);
    kernel = (takt_kernel){TAKT_KERNEL_LOSS_FOLD, .loss = {rows, 0, shape->vocabulary_slice, 1}};
    add(all, kernel, 0, 0);
    kernel.kind = TAKT_KERNEL_LOSS_BACKWARD;
    add(all, kernel, 0, 0);
    kernel =
        (takt_kernel){TAKT_KERNEL_ADAMW, .adamw = {1 << 20, 0.9F, 0.1F, 0.9F, 0.1F, 1, 0, 1, 1}};
    add(all, kernel, 0xf, 0);
}

#ifdef __x86_64__
/* The sums use registers 0 to 11, and none waits for another. */
#define PEAK_LOOP(kind)                                                                            \
    __asm__ volatile("vzeroall\n"                                                                  \
                     "1:\n"                                                                        \
                     ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11\n"                                        \
                     "vfmadd231ps %%" kind "14, %%" kind "15, %%" kind "\\sum\n"                   \
                     ".endr\n"                                                                     \
                     "dec %0\n"                                                                    \
                     "jnz 1b\n"                                                                    \
                     "vzeroupper"                                                                  \
                     : "+r"(loops)                                                                 \
                     :                                                                             \
                     : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",       \
                       "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15")
#endif

/* One core's GFLOP/s in nothing but fused multiply-adds; 0 where there is no such loop. */
static double measure_peak(const char *isa)
{
    double lanes = 0;
    uint64_t start = takt_clock_ns();
#ifdef __x86_64__
    uint64_t loops = PEAK_LOOPS;
    if (strcmp(isa, "avx512") == 0) {
        lanes = 16;
        PEAK_LOOP("zmm");
    } else if (strcmp(isa, "avx2") == 0) {
        lanes = 8;
        PEAK_LOOP("ymm");
    }
#else
    (void)isa;
#endif
    return 2 * lanes * PEAK_SUMS * PEAK_LOOPS / (double)(takt_clock_ns() - start + 1);
}

static takt_kernel_call place_operands(bench *all, const entry *item)
{
    static takt_clip_result clip = {.factor = 1, .finite = 1};
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    (void)takt_kernel_uses(&item->kernel, uses);
    takt_kernel_call call = {0};
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && uses[i].access; i++) {
        call.operands[i] = all->warm + i * WARM_BYTES;
        if (item->cold >> i & 1) {
            size_t bytes = takt_round_up(uses[i].bytes, TAKT_CACHE_LINE);
            all->cold_used = all->cold_used + bytes > COLD_BYTES ? 0 : all->cold_used;
            call.operands[i] = all->cold + all->cold_used;
            all->cold_used += bytes;
        }
    }
    if (item->kernel.kind == TAKT_KERNEL_MATMUL) {
        call.operands[3] = call.operands[0];
    } else if (item->kernel.kind == TAKT_KERNEL_ADAMW) {
        call.operands[4] = &clip;
    }
    return call;
}

static void run_rounds(void *context)
{
    bench *all = context;
    for (size_t round = 0; round < all->rounds; round++) {
        all->peaks[round] = measure_peak(takt_host_kernels_isa(&all->kernels));
        for (entry *item = all->entries; item < all->entries + all->count; item++) {
            takt_kernel_call call = place_operands(all, item);
            uint64_t start = takt_clock_ns();
            takt_host_kernels_run(&all->kernels, &item->kernel, &call);
            item->ns[round] = (double)(takt_clock_ns() - start);
        }
    }
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double median(double *values, size_t count)
{
    qsort(values, count, sizeof *values, compare);
    return values[count / 2];
}

static void print_row(const char *name, unsigned runs, double ns, double least_ns, double flops,
                      double peak)
{
    printf("%-26s %4u %9.1f %8.1f", name, runs, ns / 1e3, flops / ns);
    printf(peak > 0 ? " %6.1f%% %6.1f%%\n" : "\n", 100 * flops / ns / peak,
           100 * flops / least_ns / peak);
}

static void report(bench *all, const model *shape, uint32_t threads)
{
    double peak = median(all->peaks, all->rounds) * threads;
    printf("%s, %s, %u threads, peak %.1f GFLOP/s\n", shape->name,
           takt_host_kernels_isa(&all->kernels), threads, peak);
    printf("%-26s %4s %9s %8s %7s %7s\n", "kernel", "runs", "us", "GFLOP/s", "of peak", "at best");
    double layer_ns = 0;
    double layer_least_ns = 0;
    double layer_flops = 0;
    for (entry *item = all->entries; item < all->entries + all->count; item++) {
        double ns = median(item->ns, all->rounds);
        double flops = (double)takt_kernel_flops(&item->kernel);
        print_row(item->name, item->runs, ns, item->ns[0], flops, peak);
        layer_ns += item->runs * ns;
        layer_least_ns += item->runs * item->ns[0];
        layer_flops += item->runs * flops;
    }
    print_row("a layer", 1, layer_ns, layer_least_ns, layer_flops, peak);
}

static unsigned char *map_floats(size_t bytes)
{
    float *floats = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (floats == MAP_FAILED) {
        perror("kernels: mmap");
        exit(1);
    }
    (void)madvise(floats, bytes, MADV_HUGEPAGE);
    for (size_t i = 0; i < bytes / sizeof *floats; i++) {
        floats[i] = (float)(takt_mix(i) >> 40) * 0x1p-28F;
    }
    return (unsigned char *)floats;
}

static takt_status run(bench *all, const char *isa, uint32_t threads, takt_error *error)
{
    uint64_t workspace = 0;
    for (size_t i = 0; i < all->count; i++) {
        workspace =
            takt_max(workspace, takt_host_workspace_bytes(&all->entries[i].kernel, threads));
    }
    size_t bytes = workspace + ((size_t)threads << 22);
    takt_arena arena = takt_arena_over(map_floats(bytes), bytes);
    takt_thread lane;
    takt_thread_reserve(&lane, &arena);
    takt_host_kernels_reserve(&all->kernels, &arena, threads, workspace);
    all->cold = map_floats(COLD_BYTES);
    all->warm = map_floats(TAKT_KERNEL_OPERANDS * WARM_BYTES);
    takt_status status = takt_host_kernels_open(&all->kernels, isa, error);
    if (status == TAKT_OK) {
        status = takt_thread_start(&lane, run_rounds, all, true, error);
    }
    takt_thread_join(&lane);
    takt_host_kernels_close(&all->kernels);
    return status;
}

int main(int argc, char **argv)
{
    static const model models[] = {
        {"benchmark", 2, 256, 512, 8, 4, 1408, 256},
        {"smollm2", 1, 512, 576, 9, 3, 1536, 4096},
        {"long", 1, 2048, 576, 9, 3, 1536, 2048},
    };
    static bench all;
    const model *shape = NULL;
    for (size_t i = 0; i < TAKT_COUNT_OF(models); i++) {
        shape = strcmp(argc > 1 ? argv[1] : "benchmark", models[i].name) == 0 ? &models[i] : shape;
    }
    unsigned long threads = argc > 2 ? strtoul(argv[2], NULL, 10) : 1;
    all.rounds = argc > 4 ? strtoul(argv[4], NULL, 10) : 21;
    if (!shape || threads < 1 || threads > 256 || all.rounds < 1 || all.rounds > MAX_ROUNDS) {
        (void)fprintf(stderr, "usage: kernels [benchmark|smollm2|long [THREADS [ISA [ROUNDS]]]]\n");
        return 2;
    }
    add_layer(&all, shape);
    takt_error error = {0};
    if (run(&all, argc > 3 ? argv[3] : NULL, (uint32_t)threads, &error) != TAKT_OK) {
        (void)fprintf(stderr, "kernels: %s\n", error.message);
        return 1;
    }
    report(&all, shape, (uint32_t)threads);
    return 0;
}
