/* A thread that runs numbered pieces of work in order, and the counter that others watch it by. */
#ifndef TAKT_BOARD_WORKER_H
#define TAKT_BOARD_WORKER_H

#include "board/thread.h"

#define TAKT_NEVER UINT64_MAX

/* A count that one thread raises, and that makes an eventfd readable at a chosen value. */
typedef struct takt_counter {
    _Atomic uint64_t count;
    _Atomic uint64_t alarm;
    int descriptor;
} takt_counter;

void takt_counter_init(takt_counter *counter, int descriptor);
void takt_counter_add(takt_counter *counter, uint64_t amount);
uint64_t takt_counter_read(const takt_counter *counter);

/* Replaces the alarm, which goes off once, at once if the count is there. TAKT_NEVER clears it. */
void takt_counter_alarm(takt_counter *counter, uint64_t count);

/* Makes an eventfd readable. Safe in a signal handler. */
void takt_wake(int descriptor);

typedef struct takt_worker {
    takt_thread thread;
    takt_bell bell;
    takt_counter done;
    _Atomic uint64_t released;
    atomic_bool stopping;
    /* Does the work with this number, perhaps more that has been released, and adds that to
     * `done`. False gives up, and no more work is started. */
    bool (*run)(void *context, uint64_t number);
    /* May be null. Called on the thread before any work, and with false before it ends. */
    void (*attend)(void *context, bool arriving);
    /* May be null. Called when there is no work, before each sleep; ringing `bell` ends one. */
    void (*idle)(const struct takt_worker *worker);
    void *context;
} takt_worker;

void takt_worker_reserve(takt_worker *worker, takt_arena *arena);

/* For one that runs no kernel, and needs less stack. */
void takt_worker_reserve_small(takt_worker *worker, takt_arena *arena);

/* Set the callbacks and `context` first. `descriptor` is the eventfd of the `done` counter, and
 * is also woken when the worker gives up. */
takt_status takt_worker_start(takt_worker *worker, int descriptor, bool defers, takt_error *error);

/* Lets the worker do one more piece. */
void takt_worker_release(takt_worker *worker);

bool takt_worker_is_idle(const takt_worker *worker);

/* No more work is started. Join the thread afterwards. */
void takt_worker_stop(takt_worker *worker);

/* The first failure on a worker's thread, for the ticking thread to find. */
typedef struct takt_fault {
    atomic_bool happened;
    takt_error error; /* the worker's own until `happened` is set */
} takt_fault;

/* Yields whether the status is TAKT_OK. */
bool takt_fault_note(takt_fault *fault, takt_status status);
takt_status takt_fault_check(const takt_fault *fault, takt_error *error);

#endif
