/* The tile for x86. It needs every register, and compilers then spill, so it is in assembly.
 *
 * Registers 0 to 3 hold two rows of b's pairs, 4 and 5 two pairs of a, 6 and 7 what is on its way,
 * and the others the sums. A *plain* row multiplies the pairs as they are. Any other uses
 * Winograd's inner product, with half the multiplications:
 *
 *     a0 b0 + a1 b1 = (a0 + b1)(a1 + b0) - a0 a1 - b0 b1
 *
 * Its sums start at minus the last two terms, the `selves`. They may wrap on the way, since the
 * true result fits. The including file defines STRIP_ROWS, VECTOR as "ymm" or "zmm", and
 * ALL_VECTORS. */
#ifndef TAKT_BOARD_HOST_INT16_X86_TILE_H
#define TAKT_BOARD_HOST_INT16_X86_TILE_H

#include "board/host/int16/tile.h"

enum {
    HAS_WINOGRAD = true
};

/* Bits for rows. */
enum {
    NO_ROW = 0,
    EVERY_THIRD_ROW = 0x492,
    EVERY_ROW = 0xfff
};

/* clang-format off */
#define R "%%" VECTOR
#define FIRST_VECTORS "xmm0", "xmm1", "xmm2", "xmm3", "xmm4", "xmm5", "xmm6", "xmm7", \
    "xmm8", "xmm9", "xmm10", "xmm11", "xmm12", "xmm13", "xmm14", "xmm15"

#define TILE_MACROS \
    ".macro each_row what, step=0\n" \
    "  \\what \\step, 0, 8, 9; \\what \\step, 1, 10, 11\n" \
    "  \\what \\step, 2, 12, 13; \\what \\step, 3, 14, 15\n" \
    "  .if %c[rows] == 12\n" \
    "  \\what \\step, 4, 16, 17; \\what \\step, 5, 18, 19\n" \
    "  \\what \\step, 6, 20, 21; \\what \\step, 7, 22, 23\n" \
    "  \\what \\step, 8, 24, 25; \\what \\step, 9, 26, 27\n" \
    "  \\what \\step, 10, 28, 29; \\what \\step, 11, 30, 31\n" \
    "  .endif\n" \
    ".endm\n" \
    \
    /* With minus b's selves in 0 and 1, and zero in 2. */ \
    ".macro start_row step, row, left, right\n" \
    "  prefetcht0 (%[c])\n" \
    "  .if %c[vector] == 64; prefetcht0 64(%[c]); .endif\n" \
    "  add %[stride], %[c]\n" \
    "  .if (%c[plain] >> \\row) & 1\n" \
    "  vmovaps " R "2, " R "\\left; vmovaps " R "2, " R "\\right\n" \
    "  .else\n" \
    "  vbroadcastss 4 * \\row + %c[a_selves](%[a]), " R "4\n" \
    "  vpsubd " R "4, " R "0, " R "\\left; vpsubd " R "4, " R "1, " R "\\right\n" \
    "  .endif\n" \
    ".endm\n" \
    \
    /* CPUs with AVX2 alone have a smaller first-level cache, which the panel needs. */ \
    ".macro fetch first\n" \
    "  .if %c[vector] == 64; prefetcht0 (\\first, %[c]); .else; prefetcht1 (\\first, %[c]); .endif\n" \
    ".endm\n" \
    \
    ".macro add_dot x, y, sum\n" \
    "  .if !%c[vnni]\n" \
    "  vpmaddwd " R "\\x, " R "\\y, " R "6; vpaddd " R "6, " R "\\sum, " R "\\sum\n" \
    "  .elseif %c[vector] == 32\n" \
    "  %{vex%} vpdpwssd " R "\\x, " R "\\y, " R "\\sum\n" \
    "  .else\n" \
    "  vpdpwssd " R "\\x, " R "\\y, " R "\\sum\n" \
    "  .endif\n" \
    ".endm\n" \
    \
    ".macro add_row step, row, left, right\n" \
    "  vbroadcastss 512 * \\row + 8 * \\step(%[a]), " R "4\n" \
    "  vbroadcastss 512 * \\row + 8 * \\step + 4(%[a]), " R "5\n" \
    "  .if (%c[plain] >> \\row) & 1\n" \
    "  add_dot 4, 0, \\left; add_dot 4, 1, \\right; add_dot 5, 2, \\left; add_dot 5, 3, \\right\n" \
    "  .else\n" \
    "  vpaddw " R "4, " R "2, " R "6; vpaddw " R "5, " R "0, " R "7; add_dot 6, 7, \\left\n" \
    "  vpaddw " R "4, " R "3, " R "4; vpaddw " R "5, " R "1, " R "5; add_dot 4, 5, \\right\n" \
    "  .endif\n" \
    ".endm\n" \
    \
    /* With b's scales in 0 and 1, and the addend where b was. */ \
    ".macro fold_row step, row, left, right\n" \
    "  vbroadcastss 4 * \\row(%[a]), " R "4\n" \
    "  vmulps " R "4, " R "0, " R "6; vcvtdq2ps " R "\\left, " R "\\left\n" \
    "  vmulps " R "4, " R "1, " R "7; vcvtdq2ps " R "\\right, " R "\\right\n" \
    "  vfmadd213ps (%[b]), " R "6, " R "\\left; vfmadd213ps %c[vector](%[b]), " R "7, " R "\\right\n" \
    "  vmovups " R "\\left, (%[c]); vmovups " R "\\right, %c[vector](%[c])\n" \
    "  add %c[addend_stride](%[job]), %[b]; add %[stride], %[c]\n" \
    ".endm\n"

