/* Operands that stay in their stored type: their values, their sizes, and the kernels over them. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "board/kernel.h"
#include "test/board/bf16_emulation.h"
#include "test/board/kernel_rig.h"
#include "test/support/test.h"

enum {
    FIXTURE_VALUES = 768
};

static const char instruction_sets[][20] = {"portable", TEST_STAND_IN, "avx2", "avx512", "neon"};

static void expect_widened(takt_weight_type type, void *blocks, uint32_t first, uint32_t count,
                           const float *wanted)
{
    takt_stored stored = {type, .first_column = first};
    stored.row_bytes = (uint32_t)takt_stored_row_bytes(stored, count);
    kernel_case test = {.kernel = {TAKT_KERNEL_WIDEN, .vector = {count}, .stored = stored}};
    REQUIRE(takt_kernel_uses(&test.kernel, test.uses));
    test.call.operands[1] = blocks;
    for (size_t i = 0; i < TAKT_COUNT_OF(instruction_sets); i++) {
        if (kernel_rig_has(instruction_sets[i])) {
            kernel_case after = kernel_rig_run(&test, instruction_sets[i], 1);
            CU_ASSERT(memcmp(after.call.operands[0], wanted, test.uses[0].bytes) == 0);
        }
    }
}

TEST(every_type_widens_to_the_bits_that_the_gguf_package_gives)
{
    uint64_t state = test_seed();
    FILE *file = fopen("test/data/blocks/blocks.bin", "rb");
    REQUIRE(file);
    const size_t most = FIXTURE_VALUES * sizeof(float);
    unsigned char *blocks = (unsigned char *)test_memory(most + 1) + 1;
    float *wanted = test_memory(most);
    for (takt_weight_type type = 0; type < TAKT_WEIGHT_TYPE_COUNT; type++) {
        REQUIRE(fread(blocks, takt_stored_bytes((takt_stored){.type = type}, 1, FIXTURE_VALUES), 1,
                      file) == 1);
        REQUIRE(fread(wanted, most, 1, file) == 1);
        for (unsigned i = 0; i < 4; i++) {
            uint32_t first = i == 0 ? 0 : test_below(&state, FIXTURE_VALUES);
            uint32_t count =
                i == 0 ? FIXTURE_VALUES : 1 + test_below(&state, FIXTURE_VALUES - first);
            float *got = test_memory(count * sizeof *got);
            takt_stored_widen(type, blocks, first, count, got);
            CU_ASSERT(memcmp((void *)got, (void *)(wanted + first), count * sizeof *got) == 0);
            expect_widened(type, blocks, first, count, wanted + first);
        }
    }
    CU_ASSERT_EQUAL(fgetc(file), EOF);
    REQUIRE(fclose(file) == 0);
}

/* Denormals too, although the kernels' threads flush them. */
TEST(every_16_bit_pattern_widens_alike_everywhere)
{
    const uint32_t count = 1 << 16;
    uint16_t *halves = test_memory(count * sizeof *halves);
    float *wanted = test_memory(count * sizeof *wanted);
    for (uint32_t i = 0; i < count; i++) {
        halves[i] = (uint16_t)i;
    }
    for (takt_weight_type type = TAKT_WEIGHT_BF16; type <= TAKT_WEIGHT_FP16; type++) {
        takt_stored_widen(type, halves, 0, count, wanted);
        expect_widened(type, halves, 0, count, wanted);
    }
}

TEST(tiled_heads_are_put_back_in_order)
{
    /* One value, and then 2 groups of 3 members of 2. */
    static const float tiled[] = {0, 1, 2, 7, 8, 3, 4, 9, 10, 5, 6, 11, 12, 13};
    const takt_tiling tiling = {1, 2, 2, 3};
    float row[TAKT_COUNT_OF(tiled)];
    takt_stored_widen_row((takt_stored){.tiled_columns = tiling}, tiled, 0, TAKT_COUNT_OF(row),
                          row);
    for (size_t i = 0; i < TAKT_COUNT_OF(row); i++) {
        uint64_t offset = takt_stored_row_offset((takt_stored){.tiled_rows = tiling}, 1, i);
        CU_ASSERT_EQUAL(row[i], (float)i);
        CU_ASSERT_EQUAL(tiled[offset / sizeof(float)], (float)i);
    }
    CU_ASSERT_EQUAL(takt_stored_bytes((takt_stored){.tiled_rows = tiling}, 12, 1), 0);
}

TEST(each_head_of_paired_rows_is_put_back_in_order)
{
    static const uint64_t places[] = {0, 2, 4, 1, 3, 5, 6, 8, 10, 7, 9, 11};
    takt_stored stored = {TAKT_WEIGHT_Q4_0, .paired_rows = 6};
    for (size_t row = 0; row < TAKT_COUNT_OF(places); row++) {
        CU_ASSERT_EQUAL(takt_stored_row_offset(stored, 64, row), 36 * places[row]);
    }
}

static uint64_t bytes_of_b(takt_stored stored, uint32_t rows, uint32_t columns)
{
    takt_operand_use uses[TAKT_KERNEL_OPERANDS];
    takt_kernel kernel = {TAKT_KERNEL_MATMUL, .matmul = {.m = 1, .n = columns, .k = rows},
                          .stored = stored};
    return takt_kernel_uses(&kernel, uses) ? uses[2].bytes : 0;
}

