/* A whole training run in one process: all its ranks are ticked from the calling thread. */
#ifndef TAKT_TEST_RUN_H
#define TAKT_TEST_RUN_H

#include "takt.h"
#include "takt_llama.h"
#include "test/support/sim_disk.h"
#include "test/support/test.h"

enum {
    TEST_MAX_RANKS = 64,
    TEST_LOG_BYTES = 8192
};

/* Seeded data. The cursor counts sequences, so they are the same on any layout. */
typedef struct test_feed {
    uint32_t vocabulary;
    uint64_t available; /* sequences; past them the callback answers `beyond` */
    takt_status beyond;
    uint64_t asked_for; /* the first sequence of the latest call */
    uint64_t calls;
} test_feed;

typedef struct test_rank {
    takt_runtime *runtime; /* null while it is closed */
    takt_status outcome;   /* of its latest task */
    takt_error error;
    void *memory;
} test_rank;

typedef struct test_run {
    takt_config config;
    takt_start start;
    takt_llama llama;
    test_feed feed;
    sim_disk *disk; /* destroyed with the run */

    void *scratch;
    takt_plan *plan;
    int world;
    uint32_t rank_count;
    test_rank ranks[TEST_MAX_RANKS];
    takt_error error;
    char log[TEST_LOG_BYTES]; /* the lines since the run was opened, as far as they fit */
    uint64_t reported_step;   /* the newest that the log has called saved */

    /* Waits a little, and sets the bit of each rank to tick. By default, on their descriptors. */
    uint64_t (*wait)(struct test_run *run);
} test_run;

/* What must repeat bit for bit. */
typedef struct test_result {
    uint64_t steps, digest;
    double loss, grad_norm, learning_rate;
} test_result;

/* One rank, a Llama of four tiny layers, and endless data. A test that ends early leaks the run,
 * so that its threads keep their memory. */
test_run *test_run_create(void);
void test_run_destroy(test_run *run);

/* Closes the run, and sets the configuration back to what a new one has, keeping the disk. */
void test_run_reset(test_run *run);

void test_run_use_llama(test_run *run, takt_llama_shape shape);

/* Replaces the run's simulated disk, and sets "swap" and "checkpoints" on it as its folders. */
void test_run_use_disk(test_run *run, sim_disk *disk);

/* These leave a failure's message in run->error. To open is to compile and init every rank. */
takt_status test_run_compile(test_run *run);
takt_status test_run_init(test_run *run, uint32_t rank);
takt_status test_run_open(test_run *run);

/* Where test_run_init would put a rank: in exactly its measured bytes, which are not zero. */
takt_place test_run_place(test_run *run, uint32_t rank);

/* Ticks until every open rank has ended the task that it began. Ends the test unless all have the
 * same outcome, or all a failure, or if that takes a minute. */
takt_status test_run_finish(test_run *run);

/* Begins a task, such as takt_step_begin, on every open rank. test_run_do also finishes it. */
void test_run_begin(test_run *run, void (*begin)(takt_runtime *runtime));
takt_status test_run_do(test_run *run, void (*begin)(takt_runtime *runtime));
takt_status test_run_load(test_run *run);

/* Opens and loads the run unless it is open, and steps until it has done this many in all. */
takt_status test_run_train(test_run *run, uint64_t steps);

/* Trains likewise and takes the digest, all of which must succeed, with all ranks agreeing. */
test_result test_run_result(test_run *run, uint64_t steps);

takt_statistics test_run_statistics(const test_run *run, uint32_t rank);

/* False if any takt_close was. */
bool test_run_close(test_run *run);

/* Prints both unless they have the same bits. */
bool test_same_result(test_result one, test_result other);

/* The environment variable's value, or `usual` without it. Long targets raise counts this way. */
uint64_t test_count_of(const char *variable, uint64_t usual);

/* Changes test_seed, so that a failure among many seeds prints the one that replays it at once. */
void test_set_seed(uint64_t seed);

#endif
