/* The seal's Landlock rules, and binding every thread to them. */
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "board/thread.h"
#include "runtime/seal/sealing.h"

/* From linux/landlock.h, of which a toolchain has an older version than the kernel, or none. */
enum {
    CREATE_RULESET_CALL = 444,
    ADD_RULE_CALL = 445,
    RESTRICT_SELF_CALL = 446,
    ASK_VERSION = 1,
    PATH_BENEATH = 1,
    ALL_THREADS = 1 << 3,
    ALL_THREADS_VERSION = 8,

    WRITE_FILE = 1 << 1,
    READ_FILE = 1 << 2,
    READ_FOLDER = 1 << 3,
    REMOVE_FOLDER = 1 << 4,
    REMOVE_FILE = 1 << 5,
    MAKE_FOLDER = 1 << 7,
    MAKE_FILE = 1 << 8,
    MAKE_LINK = 1 << 12,
    REFER = 1 << 13,       /* version 2 */
    TRUNCATE = 1 << 14,    /* version 3 */
    DEVICE_IOCTL = 1 << 15 /* version 5 */
};

enum {
    READING = READ_FILE | READ_FOLDER,
    WRITING = READING | WRITE_FILE | REMOVE_FOLDER | REMOVE_FILE | MAKE_FOLDER | MAKE_FILE | REFER |
              TRUNCATE | DEVICE_IOCTL,
    OF_A_FILE = READ_FILE | WRITE_FILE | TRUNCATE | DEVICE_IOCTL
};

typedef struct ruleset {
    int descriptor;
    uint64_t known; /* the rights that this kernel can deny */
    int refusal;    /* of a rule */
    int folder;     /* the one that is being listed */
} ruleset;

/* What CUDA, NCCL and MPI open after init: libraries, the machine's layout, and devices. */
static const char driver_reads[][12] = {"/proc", "/sys", "/etc", "/usr", "/lib", "/lib64", "/opt"};
static const char driver_devices[][12] = {"nvidia",  "infiniband", "gdrdrv", "shm",
                                          "urandom", "null",       "zero"};

static void allow_at(ruleset *rules, int folder, const char *path, uint64_t rights)
{
    int file = path ? openat(folder, path, O_PATH | O_CLOEXEC) : -1;
    struct stat facts;
    if (file < 0 || fstat(file, &facts) != 0) {
        rules->refusal = path && (errno == EMFILE || errno == ENFILE) ? errno : rules->refusal;
    } else {
        struct __attribute__((packed)) {
            uint64_t rights;
            int32_t file;
        } rule = {rights & rules->known & (S_ISDIR(facts.st_mode) ? rights : OF_A_FILE), file};
        /* Pipes and the like take no rule, and need none. */
        if (syscall(ADD_RULE_CALL, rules->descriptor, PATH_BENEATH, &rule, 0) < 0 &&
            errno != EBADFD) {
            rules->refusal = errno;
        }
    }
    if (file >= 0) {
        (void)close(file);
    }
}

/* Landlock judges where a link leads. In a download cache, a model's files all are links. */
static bool allow_linked_file(void *context, const char *name)
{
    ruleset *rules = context;
    struct stat facts;
    if (fstatat(rules->folder, name, &facts, AT_SYMLINK_NOFOLLOW) == 0 && S_ISLNK(facts.st_mode) &&
        fstatat(rules->folder, name, &facts, 0) == 0 && S_ISREG(facts.st_mode)) {
        allow_at(rules, rules->folder, name, READ_FILE);
    }
    return true;
}

static bool allow_driver_device(void *context, const char *name)
{
    ruleset *rules = context;
    for (size_t i = 0; i < TAKT_COUNT_OF(driver_devices); i++) {
        if (strncmp(name, driver_devices[i], strlen(driver_devices[i])) == 0) {
            allow_at(rules, rules->folder, name, WRITING);
        }
    }
    return true;
}

static void visit_folder(ruleset *rules, const char *path, takt_name_visitor *visit)
{
    rules->folder = path ? open(path, O_PATH | O_DIRECTORY | O_CLOEXEC) : -1;
    if (rules->folder >= 0) {
        (void)takt_fs_list(NULL, path, visit, rules);
        (void)close(rules->folder);
    }
}

