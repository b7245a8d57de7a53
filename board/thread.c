#include "board/thread.h"

#include <fenv.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "arena/poison.h"
#include "takt_config.h"

#ifdef __x86_64__
#include <xmmintrin.h>
#endif

/* From linux/futex.h, which a musl toolchain need not have. */
enum {
    FUTEX_WAIT_OPERATION = 0,
    FUTEX_WAKE_OPERATION = 1
};

/* libc puts every library's thread-local data on every thread's stack. NVIDIA's have 133 KiB. */
#ifdef TAKT_CUDA
#define LIBRARIES_STACK_BYTES 196608
#else
#define LIBRARIES_STACK_BYTES 0
#endif

typedef enum mail {
    MAIL_NOBODY,
    MAIL_NONE,
    MAIL_WAITING,
    MAIL_OPENED
} mail;

typedef struct takt_mailbox {
    struct takt_mailbox *next;
    takt_bell *_Atomic bell;
    _Atomic mail state;
    bool (*run)(void *context);
    void *context;
    bool answer;
} takt_mailbox;

static void set_float_mode(void)
{
    (void)fesetenv(FE_DFL_ENV);
#if defined(__x86_64__)
    enum {
        FLUSH_RESULTS = 0x8000,
        FLUSH_INPUTS = 0x40
    };
    _mm_setcsr(_mm_getcsr() | FLUSH_RESULTS | FLUSH_INPUTS);
#elif defined(__aarch64__)
    uint64_t control = 0;
    __asm__ volatile("mrs %0, fpcr" : "=r"(control));
    __asm__ volatile("msr fpcr, %0" : : "r"(control | (1U << 24)));
#endif
}

static void *enter(void *argument)
{
    takt_thread *thread = argument;
    set_float_mode();
    if (thread->defers) {
        /* Otherwise waking it could cost the ticking thread a whole time slice. A refusal only
         * costs that latency. */
        (void)pthread_setschedparam(pthread_self(), SCHED_BATCH, &(struct sched_param){0});
    }
    thread->run(thread->context);
    return NULL;
}

void takt_thread_reserve_stack(takt_thread *thread, takt_arena *arena, uint32_t own_bytes)
{
    uint32_t stack_bytes = own_bytes + LIBRARIES_STACK_BYTES;
    takt_mailbox *mailbox = takt_arena_array(arena, TAKT_PURPOSE_STACKS, 1, sizeof *mailbox);
    if (mailbox) {
        mailbox->next = arena->mailboxes;
        arena->mailboxes = mailbox;
    }
    *thread = (takt_thread){
        .mailbox = mailbox,
        .stack = takt_arena_take(arena, TAKT_PURPOSE_STACKS, stack_bytes, TAKT_ARENA_ALIGNMENT),
        .stack_bytes = stack_bytes,
    };
}

void takt_thread_reserve(takt_thread *thread, takt_arena *arena)
{
    takt_thread_reserve_stack(thread, arena, TAKT_STACK_BYTES);
}

takt_status takt_thread_start(takt_thread *thread, void (*run)(void *context), void *context,
                              bool defers, takt_error *error)
{
    thread->run = run;
    thread->context = context;
    thread->defers = defers;

    /* The thread inherits this mask, so the host program's handlers stay on its own threads. */
    sigset_t blocked;
    sigset_t before;
    (void)sigfillset(&blocked);
    static const int faults[] = {SIGSEGV, SIGBUS, SIGILL, SIGFPE, SIGSYS, SIGABRT};
    for (size_t i = 0; i < TAKT_COUNT_OF(faults); i++) {
        (void)sigdelset(&blocked, faults[i]);
    }
    (void)pthread_sigmask(SIG_SETMASK, &blocked, &before);

    pthread_attr_t attributes;
    (void)pthread_attr_init(&attributes);
    int failure = pthread_attr_setstack(&attributes, thread->stack, thread->stack_bytes);
    if (failure == 0) {
        failure = pthread_create(&thread->handle, &attributes, enter, thread);
    }
    (void)pthread_attr_destroy(&attributes);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    if (failure != 0) {
        return takt_fail(error, TAKT_SYSTEM,
                         "cannot start a thread: %s; lower --threads or raise the limit on "
                         "processes (ulimit -u)",
                         takt_words_errno(failure).text);
    }
    thread->started = true;
    atomic_store(&thread->mailbox->state, MAIL_NONE);
    return TAKT_OK;
}

static void forget(takt_thread *thread)
{
    thread->started = false;
    atomic_store(&thread->mailbox->state, MAIL_NOBODY);
    takt_unpoison(thread->stack, thread->stack_bytes);
}

