/* The seal's seccomp filter: lists of the calls that stay, and their translation into BPF. */
#include <errno.h>
#include <fcntl.h>
#include <sched.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "io/disk/engine.h"
#include "runtime/seal/sealing.h"
#include "runtime/strategy/memory.h"

#if defined(__x86_64__) && !defined(__ILP32__)
#define ARCHITECTURE 0xc000003eU
#elif defined(__aarch64__) && defined(__AARCH64EL__)
#define ARCHITECTURE 0xc00000b7U
#endif

#if defined(ARCHITECTURE) && !TAKT_SANITIZED

/* Numbers that are newer than some toolchains' headers. */
#define CLONE3_CALL 435
#define WATCHDOG_KEEPALIVE 0x80045705U
#define TERMINAL_SETTINGS_2 0x802c542aU

/* clang-format off */
static const uint16_t strict_calls[] = {
    /* Waiting and waking. */
    SYS_futex, SYS_ppoll, SYS_pselect6, SYS_epoll_pwait, SYS_epoll_ctl, SYS_timerfd_settime,
    SYS_nanosleep, SYS_clock_nanosleep, SYS_sched_yield, SYS_restart_syscall, SYS_setitimer,
    /* Descriptors that are open. */
    SYS_read, SYS_write, SYS_readv, SYS_writev, SYS_pread64, SYS_pwrite64, SYS_preadv, SYS_pwritev,
    SYS_lseek, SYS_close, SYS_fstat, SYS_fstatfs, SYS_fsync, SYS_fdatasync, SYS_ftruncate,
    SYS_fallocate, SYS_fadvise64, SYS_flock, SYS_getdents64, SYS_sendto, SYS_recvfrom,
    SYS_io_submit, SYS_io_getevents, SYS_io_pgetevents, SYS_io_destroy,
    /* Paths, which Landlock judges. */
    SYS_openat, SYS_newfstatat, SYS_statx, SYS_mkdirat, SYS_unlinkat, SYS_renameat, SYS_renameat2,
    /* Signals, and facts about the process itself. */
    SYS_rt_sigreturn, SYS_rt_sigprocmask, SYS_rt_sigaction, SYS_rt_sigtimedwait, SYS_rt_sigsuspend,
    SYS_sigaltstack, SYS_clock_gettime, SYS_gettimeofday, SYS_getpid, SYS_getppid, SYS_gettid,
    SYS_getrusage, SYS_getrandom, SYS_geteuid, SYS_sched_getaffinity, SYS_getcwd,
    /* A thread that is still starting, or takes its first robust mutex. */
    SYS_set_robust_list, SYS_rseq, SYS_sched_setscheduler,
    /* Leaving. */
    SYS_munmap, SYS_munlock, SYS_exit, SYS_exit_group,
#ifdef __x86_64__
    SYS_poll, SYS_select, SYS_epoll_wait, SYS_pause, SYS_time, SYS_open, SYS_stat, SYS_lstat,
    SYS_mkdir, SYS_rmdir, SYS_unlink, SYS_rename, SYS_alarm,
#endif
};

/* For runtimes that start under the seal. A ring that is made later could not be told from one
 * without takt's restrictions, while libaio can only ever read and write open files. */
static const uint16_t starting_calls[] = {
    SYS_eventfd2, SYS_epoll_create1, SYS_timerfd_create, SYS_io_setup, SYS_mlock, SYS_sysinfo,
    SYS_symlinkat,
#ifdef __x86_64__
    SYS_symlink,
#endif
};

static const uint16_t loose_calls[] = {
    /* Memory, and sharing it. */
    SYS_mmap, SYS_mremap, SYS_mprotect, SYS_madvise, SYS_brk, SYS_mlock, SYS_msync, SYS_mincore,
    SYS_mbind, SYS_get_mempolicy, SYS_set_mempolicy, SYS_move_pages, SYS_membarrier,
    SYS_memfd_create, SYS_shmget, SYS_shmat, SYS_shmdt, SYS_shmctl, SYS_process_vm_readv,
    SYS_process_vm_writev,
    /* The network. */
    SYS_socket, SYS_socketpair, SYS_bind, SYS_listen, SYS_accept, SYS_accept4, SYS_connect,
    SYS_shutdown, SYS_sendmsg, SYS_recvmsg, SYS_sendmmsg, SYS_recvmmsg, SYS_getsockopt,
    SYS_setsockopt, SYS_getsockname, SYS_getpeername,
    /* Devices and descriptors. */
    SYS_ioctl, SYS_fcntl, SYS_dup, SYS_dup3, SYS_pipe2, SYS_eventfd2, SYS_epoll_create1,
    SYS_timerfd_create, SYS_readlinkat, SYS_faccessat, SYS_statfs,
    /* Threads, and facts about the machine. */
    SYS_prctl, SYS_sched_setaffinity, SYS_sched_getparam, SYS_sched_getscheduler,
    SYS_sched_get_priority_min, SYS_sched_get_priority_max, SYS_getcpu, SYS_prlimit64, SYS_sysinfo,
    SYS_uname, SYS_times, SYS_clock_getres, SYS_getuid, SYS_getgid, SYS_getegid,
#ifdef __x86_64__
    SYS_dup2, SYS_pipe, SYS_epoll_create, SYS_readlink, SYS_access,
#endif
};
/* clang-format on */