/* Swap needs no rule, since its files are open from init on. */
static void add_rules(ruleset *rules, const takt_sealing *sealing)
{
    const takt_seal_settings *settings = &sealing->settings;
    for (size_t i = 0; i < sealing->runtime_count; i++) {
        const takt_config *config = takt_runtime_look(sealing->runtimes[i]).config;
        const char *folders[] = {config->checkpoint_folder, config->tensorboard_folder};
        for (size_t j = 0; j < TAKT_COUNT_OF(folders); j++) {
            if (folders[j] && !config->filesystem) {
                /* If this fails, so will the load, with the better message. */
                (void)takt_fs_make_folders(NULL, folders[j]);
                allow_at(rules, AT_FDCWD, folders[j], WRITING);
            }
        }
    }
    for (size_t i = 0; i < settings->writable_count; i++) {
        if (settings->block && settings->writable[i]) {
            (void)takt_fs_make_folders(NULL, settings->writable[i]);
        }
        allow_at(rules, AT_FDCWD, settings->writable[i],
                 WRITING | (settings->block ? MAKE_LINK : 0));
    }
    for (size_t i = 0; i < settings->readable_count; i++) {
        allow_at(rules, AT_FDCWD, settings->readable[i], READING);
        visit_folder(rules, settings->readable[i], allow_linked_file);
    }
    if (sealing->report.profile == TAKT_SEAL_LOOSE || TAKT_SANITIZED) {
        for (size_t i = 0; i < TAKT_COUNT_OF(driver_reads); i++) {
            allow_at(rules, AT_FDCWD, driver_reads[i], READING);
        }
        visit_folder(rules, "/dev", allow_driver_device);
    }
}

static bool bind_with(const ruleset *rules, int flags)
{
    return prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0) == 0 &&
           syscall(RESTRICT_SELF_CALL, rules->descriptor, flags) == 0;
}

static bool bind_this_thread(void *context)
{
    return bind_with(context, 0);
}

/* io_uring's workers are listed as threads, but run none of the program's code. */
static bool count_thread(void *context, const char *name)
{
    char path[64];
    char title[4] = {0};
    (void)snprintf(path, sizeof path, "/proc/self/task/%.20s/comm", name);
    int file = takt_fs_open(NULL, path, 0);
    int64_t got = file < 0 ? file : takt_fs_read(NULL, file, title, sizeof title, 0);
    if (file >= 0) {
        (void)close(file);
    }
    bool gone = got == -ENOENT || got == -ESRCH;
    *(uint32_t *)context += !gone && memcmp(title, "iou-", sizeof title) != 0;
    return true;
}

static takt_status refused_by_kernel(takt_error *error)
{
    return takt_fail(error, TAKT_SYSTEM, "the kernel answers \"%s\"; allow takt that call",
                     takt_words_errno(errno).text);
}

/* Before version 8, Landlock binds only the thread that asks. */
static takt_status bind_each_thread(ruleset *rules, const takt_sealing *sealing, takt_error *error)
{
    uint32_t threads = 0;
    int listed = takt_fs_list(NULL, "/proc/self/task", count_thread, &threads);
    if (!bind_this_thread(rules)) {
        return refused_by_kernel(error);
    }
    uint32_t bound = 1;
    for (size_t i = 0; i < sealing->runtime_count; i++) {
        takt_runtime_view view = takt_runtime_look(sealing->runtimes[i]);
        bound += takt_threads_ask(view.arena, bind_this_thread, rules, view.config->timeout_ms);
    }
    if (listed < 0 || threads > bound) {
        return takt_fail(error, TAKT_SYSTEM,
                         "this kernel's binds the calling thread and takt's own, and %s",
                         listed < 0 ? "only /proc could tell that there are no more; mount it"
                                    : "the process has others; use Linux 7.0 or later");
    }
    return TAKT_OK;
}

uint32_t takt_landlock_version(void)
{
    long version = syscall(CREATE_RULESET_CALL, NULL, 0, ASK_VERSION);
    return version > 0 ? (uint32_t)version : 0;
}

takt_status takt_seal_files_check(const takt_sealing *sealing, takt_error *error)
{
    uint32_t version = sealing->report.landlock_version;
    if (version == 0) {
        return takt_fail(error, TAKT_SYSTEM,
                         "the kernel has none; use Linux 5.13 or later with landlock in its lsm= "
                         "list, and no emulator");
    }
    if (version < ALL_THREADS_VERSION && sealing->has_drivers) {
        return takt_fail(error, TAKT_SYSTEM,
                         "this kernel's cannot bind the threads of a GPU's driver or of MPI; use "
                         "Linux 7.0 or later");
    }
    return TAKT_OK;
}

takt_status takt_seal_files(takt_sealing *sealing, takt_error *error)
{
    uint32_t version = sealing->report.landlock_version;
    uint64_t last_right = version >= 5   ? DEVICE_IOCTL
                          : version >= 3 ? TRUNCATE
                          : version >= 2 ? REFER
                                         : REFER / 2;
    ruleset rules = {.known = 2 * last_right - 1};
    rules.descriptor = (int)syscall(CREATE_RULESET_CALL, &rules.known, sizeof rules.known, 0);
    if (rules.descriptor < 0) {
        return refused_by_kernel(error);
    }
    add_rules(&rules, sealing);
    takt_status status = TAKT_OK;
    if (rules.refusal != 0) {
        status = takt_fail(error, TAKT_SYSTEM, "a rule for a path fails with \"%s\"; mend that",
                           takt_words_errno(rules.refusal).text);
    } else if (!bind_with(&rules, ALL_THREADS)) {
        status = bind_each_thread(&rules, sealing, error);
    }
    (void)close(rules.descriptor);
    return status;
}
