/* Times the swapper, and the streaming of weights, each over one file, and prints the figures as
 * JSON. swap_bench.py runs it beside fio. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

#include "arena/mix.h"
#include "io/swap/swap.h"
#include "io/tensors/weight_reader.h"

#define MIB ((uint64_t)1 << 20)

enum {
    TILE_BYTES = 1 << 20,
    RESIDENT_TILES = 96 /* more than a cache holds, as a model's tensors are */
};

typedef struct bench {
    const char *folder;
    takt_disk_settings settings;
    uint64_t tiles;
    uint32_t buffer_count;
    uint32_t buffer_bytes;
    uint64_t tiles_per_read;
    unsigned char *tensors;
    takt_arena arena;
    takt_error error;
} bench;

typedef struct moment {
    double wall;
    double processor;
} moment;

static double seconds_of(clockid_t clock)
{
    struct timespec time;
    (void)clock_gettime(clock, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static moment now(void)
{
    return (moment){seconds_of(CLOCK_MONOTONIC), seconds_of(CLOCK_PROCESS_CPUTIME_ID)};
}

static void report(const bench *run, const char *name, moment start)
{
    moment end = now();
    double bytes = (double)run->tiles * TILE_BYTES;
    printf("\"%s\": %.0f, \"%s_cpu\": %.4f, ", name, bytes / (end.wall - start.wall), name,
           (end.processor - start.processor) / bytes * (1 << 30));
}

static void must(const bench *run, takt_status status)
{
    if (status != TAKT_OK) {
        (void)fprintf(stderr, "swap_bench: %s\n", run->error.message);
        exit(1);
    }
}

static void *map(uint64_t bytes, bool huge_pages)
{
    char *memory =
        mmap(NULL, bytes + 4 * MIB, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (memory == MAP_FAILED) {
        perror("swap_bench");
        exit(1);
    }
    (void)madvise(memory, bytes + 4 * MIB, huge_pages ? MADV_HUGEPAGE : MADV_NOHUGEPAGE);
    return memory + (0 - (uintptr_t)memory) % (2 * MIB);
}

static unsigned char *tile(const bench *run, uint64_t number)
{
    return run->tensors + number % RESIDENT_TILES * TILE_BYTES;
}

static void write_tiles(bench *run, takt_swap *swap, takt_swap_record *records)
{
    for (uint64_t i = 0; i < run->tiles; i++) {
        records[i] = (takt_swap_record){.offset = i * TILE_BYTES, .bytes = TILE_BYTES};
        must(run, takt_swap_write(swap, &records[i], tile(run, i), &run->error));
    }
    must(run, takt_swap_flush(swap, &run->error));
}

static void read_tiles(bench *run, takt_swap *swap, const takt_swap_record *records,
                       uint64_t tiles_per_call)
{
    takt_swap_request requests[RESIDENT_TILES];
    for (uint64_t first = 0; first < run->tiles; first += tiles_per_call) {
        uint64_t count = takt_min(tiles_per_call, run->tiles - first);
        for (uint64_t i = 0; i < count; i++) {
            requests[i] = (takt_swap_request){&records[first + i], tile(run, first + i)};
        }
        must(run, takt_swap_read(swap, requests, count, &run->error));
    }
}

static void time_swap(bench *run)
{
    static takt_swap swap;
    takt_swap_record *records = map(run->tiles * sizeof *records, false);
    takt_swap_settings settings = {
        .folders = {run->folder}, .capacity_bytes = run->tiles * TILE_BYTES, .disk = run->settings};
    takt_swap_reserve(&swap, &run->arena, run->buffer_count, run->buffer_bytes);
    must(run, takt_swap_start(&swap, &settings, NULL, NULL, &run->error));
    write_tiles(run, &swap, records); /* every step but the first overwrites */
    moment start = now();
    write_tiles(run, &swap, records);
    report(run, "write", start);
    start = now();
    read_tiles(run, &swap, records, RESIDENT_TILES);
    report(run, "read", start);
    start = now();
    read_tiles(run, &swap, records, run->tiles_per_read);
    report(run, "short_read", start);
    takt_disk_statistics statistics;
    takt_swap_measure(&swap, &statistics);
    printf("\"engine\": \"%s\", \"direct\": %s", statistics.engine,
           statistics.direct ? "true" : "false");
    (void)takt_swap_close(&swap);
}

static takt_mapped_file make_model(bench *run, char path[TAKT_PATH_BYTES])
{
    takt_mapped_file mapped = {.path = path};
    must(run, takt_access_join(path, run->folder, "model", &run->error));
    int file = takt_fs_open(NULL, path, TAKT_OPEN_CREATE | TAKT_OPEN_DIRECT);
    int64_t result = file < 0 ? file : takt_fs_allocate(NULL, file, (run->tiles + 1) * TILE_BYTES);
    for (uint64_t i = 0; result >= 0 && i <= run->tiles; i++) {
        result = takt_fs_write(NULL, file, tile(run, i), TILE_BYTES, i * TILE_BYTES);
    }
    result = result < 0 ? result : takt_fs_describe(NULL, file, &mapped.facts);
    must(run, result < 0 ? takt_fs_fail(&run->error, (int)result, "write", path) : TAKT_OK);
    (void)takt_fs_close(NULL, file);
    return mapped;
}

/* As a step does: one weight after another, at GGUF's alignment, each to its own place in memory.
 * The sizes are those of a layer of Llama-3-8B as Q4_K_M. */
static void read_weights(bench *run, takt_weight_reader *reader)
{
    static const uint32_t weight_kib[] = {9216, 2304, 3360, 9216, 32256, 32256, 47040};
    const uint64_t lead = 32;
    for (uint64_t done = 0, turn = 0; done < run->tiles * TILE_BYTES; turn++) {
        uint64_t bytes = takt_min((uint64_t)weight_kib[turn % TAKT_COUNT_OF(weight_kib)] << 10,
                                  run->tiles * TILE_BYTES - done);
        unsigned char *memory = tile(run, turn % 2 * (RESIDENT_TILES / 2)) + lead;
        takt_status status =
            takt_weight_reader_start(reader, 0, lead + done, bytes, memory, &run->error);
        must(run, takt_weight_reader_finish(reader, 0, status, &run->error));
        done += bytes;
    }
}

static void time_stream(bench *run)
{
    static takt_weight_reader reader;
    char path[TAKT_PATH_BYTES];
    takt_mapped_file file = make_model(run, path);
    takt_weight_map model = {.files = &file, .file_count = 1};
    takt_weight_reader_reserve(&reader, &run->arena, &model, run->tiles * TILE_BYTES);
    must(run, takt_weight_reader_open(
                  &reader, &model, &(takt_disk_options){.settings = run->settings}, &run->error));
    read_weights(run, &reader); /* every step but the first reads again, and so does fio */
    moment start = now();
    read_weights(run, &reader);
    report(run, "stream", start);
    (void)takt_weight_reader_close(&reader);
    (void)takt_fs_remove(NULL, path);
}

int main(int argc, char **argv)
{
    if (argc != 8) {
        (void)fprintf(
            stderr, "usage: swap_bench FOLDER ENGINE MIB BUFFERS BUFFER_KIB READ_MIB huge|small\n");
        return 2;
    }
    bool huge_pages = strcmp(argv[7], "huge") == 0;
    bench run = {.folder = argv[1],
                 .settings.engine = argv[2],
                 .tiles = takt_max(strtoull(argv[3], NULL, 10), 1),
                 .buffer_count = (uint32_t)strtoul(argv[4], NULL, 10),
                 .buffer_bytes = (uint32_t)strtoul(argv[5], NULL, 10) * 1024,
                 .tiles_per_read =
                     takt_min(takt_max(strtoull(argv[6], NULL, 10), 1), RESIDENT_TILES),
                 .tensors = map(RESIDENT_TILES * MIB, huge_pages)};
    for (uint64_t i = 0; i < RESIDENT_TILES * MIB / sizeof i; i++) {
        uint64_t word = takt_mix(i);
        memcpy(run.tensors + i * sizeof word, &word, sizeof word);
    }
    uint64_t arena_bytes = (uint64_t)run.buffer_count * run.buffer_bytes + 4 * MIB;
    run.arena = takt_arena_over(map(arena_bytes, huge_pages), arena_bytes);
    printf("{");
    time_stream(&run);
    time_swap(&run);
    printf("}\n");
    return 0;
}