/* Calls that stay for one value of one argument. */
typedef struct condition {
    uint16_t call;
    uint16_t argument;
    uint32_t value;
} condition;

static const condition conditions[] = {
    {SYS_fcntl, 1, F_GETFD},
    {SYS_fcntl, 1, F_SETFD},
    {SYS_fcntl, 1, F_GETFL},
    {SYS_fcntl, 1, F_SETFL},
    {SYS_fcntl, 1, F_SETLKW},
    {SYS_ioctl, 1, TIOCGWINSZ},
    {SYS_ioctl, 1, TCGETS},
    {SYS_ioctl, 1, TERMINAL_SETTINGS_2},
    {SYS_ioctl, 1, FIONREAD},
    {SYS_ioctl, 1, WATCHDOG_KEEPALIVE},
    {SYS_madvise, 2, MADV_DONTNEED},
    {SYS_kill, 1, 0}, /* whether another rank lives, and waking it to a failure */
    {SYS_kill, 1, SIGCONT},
    {SYS_tkill, 1, SIGABRT}, /* musl's abort */
};

/* From linux/filter.h and linux/seccomp.h, which a musl toolchain need not have. */
enum {
    LOAD = 0x20,
    IF_EQUAL = 0x15,
    IF_ANY_BIT = 0x45,
    RETURN = 0x06,

    CALL_AT = 0,
    ARCHITECTURE_AT = 4,
    ARGUMENTS_AT = 16,

    ALLOW = 0x7fff0000,
    FAIL_WITH = 0x00050000,
    REFUSE = FAIL_WITH | EPERM,

    SET_FILTER = 1,
    ON_ALL_THREADS = 1
};

typedef struct step {
    uint16_t code;
    uint8_t skip_if, skip_unless;
    uint32_t value;
} step;

/* Room for all lists, the conditions, and the most calls and rings that settings can add. */
enum {
    MAX_STEPS = 1536
};

typedef struct filter {
    step steps[MAX_STEPS];
    uint16_t count;
} filter;

static void emit(filter *program, uint16_t code, uint32_t value, uint8_t skip_unless)
{
    assert(program->count < MAX_STEPS);
    program->steps[program->count++] = (step){code, 0, skip_unless, value};
}

static void load(filter *program, size_t offset)
{
    emit(program, LOAD, (uint32_t)offset, 0);
}

/* Each rule finds the call's number loaded, and leaves it so unless it gives the verdict. */
static void decide(filter *program, uint32_t call, uint32_t verdict)
{
    emit(program, IF_EQUAL, call, 1);
    emit(program, RETURN, verdict, 0);
}

/* Tests the argument's low half, which is all that the kernel reads of those that are named here.
 */
static void allow_if(filter *program, condition when, uint16_t test)
{
    emit(program, IF_EQUAL, when.call, 4);
    load(program, ARGUMENTS_AT + when.argument * sizeof(uint64_t));
    emit(program, test, when.value, 1);
    emit(program, RETURN, ALLOW, 0);
    load(program, CALL_AT);
}

static void allow_ring(filter *program, const takt_disk *disk)
{
    int ring = disk ? takt_engine_ring(disk) : -1;
    if (ring >= 0) {
        allow_if(program, (condition){SYS_io_uring_enter, 0, (uint32_t)ring}, IF_EQUAL);
    }
}

/* Another ring of the process would have none of the restrictions that takt's own have. */
static void allow_rings(filter *program, const takt_sealing *sealing)
{
    enum {
        UNREGISTER_BUFFERS = 1
    };
    if (sealing->settings.left_out & TAKT_SEAL_IO_URING) {
        decide(program, SYS_io_uring_setup, ALLOW);
        decide(program, SYS_io_uring_enter, ALLOW);
        decide(program, SYS_io_uring_register, ALLOW);
    }
    for (size_t i = 0; i < sealing->runtime_count; i++) {
        takt_runtime_view view = takt_runtime_look(sealing->runtimes[i]);
        for (size_t disk = 0; disk < TAKT_COUNT_OF(view.disks); disk++) {
            allow_ring(program, view.disks[disk]);
        }
    }
    allow_if(program, (condition){SYS_io_uring_register, 1, UNREGISTER_BUFFERS}, IF_EQUAL);
}

