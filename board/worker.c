#include "board/worker.h"

#include <errno.h>
#include <sys/eventfd.h>

#include "takt_config.h"

void takt_wake(int descriptor)
{
    int saved = errno;
    (void)eventfd_write(descriptor, 1);
    errno = saved;
}

void takt_counter_init(takt_counter *counter, int descriptor)
{
    atomic_init(&counter->count, 0);
    atomic_init(&counter->alarm, TAKT_NEVER);
    counter->descriptor = descriptor;
}

/* Each side stores its own value and then loads the other's, so one of them sees both. */
static void sound_if_due(takt_counter *counter)
{
    uint64_t alarm = atomic_load(&counter->alarm);
    if (alarm <= atomic_load(&counter->count) &&
        atomic_compare_exchange_strong(&counter->alarm, &alarm, TAKT_NEVER)) {
        takt_wake(counter->descriptor);
    }
}

void takt_counter_add(takt_counter *counter, uint64_t amount)
{
    atomic_fetch_add(&counter->count, amount);
    sound_if_due(counter);
}

uint64_t takt_counter_read(const takt_counter *counter)
{
    return atomic_load(&counter->count);
}

void takt_counter_alarm(takt_counter *counter, uint64_t count)
{
    atomic_store(&counter->alarm, count);
    sound_if_due(counter);
}

static void work(void *context)
{
    takt_worker *worker = context;
    if (worker->attend) {
        worker->attend(worker->context, true);
    }
    for (bool willing = true;;) {
        uint32_t heard = takt_bell_listen(&worker->bell);
        if (atomic_load(&worker->stopping)) {
            break;
        }
        takt_thread_serve(&worker->thread, &worker->bell);
        if (!willing || takt_worker_is_idle(worker)) {
            if (worker->idle) {
                worker->idle(worker);
            }
            takt_bell_wait(&worker->bell, heard);
        } else if (!worker->run(worker->context, takt_counter_read(&worker->done))) {
            willing = false;
            takt_wake(worker->done.descriptor);
        }
    }
    if (worker->attend) {
        worker->attend(worker->context, false);
    }
}

void takt_worker_reserve(takt_worker *worker, takt_arena *arena)
{
    *worker = (takt_worker){0};
    takt_thread_reserve(&worker->thread, arena);
}

void takt_worker_reserve_small(takt_worker *worker, takt_arena *arena)
{
    *worker = (takt_worker){0};
    takt_thread_reserve_stack(&worker->thread, arena, TAKT_SMALL_STACK_BYTES);
}

takt_status takt_worker_start(takt_worker *worker, int descriptor, bool defers, takt_error *error)
{
    takt_counter_init(&worker->done, descriptor);
    return takt_thread_start(&worker->thread, work, worker, defers, error);
}

void takt_worker_release(takt_worker *worker)
{
    atomic_fetch_add(&worker->released, 1);
    takt_bell_ring(&worker->bell);
}

bool takt_worker_is_idle(const takt_worker *worker)
{
    return takt_counter_read(&worker->done) == atomic_load(&worker->released);
}

void takt_worker_stop(takt_worker *worker)
{
    atomic_store(&worker->stopping, true);
    takt_bell_ring(&worker->bell);
}

bool takt_fault_note(takt_fault *fault, takt_status status)
{
    if (status != TAKT_OK) {
        fault->error.status = status;
        atomic_store(&fault->happened, true);
    }
    return status == TAKT_OK;
}

takt_status takt_fault_check(const takt_fault *fault, takt_error *error)
{
    if (!atomic_load(&fault->happened)) {
        return TAKT_OK;
    }
    *error = fault->error;
    return error->status;
}