#define TILE_CODE \
    "vmovups %c[b_selves](%[b]), " R "0; vmovups %c[b_selves] + %c[vector](%[b]), " R "1\n" \
    "vpxor %%xmm2, %%xmm2, %%xmm2\n" \
    "vpsubd " R "0, " R "2, " R "0; vpsubd " R "1, " R "2, " R "1\n" \
    "each_row start_row\n" \
    "mov %c[a_pairs](%[job]), %[a]; mov %c[b_pairs](%[job]), %[b]\n" \
    ".p2align 6\n" \
    "1:\n" \
    "mov (%[a_offsets], %[turn], 4), %k[c]; fetch %[a_first]\n" \
    "mov (%[b_offsets], %[turn], 4), %k[c]; fetch %[b_first]\n" \
    ".irp step, 0, 1, 2, 3\n" \
    ".if \\step < %c[steps]\n" \
    "vmovups 256 * \\step(%[b]), " R "0; vmovups 256 * \\step + %c[vector](%[b]), " R "1\n" \
    "vmovups 256 * \\step + 128(%[b]), " R "2; vmovups 256 * \\step + 128 + %c[vector](%[b]), " R "3\n" \
    "each_row add_row, \\step\n" \
    ".endif\n" \
    ".endr\n" \
    "add $8 * %c[steps], %[a]; add $256 * %c[steps], %[b]\n" \
    "inc %[turn]; jnz 1b\n" \
    "mov %c[b_scales](%[job]), %[b]; vmovups (%[b]), " R "0; vmovups %c[vector](%[b]), " R "1\n" \
    "mov %c[a_scales](%[job]), %[a]; mov %c[addend](%[job]), %[b]; mov %c[result](%[job]), %[c]\n" \
    "each_row fold_row\n" \
    ".irp name, each_row, start_row, fetch, add_dot, add_row, fold_row\n" \
    ".purgem \\name\n" \
    ".endr\n"

static_assert(RUN_PAIRS * sizeof(float) == 512 && PANEL_LINES * sizeof(float) == 128,
              "the code spells these strides");

/* Defines a tile_function. */
#define DEFINE_TILE(name, row_count, plain_rows, has_vnni) \
    __attribute__((noinline)) static void name(const tile *job) \
    { \
        const float *a = job->a_scales; \
        const float *b = job->b_scales; \
        const float *c = job->addend_stride ? job->addend : job->c; \
        size_t turns = job->pairs / TURN_PAIRS; \
        size_t turn = -turns; \
        __asm__ volatile(TILE_MACROS TILE_CODE \
            : [a] "+&r"(a), [b] "+&r"(b), [c] "+&r"(c), [turn] "+&r"(turn) \
            : [job] "r"(job), [stride] "r"(job->stride), \
              [a_first] "r"(job->firsts[0]), [a_offsets] "r"(job->offsets[0] + turns), \
              [b_first] "r"(job->firsts[1]), [b_offsets] "r"(job->offsets[1] + turns), \
              [rows] "i"(row_count), [plain] "i"(plain_rows), [vnni] "i"(has_vnni), \
              [vector] "i"(sizeof(vec)), [steps] "i"(TURN_PAIRS / 2), \
              [a_selves] "i"(offsetof(takt_int16_band, selves)), \
              [b_selves] "i"(offsetof(takt_int16_panel, selves)), \
              [a_pairs] "i"(offsetof(tile, a)), [a_scales] "i"(offsetof(tile, a_scales)), \
              [b_pairs] "i"(offsetof(tile, b)), [b_scales] "i"(offsetof(tile, b_scales)), \
              [result] "i"(offsetof(tile, c)), [addend] "i"(offsetof(tile, addend)), \
              [addend_stride] "i"(offsetof(tile, addend_stride)) \
            : "cc", "memory", ALL_VECTORS); \
    }
/* clang-format on */

#endif
