/* Applying the seal's parts in order, or saying which the system refuses. */
#include "runtime/seal/sealing.h"

#include <errno.h>
#include <inttypes.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "board/thread.h"

enum {
    LOCK_ON_FAULT = 1 /* MLOCK_ONFAULT, which not every C library has */
};

static const struct {
    char name[12];
    char macro[20];
    char deed[36];
} parts[] = {
    {"memory", "TAKT_SEAL_MEMORY", "lock memory"},
    {"seccomp", "TAKT_SEAL_SECCOMP", "filter system calls with seccomp"},
    {"landlock", "TAKT_SEAL_LANDLOCK", "confine files with Landlock"},
    {"io_uring", "TAKT_SEAL_IO_URING", ""},
};

const char *takt_seal_part_name(uint32_t part)
{
    for (unsigned i = 0; i < TAKT_COUNT_OF(parts); i++) {
        if (part == 1U << i) {
            return parts[i].name;
        }
    }
    return NULL;
}

static void append_parts(takt_error *text, uint32_t bits, bool as_macros, const char *separator)
{
    const char *lead = "";
    for (unsigned i = 0; i < TAKT_COUNT_OF(parts); i++) {
        if (bits & 1U << i) {
            takt_error_append(text, "%s%s", lead, as_macros ? parts[i].macro : parts[i].name);
            lead = separator;
        }
    }
}

/* The words are the same on every rank, so that they are said once. */
static takt_status refuse_memory(int refusal, takt_error *error)
{
    struct rlimit limit = {RLIM_INFINITY, RLIM_INFINITY};
    (void)getrlimit(RLIMIT_MEMLOCK, &limit);
    if (limit.rlim_cur != RLIM_INFINITY && (refusal == ENOMEM || refusal == EPERM)) {
        return takt_fail(error, TAKT_SYSTEM,
                         "locked memory is limited to %" PRIu64
                         " bytes; raise that (ulimit -l) or grant CAP_IPC_LOCK",
                         (uint64_t)limit.rlim_cur);
    }
    return takt_fail(error, TAKT_SYSTEM, "locking it fails with \"%s\"; leave the system more",
                     takt_words_errno(refusal).text);
}

/* Only the kernel knows whether a capability counts here. Addresses that cannot be touched are
 * held against the limit, and take no memory. */
static takt_status check_memory(const takt_sealing *sealing, takt_error *error)
{
    size_t bytes = (size_t)takt_max(sealing->arena_bytes, 1);
    long address =
        syscall(SYS_mmap, NULL, bytes, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_LOCKED, -1, 0L);
    if (address != -1) {
        (void)syscall(SYS_munmap, address, bytes);
        return TAKT_OK;
    }
    return errno == EAGAIN || errno == EPERM ? refuse_memory(EPERM, error) : TAKT_OK;
}

/* Arenas become resident now. Other mappings may be large and hardly used, such as scratch memory,
 * so their pages are locked as they are touched. A driver reserves addresses by the terabyte, which
 * would count against the limit, and pins what it needs by itself. */
static takt_status seal_memory(takt_sealing *sealing, takt_error *error)
{
    bool whole = sealing->report.profile == TAKT_SEAL_STRICT && !TAKT_SANITIZED;
    long result = whole ? syscall(SYS_mlockall, MCL_CURRENT | MCL_ONFAULT) : 0;
    int refusal = result < 0 ? errno : 0;
    for (size_t i = 0; i < sealing->runtime_count; i++) {
        const takt_arena *arena = takt_runtime_look(sealing->runtimes[i]).arena;
        if (syscall(SYS_mlock, arena->base, (size_t)arena->used) < 0) {
            refusal = errno;
        }
    }
    const takt_seal_settings *settings = &sealing->settings;
    if (!whole && settings->block &&
        syscall(SYS_mlock2, settings->block, settings->block_bytes, LOCK_ON_FAULT) < 0) {
        refusal = errno;
    }
    return refusal == 0 ? TAKT_OK : refuse_memory(refusal, error);
}

