/* Every kernel against its reference: on each instruction set, or on each GPU. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/validate/kernel_cases.h"
#include "runtime/app/cli/validate/validation.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

/* Relative to a result plus the size of its terms. A product's factors are made exact in bf16,
 * which leaves the hardware's truncated sums; attention also rounds its weights. */
#define FP32_TOLERANCE 4e-6
#define BF16_PRODUCT_TOLERANCE 1e-4
#define BF16_ATTENTION_TOLERANCE 0x1p-6
#define INT16_TOLERANCE 5e-4

enum {
    MOST_THREADS = 3,
    MOST_TARGETS = 2 * MOST_UNITS
};

/* The fastest first, with the dtypes that are worth trying. */
static const struct {
    const char *name;
    takt_dtype first, last;
} instruction_sets[] = {
#if defined(__x86_64__)
    {"amx", TAKT_DTYPE_BF16, TAKT_DTYPE_BF16},
    {"avx512bf16", TAKT_DTYPE_BF16, TAKT_DTYPE_BF16},
    {"avx512vnni", TAKT_DTYPE_INT16, TAKT_DTYPE_INT16},
    {"avx512", TAKT_DTYPE_FP32, TAKT_DTYPE_INT16},
    {"avxvnni", TAKT_DTYPE_INT16, TAKT_DTYPE_INT16},
    {"avx2", TAKT_DTYPE_FP32, TAKT_DTYPE_INT16},
#elif defined(__aarch64__)
    {"neon", TAKT_DTYPE_FP32, TAKT_DTYPE_INT16},
#endif
    {"portable", TAKT_DTYPE_FP32, TAKT_DTYPE_INT16},
};

typedef struct target {
    const char *isa; /* null for a GPU */
    uint32_t unit;
    takt_dtype dtype;

    bool opened;
    uint32_t cases;
    uint64_t hash; /* of all results */
} target;

typedef struct kernel_check {
    const validation *all;
    uint32_t count;
    target targets[MOST_TARGETS];
} kernel_check;

static void cut_to_bf16(const kernel_case *test, unsigned operand)
{
    unsigned char *values = test->call.operands[operand];
    for (size_t at = 0; at < test->uses[operand].bytes; at += sizeof(float)) {
        uint32_t bits = 0;
        memcpy(&bits, values + at, sizeof bits);
        bits &= 0xffff0000U;
        memcpy(values + at, &bits, sizeof bits);
    }
}

/* Null for a kernel that cannot be counted. */
static uint32_t *rows_of(takt_kernel *kernel)
{
    takt_kernel_facts facts;
    takt_kernel counted = *kernel;
    counted.counted = true;
    return !takt_probe_describe(&counted, &facts) ? NULL
           : kernel->kind != TAKT_KERNEL_MATMUL   ? &kernel->loss.rows
           : kernel->matmul.transpose_a           ? &kernel->matmul.k
                                                  : &kernel->matmul.m;
}

/* Runs the case with a count that leaves none, some or all of its rows. *test becomes the plain
 * case that must give the same, and *defined how many of its results that is. */
static kernel_case run_counted(kernel_case *test, uint64_t *state, size_t *defined)
{
    kernel_case counted = *test;
    unsigned last = 0;
    while (counted.uses[last].access) {
        last++;
    }
    uint32_t *rows = rows_of(&test->kernel);
    uint32_t *count = counted.call.operands[last] = kernel_case_memory(sizeof *count);
    counted.uses[last] = (takt_operand_use){TAKT_ACCESS_READ, sizeof *count};
    counted.kernel.counted = true;
    uint32_t first = counted.kernel.first_row = *rows / 4 + 1;
    *count = (uint32_t)(kernel_case_random(state) % (*rows + 2 * first));
    uint32_t left = *count <= first ? 0 : *count - first < *rows ? *count - first : *rows;
    if (test->kernel.kind != TAKT_KERNEL_LOSS_SUM && rows != &test->kernel.matmul.k) {
        *defined = kernel_case_result_count(test, 0) / *rows * left;
    }
    *rows = left;
    return kernel_case_run(&counted);
}

/* Cases are packed, counted too, and plain by turns, as far as their kind allows. */
static takt_status try_case(target *own, takt_kernel_kind kind, unsigned number, uint64_t *state,
                            takt_error *error)
{
    kernel_case_forget();
    kernel_case test = (number % 3 == 2 ? kernel_case_draw
                                        : kernel_case_draw_packed)(kind, number % 4 == 3, state);
    double tolerance = own->dtype == TAKT_DTYPE_INT16 ? INT16_TOLERANCE : FP32_TOLERANCE;
    test.kernel.dtype = own->dtype;
    if (own->dtype == TAKT_DTYPE_BF16) {
        tolerance =
            kernel_case_is_product(kind) ? BF16_PRODUCT_TOLERANCE : BF16_ATTENTION_TOLERANCE;
    }
    for (unsigned i = 1; own->dtype == TAKT_DTYPE_BF16 && kernel_case_is_product(kind) && i < 3;
         i++) {
        cut_to_bf16(&test, i);
    }
    size_t defined = SIZE_MAX;
    kernel_case after = number % 3 == 1 && rows_of(&test.kernel)
                            ? run_counted(&test, state, &defined)
                            : kernel_case_run(&test);
    double *exact[TAKT_KERNEL_OPERANDS];
    double size = kernel_reference(&test, exact);
    for (unsigned i = 0; kernel_case_status() == TAKT_OK && i < TAKT_KERNEL_OPERANDS; i++) {
        for (size_t at = 0; at < kernel_case_result_count(&after, i) && at < defined; at++) {
            double value = kernel_case_result(&after, i, at);
            if (!(fabs(value - exact[i][at]) <= tolerance * (fabs(exact[i][at]) + size))) {
                takt_kernel_facts facts;
                (void)takt_probe_describe(&test.kernel, &facts);
                return fail(error, TAKT_DAMAGED,
                            "%s gave %.9g for %.9g, in element %zu of operand %u", facts.name,
                            value, exact[i][at], at, i);
            }
            uint64_t bits = 0;
            memcpy(&bits, &value, sizeof bits);
            own->hash = kernel_case_fold(own->hash, bits);
        }
    }
    own->cases++;
    child_note_progress();
    return kernel_case_status();
}

