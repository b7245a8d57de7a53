#include "test/board/kernel_rig.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "board/host/int16/int16.h"
#include "test/support/test.h"

enum {
    UNWRITTEN = 0xff /* makes NaN, which spreads to the result if a kernel reads it */
};

/* Bytes that touch a forbidden page at one end, and unwritten ones at the other. */
typedef struct fenced {
    unsigned char *mapping, *bytes;
    size_t page, inner_size, size;
} fenced;

static fenced fence(size_t size, bool at_end)
{
    fenced block = {.page = (size_t)sysconf(_SC_PAGESIZE), .size = size};
    block.inner_size = takt_round_up(size + 1, block.page);
    block.mapping = mmap(NULL, block.inner_size + 2 * block.page, PROT_NONE,
                         MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    REQUIRE(block.mapping != MAP_FAILED);
    unsigned char *inner = block.mapping + block.page;
    REQUIRE(mprotect(inner, block.inner_size, PROT_READ | PROT_WRITE) == 0);
    memset(inner, UNWRITTEN, block.inner_size);
    block.bytes = at_end ? inner + block.inner_size - size : inner;
    return block;
}

static void check_and_release(const fenced *block)
{
    const unsigned char *inner = block->mapping + block->page;
    const unsigned char *slack = block->bytes == inner ? inner + block->size : inner;
    size_t touched = 0;
    for (size_t i = 0; i < block->inner_size - block->size; i++) {
        touched += slack[i] != UNWRITTEN;
    }
    CU_ASSERT_EQUAL(touched, 0);
    REQUIRE(munmap(block->mapping, block->inner_size + 2 * block->page) == 0);
}

/* Null unless the name is that of one mix of rows, whichever this CPU would choose. */
static takt_work_runner *forced_mix(const char *isa)
{
#ifdef __x86_64__
    return strcmp(isa, TEST_VNNI_PLAIN) == 0   ? takt_int16_run_avx512vnni_plain
           : strcmp(isa, TEST_VNNI_MIXED) == 0 ? takt_int16_run_avx512vnni_mixed
                                               : NULL;
#else
    (void)isa;
    return NULL;
#endif
}

bool kernel_rig_has(const char *isa)
{
    isa = forced_mix(isa) ? "avx512vnni" : isa;
    takt_error error = {0};
    takt_arena arena = takt_arena_measuring();
    takt_host_kernels kernels;
    takt_host_kernels_reserve(&kernels, &arena, 1, 0);
    bool opens = takt_host_kernels_open(&kernels, isa, TAKT_DTYPE_FP32, &error) == TAKT_OK;
    takt_host_kernels_close(&kernels);
    return opens || strcmp(isa, TEST_BASELINE) == 0 || strcmp(isa, TEST_STAND_IN) == 0;
}

typedef struct lane {
    takt_host_kernels kernels;
    const takt_kernel *kernel;
    takt_board_call call;
} lane;

static void run_lane(void *context)
{
    lane *run = context;
    takt_host_kernels_run(&run->kernels, run->kernel, &run->call);
}

static void run_on_a_lane(lane *run, const char *isa, uint32_t threads)
{
    takt_error error = {0};
    fenced workspace = fence(takt_host_workspace_bytes(run->kernel, threads), true);
    takt_arena arena = test_arena((size_t)threads << 22);
    takt_host_kernels_reserve(&run->kernels, &arena, threads, 0);
    run->kernels.workspace = (void *)workspace.bytes;
    run->kernels.workspace_bytes = workspace.size;
    bool stand_in = strcmp(isa, TEST_STAND_IN) == 0;
    bool named = !stand_in && strcmp(isa, TEST_BASELINE) != 0 && !forced_mix(isa);
    REQUIRE_OK(
        takt_host_kernels_open(&run->kernels, named ? isa : NULL, run->kernel->dtype, &error),
        &error);
    if (forced_mix(isa)) {
        run->kernels.run_narrow = forced_mix(isa);
    } else if (!named) {
        run->kernels.run = stand_in ? test_run_avx512_stand_in : test_run_portable_baseline;
    }
    takt_thread thread;
    takt_thread_reserve(&thread, &arena);
    REQUIRE_OK(takt_thread_start(&thread, run_lane, run, true, &error), &error);
    takt_thread_join(&thread);
    takt_host_kernels_close(&run->kernels);
    check_and_release(&workspace);
}

kernel_case kernel_rig_run(const kernel_case *before, const char *isa, uint32_t threads)
{
    takt_step_numbers numbers;
    lane run = {.kernel = &before->kernel, .call = takt_board_call_of(&before->call, &numbers)};
    fenced blocks[TAKT_KERNEL_OPERANDS] = {0};
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && before->uses[i].access; i++) {
        blocks[i] = fence(before->uses[i].bytes, threads % 2 == 1);
        run.call.operands[i] = blocks[i == before->alias ? 0 : i].bytes;
        if (before->uses[i].access != TAKT_ACCESS_WRITE) {
            memcpy(run.call.operands[i], before->call.operands[i], blocks[i].size);
        }
    }
    run_on_a_lane(&run, isa, threads);
    kernel_case after = *before;
    for (unsigned i = 0; i < TAKT_KERNEL_OPERANDS && blocks[i].bytes; i++) {
        if (before->uses[i].access != TAKT_ACCESS_READ) {
            after.call.operands[i] =
                memcpy(test_memory(blocks[i].size), blocks[i].bytes, blocks[i].size);
        } else if (i != before->alias) {
            CU_ASSERT(memcmp(blocks[i].bytes, before->call.operands[i], blocks[i].size) == 0);
        }
        check_and_release(&blocks[i]);
    }
    return after;
}