static takt_status gather(takt_sealing *sealing, takt_runtime *runtime, takt_error *error)
{
    takt_seal_settings *settings = &sealing->settings;
    bool counts_fit =
        settings->call_count <= TAKT_SEAL_MAX_CALLS && settings->other_count <= TAKT_SEAL_MAX_CALLS;
    for (size_t i = 0; i <= (counts_fit ? settings->other_count : 0); i++) {
        takt_runtime *next = i == 0 ? runtime : settings->others[i - 1];
        if (next) {
            takt_runtime_view view = takt_runtime_look(next);
            assert(view.is_idle);
            sealing->runtimes[sealing->runtime_count++] = next;
            sealing->has_drivers |= takt_board_has_device() || view.has_network;
            settings->required |= (view.config->require & TAKT_REQUIRE_SEAL) != 0;
        }
    }
    if (!counts_fit || (unsigned)settings->profile > TAKT_SEAL_LOOSE ||
        settings->left_out > TAKT_SEAL_ALL) {
        return takt_fail(error, TAKT_INVALID,
                         "a seal takes a takt_seal_profile, TAKT_SEAL_ bits, and up to %d more "
                         "calls and runtimes",
                         TAKT_SEAL_MAX_CALLS);
    }
    if (settings->required && settings->left_out) {
        return takt_fail(error, TAKT_INVALID,
                         "--require seal means every part, and --seal-without leaves one out; drop "
                         "one of them");
    }
    sealing->report.profile =
        settings->profile == TAKT_SEAL_LOOSE ? TAKT_SEAL_LOOSE : TAKT_SEAL_STRICT;
    sealing->report.landlock_version = takt_landlock_version();
    return TAKT_OK;
}

static takt_status try_part(takt_sealing *sealing, uint32_t part, bool applies, takt_error *error)
{
    if (part == TAKT_SEAL_MEMORY) {
        return applies ? seal_memory(sealing, error) : check_memory(sealing, error);
    }
    if (part == TAKT_SEAL_SECCOMP) {
        return applies ? takt_seal_calls(sealing, error) : takt_seal_calls_check(error);
    }
    takt_status status = takt_seal_files_check(sealing, error);
    return status == TAKT_OK && applies ? takt_seal_files(sealing, error) : status;
}

static void append_way_out(const takt_seal_settings *settings, uint32_t missing, takt_error *error)
{
    bool macros = settings->names_macros != 0;
    const takt_phrase name = takt_named(macros ? "TAKT_SEAL_WITHOUT" : "--seal-without");
    takt_error_append(error, "; or, for a weaker seal, ");
    if (settings->required) {
        takt_error_append(error, "drop %s and ",
                          takt_named(macros ? "TAKT_REQUIRE_SEAL" : "--require seal").text);
    }
    takt_error_append(error, "add %s",
                      takt_named(settings->left_out ? ""
                                 : macros           ? "#define TAKT_SEAL_WITHOUT ("
                                                    : "--seal-without ")
                          .text);
    append_parts(error, missing, macros, macros ? " | " : ",");
    if (settings->left_out) {
        takt_error_append(error, " to %s", name.text);
    } else if (macros) {
        takt_error_append(error, ")");
    }
}