void takt_thread_join(takt_thread *thread)
{
    if (thread->started) {
        (void)pthread_join(thread->handle, NULL);
        forget(thread);
    }
}

bool takt_thread_join_within(takt_thread *thread, uint32_t timeout_ms)
{
    if (!thread->started) {
        return true;
    }
    struct timespec deadline;
    (void)clock_gettime(CLOCK_REALTIME, &deadline);
    long nanoseconds = deadline.tv_nsec + (long)(timeout_ms % 1000) * 1000000;
    deadline.tv_sec += timeout_ms / 1000 + nanoseconds / 1000000000;
    deadline.tv_nsec = nanoseconds % 1000000000;
    if (pthread_timedjoin_np(thread->handle, NULL, &deadline) != 0) {
        return false;
    }
    forget(thread);
    return true;
}

uint32_t takt_bell_listen(takt_bell *bell)
{
    return atomic_load(&bell->rings);
}

static void sleep_on(takt_bell *bell, uint32_t heard, const struct timespec *limit)
{
    atomic_fetch_add(&bell->sleepers, 1);
    (void)syscall(SYS_futex, &bell->rings, FUTEX_WAIT_OPERATION, heard, limit, NULL, 0);
    atomic_fetch_sub(&bell->sleepers, 1);
}

void takt_bell_wait(takt_bell *bell, uint32_t heard)
{
    sleep_on(bell, heard, NULL);
}

static void relax(void)
{
#if defined(__x86_64__)
    __builtin_ia32_pause();
#elif defined(__aarch64__)
    __asm__ volatile("yield");
#endif
}

void takt_bell_wait_awake(takt_bell *bell, uint32_t heard)
{
    enum {
        AWAKE_NS = 4000000,
        SPINS_PER_YIELD = 128
    };
    for (uint64_t start = takt_clock_ns(); takt_clock_ns() - start < AWAKE_NS;
         (void)sched_yield()) {
        for (int spin = 0; spin < SPINS_PER_YIELD; spin++) {
            if (takt_bell_listen(bell) != heard) {
                return;
            }
            relax();
        }
    }
    takt_bell_wait(bell, heard);
}

void takt_bell_wait_within(takt_bell *bell, uint32_t heard, uint32_t microseconds)
{
    sleep_on(bell, heard,
             &(struct timespec){microseconds / 1000000, (long)(microseconds % 1000000) * 1000});
}

void takt_bell_ring(takt_bell *bell)
{
    atomic_fetch_add(&bell->rings, 1);
    if (atomic_load(&bell->sleepers) > 0) {
        (void)syscall(SYS_futex, &bell->rings, FUTEX_WAKE_OPERATION, INT_MAX, NULL, NULL, 0);
    }
}

void takt_thread_serve(const takt_thread *thread, takt_bell *bell)
{
    takt_mailbox *mailbox = thread->mailbox;
    atomic_store_explicit(&mailbox->bell, bell, memory_order_release);
    mail waiting = MAIL_WAITING;
    if (atomic_load(&mailbox->state) == waiting &&
        atomic_compare_exchange_strong(&mailbox->state, &waiting, MAIL_OPENED)) {
        mailbox->answer = mailbox->run(mailbox->context);
        atomic_store(&mailbox->state, MAIL_NONE);
    }
}

uint32_t takt_threads_ask(const takt_arena *arena, bool (*run)(void *context), void *context,
                          uint32_t timeout_ms)
{
    uint64_t deadline_ns = takt_clock_ns() + (uint64_t)timeout_ms * 1000000;
    uint32_t count = 0;
    for (takt_mailbox *mailbox = arena->mailboxes; mailbox; mailbox = mailbox->next) {
        mailbox->run = run;
        mailbox->context = context;
        mailbox->answer = false;
        mail none = MAIL_NONE;
        bool posted = atomic_compare_exchange_strong(&mailbox->state, &none, MAIL_WAITING);
        while (posted && atomic_load(&mailbox->state) != MAIL_NONE) {
            takt_bell *bell = atomic_load(&mailbox->bell);
            if (bell) {
                takt_bell_ring(bell);
            }
            (void)nanosleep(&(struct timespec){.tv_nsec = 100000}, NULL);
            mail waiting = MAIL_WAITING;
            if (takt_clock_ns() > deadline_ns) {
                (void)atomic_compare_exchange_strong(&mailbox->state, &waiting, MAIL_NONE);
            }
        }
        count += mailbox->answer;
    }
    return count;
}

uint64_t takt_clock_ns(void)
{
    struct timespec now;
    (void)clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}
