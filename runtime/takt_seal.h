/* The seal: after init, a process gives up all that training does not need. Public.
 *
 *     takt_seal_check, takt_init, takt_load, takt_seal(runtime, NULL, &report, &error), takt_step
 *
 * It binds every thread of the process, for good. Descriptors that are open stay usable. A call
 * that the seal refuses fails with EPERM or EACCES, and kills nothing. */
#ifndef TAKT_SEAL_H
#define TAKT_SEAL_H

#include "takt_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

enum {
    TAKT_SEAL_MEMORY = 1,   /* nothing is paged out, and the arena is resident */
    TAKT_SEAL_SECCOMP = 2,  /* no new memory, process, thread or socket */
    TAKT_SEAL_LANDLOCK = 4, /* no file outside the folders, on any thread */
    TAKT_SEAL_IO_URING = 8, /* no ring but takt's own, which only read and write open files */
    TAKT_SEAL_ALL = 15
};

typedef enum takt_seal_profile {
    TAKT_SEAL_AUTO = 0, /* the default, which is strict */
    TAKT_SEAL_STRICT = 1,
    TAKT_SEAL_LOOSE = 2 /* for a GPU or a network: new memory, threads and sockets are allowed */
} takt_seal_profile;

#define TAKT_SEAL_MAX_CALLS 64

/* All zero gives the defaults. Nothing here needs to outlast the call. */
typedef struct takt_seal_settings {
    takt_seal_profile profile; /* --seal-profile */
    bool required;             /* as TAKT_REQUIRE_SEAL in the configuration: left_out must be 0 */
    uint32_t left_out;         /* --seal-without, as TAKT_SEAL_ bits; io_uring goes with seccomp */

    /* Files and folders that will be opened later, besides the checkpoint folder: a model folder,
     * if the load is yet to come. Links directly in a readable folder are followed. Null entries
     * and paths that lead nowhere are passed over. */
    const char *const *readable;
    size_t readable_count;
    const char *const *writable;
    size_t writable_count;

    /* More system calls to allow, such as SYS_reboot; TAKT_SEAL_MAX_CALLS at most. */
    const long *calls;
    size_t call_count;

    /* Where one process has several runtimes, the rest of them; TAKT_SEAL_MAX_CALLS at most. */
    takt_runtime *const *others;
    size_t other_count;

    takt_log log;          /* is told what holds; may be empty */
    uint64_t names_macros; /* nonzero: errors name a header's macros, and not the flags */

    /* Where runtimes have yet to start, as in takt_tune: all the memory that they will lie in. Its
     * pages are locked as they are touched, and takt_seal overwrites a stack's worth at its end.
     * The process may then still start threads, open descriptors to wait on, and make links in its
     * writable folders, which are made if need be. It gets no io_uring, so disks use libaio. */
    void *block;
    size_t block_bytes;
    uint64_t reserved[1]; /* zero */
} takt_seal_settings;

typedef struct takt_seal_report {
    uint32_t applied;          /* TAKT_SEAL_ bits */
    takt_seal_profile profile; /* strict or loose */
    uint32_t landlock_version; /* of the kernel's interface; 0 for none */
    uint32_t reserved[5];
} takt_seal_report;

/* Fails as takt_seal would, as far as that can be known before any work, and changes nothing.
 * `arena_bytes` is takt_measure's, or 0 before there is a plan, and `has_network` says whether
 * takt_place will have one. `settings` may be null. */
takt_status takt_seal_check(const takt_seal_settings *settings, uint64_t arena_bytes,
                            bool has_network, takt_error *error);

/* Call it once, between tasks, before or after the load. A process that only watches over ranks
 * passes no runtime. `settings` and `report` may be null.
 *
 * It applies every part that is not left out, or fails, which ends the run on all ranks. Parts that
 * the system refuses are TAKT_SYSTEM, with one message for them all; those that were applied before
 * stay. A rank with a GPU or a network is TAKT_INVALID unless the profile is loose. */
takt_status takt_seal(takt_runtime *runtime, const takt_seal_settings *settings,
                      takt_seal_report *report, takt_error *error);

/* "memory", "seccomp", "landlock" or "io_uring" for one TAKT_SEAL_ bit; else null. */
const char *takt_seal_part_name(uint32_t part);

#ifdef __cplusplus
}
#endif
#endif
