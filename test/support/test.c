#include "test/support/test.h"

#include <CUnit/Basic.h>
#include <ftw.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>

enum {
    MAX_TESTS = 256,
    MAX_HELD = 16384,
    FOLDER_BYTES = 64
};

static struct {
    const char *name;
    void (*run)(void);
} tests[MAX_TESTS];
static size_t test_count;

static struct {
    void *memory;
    size_t bytes;
    bool is_folder;
} held[MAX_HELD];
static size_t held_count;
static bool skipped;

void test_register(const char *name, void (*run)(void))
{
    if (test_count == MAX_TESTS) {
        abort();
    }
    tests[test_count].name = name;
    tests[test_count++].run = run;
}

void test_abandon(const char *condition, const char *file, unsigned line)
{
    CU_assertImplementation(CU_FALSE, line, condition, file, "", CU_TRUE);
    abort();
}

bool test_succeeded(takt_status status, const takt_error *error)
{
    if (status != TAKT_OK) {
        printf("    unexpected %s: %s\n", takt_status_name(status), error->message);
    }
    return status == TAKT_OK;
}

bool test_failed_with(takt_status status, takt_status expected, const takt_error *error,
                      const char *text)
{
    if (status == expected && strstr(error->message, text)) {
        return true;
    }
    printf("    wanted %s with \"%s\", got %s: %s\n", takt_status_name(expected), text,
           takt_status_name(status), status == TAKT_OK ? "" : error->message);
    return false;
}

void test_skip(const char *reason)
{
    printf("    skipped: %s\n", reason);
    skipped = true;
}

void *test_memory(size_t bytes)
{
    bytes += bytes == 0;
    void *memory = mmap(NULL, bytes, PROT_READ | PROT_WRITE,
                        MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
    if (memory == MAP_FAILED || held_count == MAX_HELD) {
        test_abandon("test_memory", __FILE__, __LINE__);
    }
    held[held_count].memory = memory;
    held[held_count].bytes = bytes;
    held[held_count++].is_folder = false;
    return memory;
}

takt_arena test_arena(size_t bytes)
{
    return takt_arena_over(test_memory(bytes), bytes);
}

const char *test_folder(void)
{
    char *path = test_memory(FOLDER_BYTES);
    (void)mkdir("build", 0777);
    (void)mkdir("build/tmp", 0777);
    (void)snprintf(path, FOLDER_BYTES, "build/tmp/test-XXXXXX");
    if (!mkdtemp(path)) {
        test_abandon("test_folder", __FILE__, __LINE__);
    }
    held[held_count - 1].is_folder = true;
    return path;
}

uint64_t test_seed(void)
{
    const char *text = getenv("TAKT_TEST_SEED");
    return text ? strtoull(text, NULL, 10) : 1;
}

static int remove_entry(const char *path, const struct stat *info, int kind, struct FTW *walk)
{
    (void)info;
    (void)kind;
    (void)walk;
    return remove(path);
}

static void release_held(void)
{
    while (held_count > 0) {
        held_count--;
        if (held[held_count].is_folder) {
            (void)nftw(held[held_count].memory, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
        }
        (void)munmap(held[held_count].memory, held[held_count].bytes);
    }
}

int main(int argc, char **argv)
{
    (void)setvbuf(stdout, NULL, _IOLBF, 0);
    if (CU_initialize_registry() != CUE_SUCCESS) {
        return 1;
    }
    CU_pSuite suite = CU_add_suite(argv[0], NULL, NULL);
    unsigned passes = 0;
    unsigned failures = 0;
    unsigned skips = 0;
    for (size_t i = 0; i < test_count; i++) {
        if (argc > 1 && !strstr(tests[i].name, argv[1])) {
            continue;
        }
        skipped = false;
        (void)CU_run_test(suite, CU_add_test(suite, tests[i].name, tests[i].run));
        release_held();
        if (CU_get_number_of_failures() > 0 || (!skipped && CU_get_number_of_asserts() == 0)) {
            CU_basic_show_failures(CU_get_failure_list());
            printf("\nFAIL %s\n    replay: TAKT_TEST_SEED=%llu %s %s\n", tests[i].name,
                   (unsigned long long)test_seed(), argv[0], tests[i].name);
            failures++;
        } else {
            printf("%s %s\n", skipped ? "skip" : "ok  ", tests[i].name);
            skips += skipped;
            passes += !skipped;
        }
    }
    CU_cleanup_registry();
    printf("%u passed, %u failed, %u skipped\n", passes, failures, skips);
    return failures > 0 || passes + skips == 0;
}

takt_naming test_naming = TAKT_NAMING_FLAGS;

takt_naming takt_program_naming(void)
{
    return test_naming;
}
