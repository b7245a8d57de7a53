#include "board/host/kernels/kernels.h"

#include "board/host/bf16/bf16.h"
#include "board/host/kernels/grouped.h"
#include "takt_features.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

typedef struct instruction_set {
    const char *name;
    void (*run)(const takt_work *work); /* null if this CPU lacks it */
} instruction_set;

#ifdef __x86_64__
/* Whether the CPU has FMA and these features of leaf 7, and the system saves these registers. */
static bool cpu_has(unsigned features, unsigned registers)
{
    unsigned a = 0;
    unsigned b = 0;
    unsigned c = 0;
    unsigned d = 0;
    unsigned basics = bit_OSXSAVE | bit_AVX | bit_FMA;
    if (!__get_cpuid(1, &a, &b, &c, &d) || (c & basics) != basics) {
        return false;
    }
    __asm__ volatile("xgetbv" : "=a"(a), "=d"(d) : "c"(0));
    unsigned saved = a;
    b = 0; /* for CPUs that have no leaf 7 */
    (void)__get_cpuid_count(7, 0, &a, &b, &c, &d);
    return (saved & registers) == registers && (b & features) == features;
}

enum {
    YMM_REGISTERS = 0x06,
    ZMM_REGISTERS = 0xe6
};
#define ON_X86(built, run, features, registers)                                                    \
    ((built) && cpu_has((features), (registers)) ? (run) : NULL)
#else
#define ON_X86(built, run, features, registers) NULL
#endif

#ifdef __aarch64__
#define ON_AARCH64(run) (run) /* Linux needs NEON there */
#else
#define ON_AARCH64(run) NULL
#endif

#define HAS_NATIVE_BF16 (TAKT_WITH_BF16 && TAKT_WITH_AVX512)

static takt_status refuse(const char *isa, const char *fault, const instruction_set *sets,
                          takt_error *error)
{
    takt_error_set(error, TAKT_INVALID, "--isa %.64s %s; use auto", isa, fault);
    for (; strcmp(sets->name, "portable") != 0; sets++) {
        if (sets->run && strcmp(sets->name, isa) != 0) {
            takt_error_append(error, ", %s", sets->name);
        }
    }
    takt_error_append(error, " or portable");
    return TAKT_INVALID;
}

static takt_status choose(takt_host_kernels *kernels, const char *isa, bool bf16, takt_error *error)
{
    takt_bf16_offer offer = HAS_NATIVE_BF16 ? takt_bf16_offer_here() : (takt_bf16_offer){0};
    /* The fastest first. Those for bf16 leave the other kernels to the best that follows them. */
    enum {
        AMX,
        AVX512_BF16,
        FIRST_FOR_FP32
    };
    const instruction_set sets[] = {
        {"amx", offer.amx},
        {"avx512bf16", offer.avx512bf16},
        {"avx512",
         ON_X86(TAKT_WITH_AVX512, takt_work_run_avx512, bit_AVX2 | bit_AVX512F, ZMM_REGISTERS)},
        {"avx2", ON_X86(TAKT_WITH_AVX2, takt_work_run_avx2, bit_AVX2, YMM_REGISTERS)},
        {"neon", ON_AARCH64(takt_work_run_neon)},
        {"portable", takt_work_run_portable},
    };
    size_t named = 0;
    if (!isa || strcmp(isa, "auto") == 0) {
        named = HAS_NATIVE_BF16 && bf16 && offer.amx && takt_bf16_ask_for_amx() ? AMX
                : offer.avx512bf16_pays                                         ? AVX512_BF16
                                                                                : FIRST_FOR_FP32;
    } else {
        while (named < TAKT_COUNT_OF(sets) && strcmp(isa, sets[named].name) != 0) {
            named++;
        }
        if (named == TAKT_COUNT_OF(sets)) {
            return refuse(isa, "is not an instruction set", sets, error);
        }
        if (!sets[named].run) {
            return refuse(isa,
                          TAKT_WITH_AVX2 && HAS_NATIVE_BF16
                              ? "needs instructions that this CPU lacks"
                              : "is not in this CPU, or not in this build",
                          sets, error);
        }
        if (HAS_NATIVE_BF16 && named == AMX && bf16 && !takt_bf16_ask_for_amx()) {
            return refuse(isa, "needs a permission that Linux refuses (arch_prctl)", sets, error);
        }
    }
    size_t plain = takt_max(named, FIRST_FOR_FP32);
    while (!sets[plain].run) {
        plain++;
    }
    kernels->run = sets[plain].run;
    kernels->run_bf16 = bf16 && named < FIRST_FOR_FP32 ? sets[named].run : NULL;
    kernels->isa = sets[kernels->run_bf16 ? named : plain].name;
    return TAKT_OK;
}

uint64_t takt_host_workspace_bytes(const takt_kernel *kernel, uint32_t threads)
{
    takt_kernel largest;
    if (TAKT_WITH_EXPERTS && kernel->kind == TAKT_KERNEL_GROUPED) {
        largest = takt_grouped_largest(kernel);
        kernel = &largest;
    }
    return TAKT_WITH_BF16 && takt_kernel_is_narrow(kernel)
               ? takt_bf16_workspace_bytes(kernel, threads)
               : takt_fp32_workspace_bytes(kernel, threads);
}

void takt_host_kernels_reserve(takt_host_kernels *kernels, takt_arena *arena, uint32_t threads,
                               uint64_t workspace_bytes)
{
    assert(threads >= 1);
    *kernels = (takt_host_kernels){
        .workspace =
            takt_arena_take(arena, TAKT_PURPOSE_WORKSPACE, workspace_bytes, TAKT_CACHE_LINE),
        .workspace_bytes = workspace_bytes,
    };
    takt_team_reserve(&kernels->team, arena, threads);
}

takt_status takt_host_kernels_open(takt_host_kernels *kernels, const char *isa, takt_dtype dtype,
                                   takt_error *error)
{
    takt_status status = choose(kernels, isa, dtype == TAKT_DTYPE_BF16, error);
    return status == TAKT_OK ? takt_team_open(&kernels->team, error) : status;
}

static void run_one(takt_host_kernels *kernels, const takt_kernel *kernel,
                    const takt_board_call *call)
{
    assert(takt_host_workspace_bytes(kernel, kernels->team.threads) <= kernels->workspace_bytes);
    takt_work work = {&kernels->team, kernel, call, call->operands, kernels->workspace};
    if (!TAKT_WITH_BF16 || !takt_kernel_is_narrow(kernel)) {
        kernels->run(&work);
    } else if (kernels->run_bf16) {
        kernels->run_bf16(&work);
    } else {
        takt_work_run_rounded(&work, kernels->run);
    }
}

void takt_host_kernels_run(takt_host_kernels *kernels, const takt_kernel *kernel,
                           const takt_board_call *call)
{
    if (!TAKT_WITH_EXPERTS || kernel->kind != TAKT_KERNEL_GROUPED) {
        run_one(kernels, kernel, call);
        return;
    }
    for (uint32_t group = 0; group < kernel->matmul.groups; group++) {
        takt_kernel product = *kernel;
        takt_board_call own = *call;
        if (takt_grouped_narrow(&product, &own, group)) {
            run_one(kernels, &product, &own);
        }
    }
}

void takt_host_kernels_close(takt_host_kernels *kernels)
{
    takt_team_close(&kernels->team);
}