static takt_status try_stored(target *own, takt_kernel_kind kind, takt_weight_type type, bool large,
                              uint64_t *state, takt_error *error)
{
    kernel_case_forget();
    kernel_case stored = kernel_case_store(kernel_case_draw(kind, large, state), type, state);
    stored.kernel.dtype = own->dtype;
    kernel_case widened = kernel_case_widened(stored);
    stored = kernel_case_run(&stored);
    widened = kernel_case_run(&widened);
    if (kernel_case_status() == TAKT_OK &&
        memcmp(stored.call.operands[0], widened.call.operands[0], stored.uses[0].bytes) != 0) {
        takt_kernel_facts facts;
        (void)takt_probe_describe(&stored.kernel, &facts);
        return fail(error, TAKT_DAMAGED,
                    "%s gave other bits over %s than over the same values in fp32", facts.name,
                    takt_weight_block_of(type)->name);
    }
    own->cases++;
    child_note_progress();
    return kernel_case_status();
}

static takt_status try_target(void *context, uint32_t member, takt_error *error)
{
    kernel_check *check = context;
    target *own = &check->targets[member];
    bool quick = check->all->options.quick;
    uint32_t threads = usable_cores() < MOST_THREADS ? usable_cores() : MOST_THREADS;
    takt_probe_settings settings = {.threads = threads < TAKT_MAX_THREADS ? threads : 1,
                                    .timeout_ms = check->all->options.timeout_ms,
                                    .isa = own->isa,
                                    .dtype = own->dtype,
                                    .device = own->unit};
    takt_status status = kernel_case_open(settings, error);
    own->opened = status == TAKT_OK;
    for (takt_kernel_kind kind = TAKT_KERNEL_ZERO; kind <= TAKT_KERNEL_KINDS; kind++) {
        bool multiplies = kernel_case_exists(kind) && kernel_case_follows_dtype(kind);
        bool applies = own->dtype == TAKT_DTYPE_FP32 ? kernel_case_exists(kind) : multiplies;
        unsigned cases = (quick ? 1U : 12U) * (multiplies ? 2 : 1);
        uint64_t state = kind;
        for (unsigned i = 0; status == TAKT_OK && applies && i < cases; i++) {
            status = try_case(own, kind, i, &state, error);
        }
        applies = applies && kernel_case_may_be_stored(kind);
        for (takt_weight_type type = 0;
             status == TAKT_OK && applies && type < TAKT_WEIGHT_TYPE_COUNT; type++) {
            if (takt_stored_bytes((takt_stored){.type = type}, 1, 1) > 0) {
                status = try_stored(own, kind, type, !quick, &state, error);
            }
        }
    }
    kernel_case_close();
    return status;
}

static void list_targets(kernel_check *check)
{
    uint32_t count = HAS_GPUS ? check->all->unit_count : COUNT_OF(instruction_sets);
    for (uint32_t i = 0; i < count; i++) {
        takt_dtype first = HAS_GPUS ? TAKT_DTYPE_FP32 : instruction_sets[i].first;
        takt_dtype last = HAS_GPUS ? TAKT_DTYPE_BF16 : instruction_sets[i].last;
        for (takt_dtype dtype = first; dtype <= last; dtype++) {
            check->targets[check->count++] =
                HAS_GPUS ? (target){.unit = i, .dtype = dtype}
                         : (target){instruction_sets[i].name, .dtype = dtype};
        }
    }
}

/* The portable kernels of a dtype, if every instruction set must have their bits; or null. */
static const target *yardstick(const kernel_check *check, takt_dtype dtype)
{
    for (uint32_t i = 0; !HAS_GPUS && dtype != TAKT_DTYPE_BF16 && i < check->count; i++) {
        const target *each = &check->targets[i];
        if (each->isa && strcmp(each->isa, "portable") == 0 && each->dtype == dtype) {
            return children_cause(i, 1) ? NULL : each;
        }
    }
    return NULL;
}

void check_kernels(validation *all)
{
    kernel_check *check = results_new(all, "kernels", sizeof *check);
    if (!check) {
        return;
    }
    check->all = all;
    list_targets(check);
    supervise_probes(check->count, try_target, check);
    for (uint32_t i = 0; i < check->count; i++) {
        const target *own = &check->targets[i];
        const target *portable = yardstick(check, own->dtype);
        const takt_error *outcome = child_outcome(i);
        char subject[NAME_BYTES];
        (void)snprintf(subject, sizeof subject, "%s %s",
                       own->isa ? own->isa : all->units[own->unit], dtype_name(own->dtype));
        finding row = {"kernels", subject, FAILED, .remedy = unit_remedy()};
        if (own->isa && !own->opened && outcome->status == TAKT_INVALID) {
            row.verdict = SKIPPED;
            report(all, row, "this CPU or this build lacks it");
        } else if (outcome->status != TAKT_OK) {
            report(all, row, "%s", outcome->message);
        } else if (portable && own->hash != portable->hash) {
            report(all, row, "its results are close, and differ in their bits from portable's");
        } else {
            row.verdict = PASSED;
            report(all, row, "%u cases match the reference", own->cases);
        }
    }
    results_free(check, sizeof *check);
}
