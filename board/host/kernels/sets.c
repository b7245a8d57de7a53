#include "board/host/kernels/sets.h"

#include "board/host/bf16/bf16.h"
#include "board/host/int16/int16.h"

#ifdef __x86_64__
#include <cpuid.h>
#endif

/* The fastest first. */
enum {
    AMX,
    AVX512_BF16,
    AVX512_VNNI,
    AVX512,
    AVX_VNNI,
    AVX2,
    NEON,
    PORTABLE,
    SETS
};

/* Flops in a nanosecond of a typical core, for each dtype that the set has kernels of. Those of AMX
 * and NEON are guesses. */
static const struct {
    char name[12];
    uint16_t products[TAKT_DTYPE_COUNT], attention[TAKT_DTYPE_COUNT];
} known[SETS] = {
    [AMX] = {"amx", {0, 600}, {0, 250}},
    [AVX512_BF16] = {"avx512bf16", {0, 380}, {0, 170}},
    [AVX512_VNNI] = {"avx512vnni", {0, 0, 450}, {0, 0, 170}},
    [AVX512] = {"avx512", {180, 0, 310}, {120, 0, 145}},
    [AVX_VNNI] = {"avxvnni", {0, 0, 160}, {0, 0, 62}},
    [AVX2] = {"avx2", {80, 0, 130}, {45, 0, 55}},
    [NEON] = {"neon", {40, 0, 30}, {25, 0, 18}},
    [PORTABLE] = {"portable", {10, 0, 6}, {10, 0, 6}},
};

/* Each entry is null where this CPU or this build lacks it. */
typedef struct offer {
    takt_work_runner *runs[SETS][TAKT_DTYPE_COUNT];
    bool avx512bf16_pays;
} offer;

#define HAS_NATIVE_BF16 (TAKT_WITH_BF16 && TAKT_WITH_AVX512)
#define IF_INT16(run) (TAKT_WITH_INT16 ? (run) : NULL)

#ifdef __x86_64__
typedef struct leaf {
    unsigned a, b, c, d;
} leaf;

/* Zero if the CPU has no such leaf. */
static leaf read_leaf(unsigned number, unsigned part)
{
    leaf read = {0};
    (void)__get_cpuid_count(number, part, &read.a, &read.b, &read.c, &read.d);
    return read;
}

