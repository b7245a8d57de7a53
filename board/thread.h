/* Threads on stacks from the arena, and the bell that they sleep on. */
#ifndef TAKT_BOARD_THREAD_H
#define TAKT_BOARD_THREAD_H

#include <pthread.h>
#include <stdatomic.h>

#include "arena/arena.h"

typedef struct takt_thread {
    void *stack;
    void (*run)(void *context);
    void *context;
    pthread_t handle;
    bool defers;
    bool started;
    uint32_t stack_bytes;
    struct takt_mailbox *mailbox;
} takt_thread;

void takt_thread_reserve(takt_thread *thread, takt_arena *arena);

/* For a thread that runs no kernel. It keeps what a build adds, as for thread-local data, and
 * is never below the 128 KiB that glibc asks for on aarch64. */
#define TAKT_SMALL_STACK_BYTES (TAKT_STACK_BYTES > 196608 ? TAKT_STACK_BYTES - 65536 : 131072)

/* With another size than TAKT_STACK_BYTES. The board's libraries get their room beside it. */
void takt_thread_reserve_stack(takt_thread *thread, takt_arena *arena, uint32_t own_bytes);

/* The thread has every asynchronous signal blocked, rounds to nearest and flushes denormals to
 * zero, whatever its creator does. One that `defers` never preempts the thread that wakes it.
 * *thread must stay in place until it is joined. */
takt_status takt_thread_start(takt_thread *thread, void (*run)(void *context), void *context,
                              bool defers, takt_error *error);

/* Waits for `run` to return. Does nothing for a thread that was not started. */
void takt_thread_join(takt_thread *thread);

/* As takt_thread_join, but false, with the thread still running, after this long. */
bool takt_thread_join_within(takt_thread *thread, uint32_t timeout_ms);

/* Wakes sleepers, in other processes too if it lies in shared memory. All zero is ready for use.
 * To wait for a condition: listen, test the condition, then wait with what listen returned. */
typedef struct takt_bell {
    _Atomic uint32_t rings;
    _Atomic uint32_t sleepers;
} takt_bell;

uint32_t takt_bell_listen(takt_bell *bell);

/* Returns once the bell has rung since `heard`, and may return sooner. */
void takt_bell_wait(takt_bell *bell, uint32_t heard);

/* The same, for a thread that computes. For the first milliseconds it keeps its core awake, and
 * gives way to any thread that wants it. A hypervisor tends to wake a virtual CPU beside the one
 * that called it, so threads that sleep between kernels end up as two halves of one core. */
void takt_bell_wait_awake(takt_bell *bell, uint32_t heard);

/* As takt_bell_wait, for at most this long. */
void takt_bell_wait_within(takt_bell *bell, uint32_t heard, uint32_t microseconds);

/* Makes no system call when nobody sleeps. */
void takt_bell_ring(takt_bell *bell);

/* Some things only a thread can do for itself. A thread calls this in its loop, between listening
 * to the bell that it sleeps on when idle and waiting for it. */
void takt_thread_serve(const takt_thread *thread, takt_bell *bell);

/* Has each running thread with a stack in the arena call `run`, and counts those for which that
 * returns true. One that has not begun to after `timeout_ms` never will. */
uint32_t takt_threads_ask(const takt_arena *arena, bool (*run)(void *context), void *context,
                          uint32_t timeout_ms);

/* The monotonic clock, which all ranks on a machine share. */
uint64_t takt_clock_ns(void);

#endif