TEST(a_stored_operand_is_whole_rows_of_whole_blocks)
{
    CU_ASSERT_EQUAL(bytes_of_b((takt_stored){.type = TAKT_WEIGHT_Q4_K}, 3, 512), 864);
    CU_ASSERT_EQUAL(bytes_of_b((takt_stored){TAKT_WEIGHT_Q8_0, .first_column = 31}, 3, 2), 204);
    CU_ASSERT_EQUAL(bytes_of_b((takt_stored){TAKT_WEIGHT_FP16, .row_bytes = 101}, 3, 7), 303);
    CU_ASSERT_EQUAL(takt_stored_bytes((takt_stored){0}, 1, UINT64_MAX), TAKT_SIZE_OVERFLOW);
    CU_ASSERT_STRING_EQUAL(takt_weight_block_of(TAKT_WEIGHT_IQ4_XS)->name, "IQ4_XS");
}

TEST(what_cannot_be_stored_so_is_refused)
{
    CU_ASSERT_PTR_NULL(takt_weight_block_of(TAKT_WEIGHT_TYPE_COUNT));
    CU_ASSERT_EQUAL(bytes_of_b((takt_stored){.type = TAKT_WEIGHT_TYPE_COUNT}, 4, 256), 0);
    CU_ASSERT_EQUAL(bytes_of_b((takt_stored){TAKT_WEIGHT_Q8_0, 67, .first_column = 1}, 4, 32), 0);
    CU_ASSERT_EQUAL(bytes_of_b((takt_stored){.paired_rows = 3}, 6, 32), 0);
    CU_ASSERT_EQUAL(bytes_of_b((takt_stored){.paired_rows = 4}, 6, 32), 0);
    takt_kernel sum = {TAKT_KERNEL_ADD, .vector = {32}, .stored = {.type = TAKT_WEIGHT_Q8_0}};
    CU_ASSERT(takt_kernel_describe(&sum).impossible);
}

static void expect_as_if_widened(kernel_case stored, const char *isa, uint32_t threads)
{
    kernel_case widened = kernel_case_widened(stored);
    if (memcmp(kernel_rig_run(&stored, isa, threads).call.operands[0],
               kernel_rig_run(&widened, isa, 1).call.operands[0], stored.uses[0].bytes) != 0) {
        printf("    %s of %s on %s\n", takt_kernel_name(&stored.kernel),
               takt_weight_block_of(stored.kernel.stored.type)->name, isa);
        CU_FAIL("the bits differ");
    }
}

/* The products pass the edges of blocks: along their sums, and then along their columns. */
static void check_products(const char *isa, takt_dtype dtype, takt_weight_type type,
                           uint64_t *state)
{
    static const uint32_t sizes[][3] = {{7, 44, 600}, {3, 540, 36}};
    for (unsigned i = 0; i < 2 * TAKT_COUNT_OF(sizes); i++) {
        const uint32_t *size = sizes[i / 2];
        takt_kernel kernel = {TAKT_KERNEL_MATMUL,
                              .matmul = {size[0], size[1], size[2], type % 2, i % 2, type % 3 == 0},
                              .dtype = dtype};
        expect_as_if_widened(kernel_case_store(kernel_case_of(kernel, state), type, state), isa,
                             1 + type % 2);
    }
    kernel_case test = kernel_case_draw(TAKT_KERNEL_MATMUL, type == TAKT_WEIGHT_Q4_K, state);
    test.kernel.dtype = dtype;
    expect_as_if_widened(kernel_case_store(test, type, state), isa, 3);
}

/* Kernels must give the bits of weights that were widened beforehand. */
static void check_on(const char *cpu, const char *isa, takt_dtype dtype)
{
    REQUIRE(setenv(TEST_CPU, cpu, 1) == 0);
    if (!kernel_rig_has(isa)) {
        test_skip("this CPU lacks the instructions");
        return;
    }
    uint64_t state = test_seed();
    for (takt_weight_type type = 0; type < TAKT_WEIGHT_TYPE_COUNT; type++) {
        check_products(isa, dtype, type, &state);
        if (dtype == TAKT_DTYPE_FP32) {
            kernel_case test = kernel_case_draw(TAKT_KERNEL_EMBED, type % 2, &state);
            expect_as_if_widened(kernel_case_store(test, type, &state), isa, 2);
            test = kernel_case_draw(TAKT_KERNEL_WIDEN, type == TAKT_WEIGHT_Q6_K, &state);
            expect_as_if_widened(kernel_case_store(test, type, &state), isa, 3);
        }
    }
}

TEST(portable_widens_as_it_works)
{
    check_on("real", "portable", TAKT_DTYPE_FP32);
}

TEST(avx2_widens_as_it_works)
{
    check_on("real", "avx2", TAKT_DTYPE_FP32);
}

TEST(avx512_widens_as_it_works)
{
    check_on("real", "avx512", TAKT_DTYPE_FP32);
}

TEST(neon_widens_as_it_works)
{
    check_on("real", "neon", TAKT_DTYPE_FP32);
}

TEST(emulated_amx_widens_as_it_works)
{
    check_on("amx", "amx", TAKT_DTYPE_BF16);
}

TEST(emulated_avx512bf16_widens_as_it_works)
{
    check_on("zen", "avx512bf16", TAKT_DTYPE_BF16);
}

TEST(the_bf16_fallback_widens_as_it_works)
{
    check_on("refused", "auto", TAKT_DTYPE_BF16);
}
