#include "runtime/app/cli/bench/peak_loops.h"

#include <string.h>

enum {
    TURNS = 8000
};

#if defined(__x86_64__)
/* The sums are in registers 0 to 13. vzeroall clears all the bits of those that are used. */
#define VECTOR_BURST(name, instruction, kind, operations)                                          \
    static double name(void)                                                                       \
    {                                                                                              \
        uint64_t turns = TURNS;                                                                    \
        __asm__ volatile("vzeroall\n"                                                              \
                         "1:\n"                                                                    \
                         ".irp sum,0,1,2,3,4,5,6,7,8,9,10,11,12,13\n" instruction " %%" kind       \
                         "14, %%" kind "15, %%" kind "\\sum\n"                                     \
                         ".endr\n"                                                                 \
                         "dec %0\n"                                                                \
                         "jnz 1b\n"                                                                \
                         "vzeroupper"                                                              \
                         : "+r"(turns)                                                             \
                         :                                                                         \
                         : "cc", "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7",   \
                           "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15");  \
        return 14.0 * TURNS * (operations);                                                        \
    }

VECTOR_BURST(burst_avx2, "vfmadd231ps", "ymm", 2 * 8)
VECTOR_BURST(burst_avx512, "vfmadd231ps", "zmm", 2 * 16)
VECTOR_BURST(burst_avx512_bf16, "vdpbf16ps", "zmm", 2 * 32)
VECTOR_BURST(burst_avx2_int16, "vpmaddwd", "ymm", 2 * 16)
VECTOR_BURST(burst_avx512_int16, "vpmaddwd", "zmm", 2 * 32)
VECTOR_BURST(burst_avx512_vnni, "vpdpwssd", "zmm", 2 * 32)

/* Loading a configuration zeroes the tiles. Each product is of 16 x 32 by 32 x 16. */
static double burst_amx(void)
{
    static const _Alignas(64) struct {
        uint8_t palette, start_row, reserved[14];
        uint16_t row_bytes[16];
        uint8_t rows[16];
    } tiles = {1, .row_bytes = {64, 64, 64, 64, 64, 64, 64, 64},
               .rows = {16, 16, 16, 16, 16, 16, 16, 16}};
    uint64_t turns = TURNS / 4;
    double operations = 4.0 * (double)turns * 2 * 16 * 16 * 32;
    __asm__ volatile("ldtilecfg %1\n"
                     "1:\n"
                     "tdpbf16ps %%tmm6, %%tmm4, %%tmm0\n"
                     "tdpbf16ps %%tmm7, %%tmm4, %%tmm1\n"
                     "tdpbf16ps %%tmm6, %%tmm5, %%tmm2\n"
                     "tdpbf16ps %%tmm7, %%tmm5, %%tmm3\n"
                     "dec %0\n"
                     "jnz 1b\n"
                     "tilerelease"
                     : "+r"(turns)
                     : "m"(tiles)
                     : "cc");
    return operations;
}
#elif defined(__aarch64__)
#define NEON_SUMS "0,1,2,3,4,5,6,7,16,17,18,19,20,21,22,23,24,25,26,27"

static double burst_neon(void)
{
    uint64_t turns = TURNS;
    __asm__ volatile(".irp sum," NEON_SUMS ",30,31\n"
                     "movi v\\sum\\().4s, #0\n"
                     ".endr\n"
                     "1:\n"
                     ".irp sum," NEON_SUMS "\n"
                     "fmla v\\sum\\().4s, v30.4s, v31.4s\n"
                     ".endr\n"
                     "subs %0, %0, #1\n"
                     "b.ne 1b"
                     : "+r"(turns)
                     :
                     : "cc", "v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7", "v16", "v17", "v18",
                       "v19", "v20", "v21", "v22", "v23", "v24", "v25", "v26", "v27", "v30", "v31");
    return 20.0 * TURNS * 2 * 4;
}
#endif

/* The first that fits is taken. */
static const peak_loop loops[] = {
#if defined(__x86_64__)
    {"amx", false, "AMX tiles", burst_amx},
    {"avx512bf16", false, "vdpbf16ps", burst_avx512_bf16},
    {"avx512vnni", true, "vpdpwssd", burst_avx512_vnni},
    {"avx512", true, "vpmaddwd", burst_avx512_int16},
    {"avx512", false, "AVX-512 FMA", burst_avx512},
    {"avxvnni", true, "vpmaddwd", burst_avx2_int16},
    {"avx2", true, "vpmaddwd", burst_avx2_int16},
    {"avx2", false, "AVX2 FMA", burst_avx2},
#elif defined(__aarch64__)
    {"neon", false, "NEON FMA", burst_neon},
#endif
    {0},
};

const peak_loop *peak_loop_for(const char *isa, takt_dtype dtype)
{
    for (const peak_loop *loop = loops; loop->isa; loop++) {
        if (strcmp(loop->isa, isa) == 0 && (!loop->only_int16 || dtype == TAKT_DTYPE_INT16)) {
            return loop;
        }
    }
    return NULL;
}