/* After a refusal the other parts are only checked, so that one message has all that is missing. */
static takt_status try_parts(takt_sealing *sealing, bool applies, takt_error *error)
{
    /* Seccomp comes last, since it refuses the calls that the others make. */
    static const uint8_t order[] = {0, 2, 1};
    const takt_seal_settings *settings = &sealing->settings;
    takt_error found = {0};
    if (sealing->has_drivers && sealing->report.profile != TAKT_SEAL_LOOSE) {
        takt_error_set(&found, TAKT_INVALID,
                       "a GPU's driver and MPI need new memory, threads and sockets, which the "
                       "strict seal refuses; add %s",
                       takt_named(settings->names_macros
                                      ? "#define TAKT_SEAL_PROFILE TAKT_SEAL_LOOSE"
                                      : "--seal-profile loose")
                           .text);
    }
    uint32_t missing = 0;
    for (size_t i = 0; i < TAKT_COUNT_OF(order); i++) {
        uint32_t part = 1U << order[i];
        bool now = applies && found.status == TAKT_OK;
        takt_error why;
        if (settings->left_out & part) {
            continue;
        }
        if (try_part(sealing, part, now, &why) == TAKT_OK) {
            sealing->report.applied |= now ? part : 0;
            continue;
        }
        takt_error_append(&found, "%sthe seal cannot %s: %s", found.status == TAKT_OK ? "" : "; ",
                          parts[order[i]].deed, why.message);
        found.status = found.status == TAKT_OK ? TAKT_SYSTEM : found.status;
        missing |= part;
    }
    if (missing) {
        append_way_out(settings, missing, &found);
    }
    if (found.status != TAKT_OK) {
        *error = found;
    }
    return found.status;
}

takt_status takt_seal_check(const takt_seal_settings *settings, uint64_t arena_bytes,
                            bool has_network, takt_error *error)
{
    takt_sealing sealing = {.settings = settings ? *settings : (takt_seal_settings){0},
                            .has_drivers = has_network || takt_board_has_device(),
                            .arena_bytes = arena_bytes};
    takt_status status = gather(&sealing, NULL, error);
    return status == TAKT_OK ? try_parts(&sealing, false, error) : status;
}

static void log_parts(const takt_sealing *sealing)
{
    const takt_seal_report *report = &sealing->report;
    takt_error list = {0};
    append_parts(&list, report->applied, false, ", ");
    takt_log_format(&sealing->settings.log, TAKT_LOG_INFO, "sealed with the %s profile: %s",
                    report->profile == TAKT_SEAL_LOOSE ? "loose" : "strict",
                    report->applied ? list.message : "nothing");
}

static void do_nothing(void *context)
{
    (void)context;
}

/* libc keeps a few bytes for each thread in its heap, which the first thread makes and the seal
 * keeps from growing. */
static takt_status rehearse_thread(const takt_seal_settings *settings, takt_error *error)
{
    takt_arena arena = takt_arena_measuring();
    takt_thread thread;
    takt_thread_reserve(&thread, &arena);
    uint64_t bytes = takt_min(arena.used + TAKT_ARENA_ALIGNMENT, settings->block_bytes);
    arena = takt_arena_over((char *)settings->block + settings->block_bytes - bytes, bytes);
    takt_thread_reserve(&thread, &arena);
    if (!thread.stack) {
        return takt_fail(error, TAKT_NO_SPACE,
                         "the seal's block of %zu bytes has no room even for a thread's stack",
                         settings->block_bytes);
    }
    takt_status status = takt_thread_start(&thread, do_nothing, NULL, false, error);
    takt_thread_join(&thread);
    return status;
}

static void end_runs(const takt_sealing *sealing, const takt_error *error)
{
    for (size_t i = 0; i < sealing->runtime_count; i++) {
        takt_runtime_fail(sealing->runtimes[i], error);
    }
}

takt_status takt_seal(takt_runtime *runtime, const takt_seal_settings *settings,
                      takt_seal_report *report, takt_error *error)
{
    takt_sealing sealing = {.settings = settings ? *settings : (takt_seal_settings){0}};
    takt_status status = gather(&sealing, runtime, error);
    if (status == TAKT_OK && sealing.settings.block) {
        status = rehearse_thread(&sealing.settings, error);
    }
    if (status == TAKT_OK) {
        status = try_parts(&sealing, true, error);
    }
    if (status == TAKT_OK) {
        log_parts(&sealing);
    } else {
        end_runs(&sealing, error);
    }
    if (report) {
        *report = sealing.report;
    }
    return status;
}