static bool has(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

static void offer_vectors(offer *here)
{
    enum {
        YMM_STATE = 0x06, /* saved by the system */
        ZMM_STATE = 0xe6,
        HAS_AVX_VNNI = 1 << 4 /* leaf 7.1, eax; older compilers have no name for it */
    };
    leaf features = read_leaf(7, 0);
    leaf saved = {0};
    if (!has(read_leaf(1, 0).c, bit_OSXSAVE | bit_AVX | bit_FMA) || !has(features.b, bit_AVX2)) {
        return;
    }
    __asm__ volatile("xgetbv" : "=a"(saved.a), "=d"(saved.d) : "c"(0));
    if (TAKT_WITH_AVX2 && has(saved.a, YMM_STATE)) {
        here->runs[AVX2][TAKT_DTYPE_FP32] = takt_work_run_avx2;
        here->runs[AVX2][TAKT_DTYPE_INT16] = IF_INT16(takt_int16_run_avx2);
        if (features.a >= 1 && has(read_leaf(7, 1).a, HAS_AVX_VNNI)) {
            here->runs[AVX_VNNI][TAKT_DTYPE_INT16] = IF_INT16(takt_int16_run_avxvnni);
        }
    }
    if (!TAKT_WITH_AVX512 || !has(saved.a, ZMM_STATE) || !has(features.b, bit_AVX512F)) {
        return;
    }
    here->runs[AVX512][TAKT_DTYPE_FP32] = takt_work_run_avx512;
    if (TAKT_WITH_INT16 && has(features.b, bit_AVX512BW)) {
        here->runs[AVX512][TAKT_DTYPE_INT16] = takt_int16_run_avx512;
        /* Intel's cores add 512 bits on the same two pipes that multiply them. */
        here->runs[AVX512_VNNI][TAKT_DTYPE_INT16] = !has(features.c, bit_AVX512VNNI) ? NULL
                                                    : read_leaf(0, 0).b == signature_INTEL_ebx
                                                        ? takt_int16_run_avx512vnni_plain
                                                        : takt_int16_run_avx512vnni_mixed;
    }
}
#else
static void offer_vectors(offer *here)
{
    (void)here;
#ifdef __aarch64__
    here->runs[NEON][TAKT_DTYPE_FP32] = takt_work_run_neon; /* Linux needs it there */
    here->runs[NEON][TAKT_DTYPE_INT16] = IF_INT16(takt_int16_run_neon);
#endif
}
#endif

static offer offer_here(void)
{
    takt_bf16_offer bf16 = HAS_NATIVE_BF16 ? takt_bf16_offer_here() : (takt_bf16_offer){0};
    offer here = {.avx512bf16_pays = bf16.avx512bf16_pays};
    here.runs[AMX][TAKT_DTYPE_BF16] = bf16.amx;
    here.runs[AVX512_BF16][TAKT_DTYPE_BF16] = bf16.avx512bf16;
    here.runs[PORTABLE][TAKT_DTYPE_FP32] = takt_work_run_portable;
    here.runs[PORTABLE][TAKT_DTYPE_INT16] = IF_INT16(takt_int16_run_portable);
    offer_vectors(&here);
    return here;
}

static bool is_offered(const offer *here, size_t set)
{
    takt_work_runner *const *runs = here->runs[set];
    return runs[TAKT_DTYPE_FP32] || runs[TAKT_DTYPE_BF16] || runs[TAKT_DTYPE_INT16];
}

/* SETS if there is none. */
static size_t best_from(const offer *here, size_t set, takt_dtype dtype)
{
    while (set < SETS && !here->runs[set][dtype]) {
        set++;
    }
    return set;
}

/* SETS for any other word. */
static size_t set_named(const char *isa)
{
    size_t set = 0;
    while (set < SETS && (!isa || strcmp(isa, known[set].name) != 0)) {
        set++;
    }
    return set;
}

static size_t first_that_pays(const offer *here, bool with_amx)
{
    return with_amx ? AMX : here->avx512bf16_pays ? AVX512_BF16 : AVX512_VNNI;
}

static takt_status refuse(const char *isa, const char *fault, const offer *here, takt_error *error)
{
    takt_error_set(error, TAKT_INVALID, "--isa %.64s %s; use auto", isa, fault);
    for (size_t set = 0; set < PORTABLE; set++) {
        if (is_offered(here, set) && set != set_named(isa)) {
            takt_error_append(error, ", %s", known[set].name);
        }
    }
    takt_error_append(error, " or portable");
    return TAKT_INVALID;
}

takt_status takt_host_set_choose(takt_host_set *chosen, const char *isa, takt_dtype dtype,
                                 takt_error *error)
{
    offer here = offer_here();
    size_t first = set_named(isa);
    bool wants_amx = HAS_NATIVE_BF16 && dtype == TAKT_DTYPE_BF16 && is_offered(&here, AMX);
    if (!isa || strcmp(isa, "auto") == 0) {
        first = first_that_pays(&here, wants_amx && takt_bf16_ask_for_amx());
    } else if (first == SETS) {
        return refuse(isa, "is not an instruction set", &here, error);
    } else if (!is_offered(&here, first)) {
        return refuse(isa,
                      TAKT_WITH_AVX2 && HAS_NATIVE_BF16 && TAKT_WITH_INT16
                          ? "needs instructions that this CPU lacks"
                          : "is not in this CPU, or not in this build",
                      &here, error);
    } else if (wants_amx && first == AMX && !takt_bf16_ask_for_amx()) {
        return refuse(isa, "needs a permission that Linux refuses (arch_prctl)", &here, error);
    }
    size_t plain = best_from(&here, first, TAKT_DTYPE_FP32);
    size_t narrow = best_from(&here, first, dtype);
    *chosen = (takt_host_set){known[narrow < SETS ? narrow : plain].name,
                              here.runs[plain][TAKT_DTYPE_FP32],
                              narrow < SETS ? here.runs[narrow][dtype] : NULL};
    return TAKT_OK;
}

takt_machine_speeds takt_host_speeds(const char *isa)
{
    offer here = offer_here();
    size_t first = set_named(isa);
    bool is_named = first < SETS;
    first = is_named ? first : first_that_pays(&here, is_offered(&here, AMX));
    takt_machine_speeds speeds = takt_nominal_core();
    uint32_t *products = speeds.flops_per_ns[TAKT_ARITHMETIC_PRODUCT];
    uint32_t *attention = speeds.flops_per_ns[TAKT_ARITHMETIC_ATTENTION];
    for (takt_dtype dtype = TAKT_DTYPE_FP32; dtype < TAKT_DTYPE_COUNT; dtype++) {
        size_t set = is_named ? first : best_from(&here, first, dtype);
        while (set < SETS && known[set].products[dtype] == 0) {
            set++;
        }
        /* Rounding copies for the fp32 kernels takes about a tenth longer. */
        products[dtype] = set < SETS ? known[set].products[dtype] : products[0] * 9 / 10;
        attention[dtype] = set < SETS ? known[set].attention[dtype] : attention[0] * 9 / 10;
    }
    return speeds;
}