/* brk has no errors: it answers with the end of the heap, and glibc would take a negative errno
 * for a very large heap. So brk(0), which only asks, stays, and any other gets the answer 0. */
static void freeze_heap(filter *program)
{
    emit(program, IF_EQUAL, SYS_brk, 6);
    load(program, ARGUMENTS_AT);
    emit(program, IF_EQUAL, 0, 3);
    load(program, ARGUMENTS_AT + sizeof(uint32_t));
    decide(program, 0, ALLOW);
    emit(program, RETURN, FAIL_WITH, 0);
}

static void write_filter(filter *program, const takt_sealing *sealing)
{
    /* Another architecture's calls have other numbers. Those of x32 match no rule. */
    load(program, ARCHITECTURE_AT);
    program->steps[program->count++] = (step){IF_EQUAL, 1, 0, ARCHITECTURE};
    emit(program, RETURN, REFUSE, 0);
    load(program, CALL_AT);

    for (size_t i = 0; i < TAKT_COUNT_OF(strict_calls); i++) {
        decide(program, strict_calls[i], ALLOW);
    }
    for (size_t i = 0; i < sealing->settings.call_count; i++) {
        decide(program, (uint32_t)sealing->settings.calls[i], ALLOW);
    }
    allow_rings(program, sealing);
    bool is_loose = sealing->report.profile == TAKT_SEAL_LOOSE;
    for (size_t i = 0; is_loose && i < TAKT_COUNT_OF(loose_calls); i++) {
        decide(program, loose_calls[i], ALLOW);
    }
    if (sealing->settings.block) {
        for (size_t i = 0; i < TAKT_COUNT_OF(starting_calls); i++) {
            decide(program, starting_calls[i], ALLOW);
        }
        allow_if(program, (condition){SYS_madvise, 2, MADV_HUGEPAGE}, IF_EQUAL);
        allow_if(program, (condition){SYS_madvise, 2, TAKT_DONTNEED_LOCKED}, IF_EQUAL);
    }
    if (is_loose || sealing->settings.block) {
        /* A filter cannot see clone3's flags. Told that there is none, libc uses clone. */
        decide(program, CLONE3_CALL, FAIL_WITH | ENOSYS);
        allow_if(program, (condition){SYS_clone, 0, CLONE_THREAD}, IF_ANY_BIT);
    }
    for (size_t i = 0; i < TAKT_COUNT_OF(conditions); i++) {
        allow_if(program, conditions[i], IF_EQUAL);
    }
    allow_if(program, (condition){SYS_kill, 0, (uint32_t)getpid()}, IF_EQUAL);
    allow_if(program, (condition){SYS_tgkill, 0, (uint32_t)getpid()}, IF_EQUAL);
    freeze_heap(program);
    emit(program, RETURN, REFUSE, 0);
}

static takt_status refused_by_kernel(takt_error *error)
{
    return takt_fail(error, TAKT_SYSTEM,
                     "the kernel answers \"%s\"; use one with CONFIG_SECCOMP_FILTER, and no "
                     "emulator",
                     takt_words_errno(errno).text);
}

/* A kernel that takes filters gets as far as reading this one. */
takt_status takt_seal_calls_check(takt_error *error)
{
    return syscall(SYS_seccomp, SET_FILTER, ON_ALL_THREADS, NULL) < 0 && errno != EFAULT
               ? refused_by_kernel(error)
               : TAKT_OK;
}

takt_status takt_seal_calls(takt_sealing *sealing, takt_error *error)
{
    filter program = {0};
    write_filter(&program, sealing);
    long result = prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0);
    if (result == 0) {
        struct {
            unsigned short count;
            const step *steps;
        } text = {program.count, program.steps};
        result = syscall(SYS_seccomp, SET_FILTER, ON_ALL_THREADS, &text);
    }
    if (result > 0) {
        return takt_fail(error, TAKT_SYSTEM,
                         "another thread has a filter of its own; install that on all threads");
    }
    if (result < 0) {
        return refused_by_kernel(error);
    }
    sealing->report.applied |= TAKT_SEAL_IO_URING & ~sealing->settings.left_out;
    return TAKT_OK;
}

#else

takt_status takt_seal_calls_check(takt_error *error)
{
    return takt_fail(error, TAKT_SYSTEM, "%s",
                     TAKT_SANITIZED ? "a sanitizer needs the calls that it refuses; build without"
                                    : "takt has no list for this processor; use x86-64 or aarch64");
}

takt_status takt_seal_calls(takt_sealing *sealing, takt_error *error)
{
    (void)sealing;
    return takt_seal_calls_check(error);
}

#endif
