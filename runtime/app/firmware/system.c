#include <errno.h>
#include <fcntl.h>
#include <libgen.h>
#include <limits.h>
#include <stdio.h>
#include <sys/mount.h>
#include <sys/reboot.h>
#include <sys/stat.h>
#include <sys/statfs.h>
#include <termios.h>
#include <time.h>
#include <unistd.h>

#include "runtime/app/firmware/firmware.h"

enum {
    RETRY_MS = 50
};

/* Where a failure is recorded if something else has mounted the drive. */
#ifdef TAKT_OUT_DIR
#define OWN_FOLDER TAKT_OUT_DIR "/"
#elif defined(TAKT_CHECKPOINT_DIR)
#define OWN_FOLDER TAKT_CHECKPOINT_DIR "/"
#else
#define OWN_FOLDER ""
#endif

static bool has_mounted_data;

void system_nap(unsigned milliseconds)
{
    struct timespec nap = {milliseconds / 1000, milliseconds % 1000 * 1000000L};
    (void)nanosleep(&nap, NULL);
}

/* Returns 0 or an errno. What a container or an earlier stage of booting has mounted stays. */
static int mount_kernel_filesystem(const char *type, const char *folder)
{
    struct stat root;
    struct stat own;
    (void)mkdir(folder, 0755);
    if (stat("/", &root) == 0 && stat(folder, &own) == 0 && root.st_dev != own.st_dev) {
        return 0;
    }
    return mount(type, folder, type, MS_NOSUID | MS_NOEXEC, NULL) == 0 ? 0 : errno;
}

/* Otherwise a checkpoint could be opened as descriptor 1, and be logged into. */
static void open_standard_descriptors(void)
{
    for (int descriptor = STDIN_FILENO; descriptor <= STDERR_FILENO; descriptor++) {
        if (fcntl(descriptor, F_GETFD) < 0 &&
            (!system_is_init() || open("/dev/console", O_RDWR | O_NOCTTY) < 0) &&
            open("/dev/null", O_RDWR) < 0) {
            (void)open("/", O_RDONLY);
        }
    }
}

static void make_folders(char *path)
{
    for (char *slash = strchr(path, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        (void)mkdir(path, 0755);
        *slash = '/';
    }
}

/* The kernel starts /init while it is still finding its drives. */
static takt_status mount_data(takt_error *error)
{
    char folder[] = TAKT_MOUNT_DIR "/";
    make_folders(folder);
    uint64_t deadline_ms = clock_ms() + (TAKT_DEVICE_WAIT_MS);
    while (mount(TAKT_MOUNT_DEVICE, folder, TAKT_MOUNT_TYPE, MS_NOSUID | MS_NODEV | MS_NOATIME,
                 TAKT_MOUNT_OPTIONS) != 0) {
        bool absent = errno == ENOENT || errno == ENXIO || errno == ENOMEDIUM;
        if (!absent || clock_ms() >= deadline_ms) {
            return fail(error, TAKT_IO, "cannot mount %s on %s as %s: %s; check %s",
                        TAKT_MOUNT_DEVICE, TAKT_MOUNT_DIR, TAKT_MOUNT_TYPE, strerror(errno),
                        absent ? "TAKT_MOUNT_DEVICE and the kernel's drivers, or raise "
                                 "TAKT_DEVICE_WAIT_MS"
                               : "that it holds such a filesystem, and that the kernel has it");
        }
        system_nap(RETRY_MS);
    }
    has_mounted_data = true;
    return TAKT_OK;
}

takt_status system_start(takt_error *error)
{
    if (!system_is_init()) {
        open_standard_descriptors();
        return TAKT_OK;
    }
    static const char *const mounts[][2] = {
        {"devtmpfs", "/dev"}, {"proc", "/proc"}, {"sysfs", "/sys"}};
    for (size_t i = 0; i < TAKT_LENGTH_OF(mounts); i++) {
        int failure = mount_kernel_filesystem(mounts[i][0], mounts[i][1]);
        open_standard_descriptors();
        if (failure) {
            log_line(TAKT_LOG_NOTICE, "cannot mount %s: %s", mounts[i][1], strerror(failure));
        }
    }
    /* Ctrl-Alt-Del then sends SIGINT, which saves first. */
    (void)reboot(RB_DISABLE_CAD);
#ifdef TAKT_SWAP_DEVICE
    /* Init says what is wrong if it never comes. */
    uint64_t deadline_ms = clock_ms() + (TAKT_DEVICE_WAIT_MS);
    while (access(TAKT_SWAP_DEVICE, F_OK) != 0 && clock_ms() < deadline_ms) {
        system_nap(RETRY_MS);
    }
#endif
    if (!*TAKT_MOUNT_DEVICE) {
        char folder[] = OWN_FOLDER;
        make_folders(folder);
        return failure_start(folder, error);
    }
    takt_status status = mount_data(error);
    return status == TAKT_OK ? failure_start(TAKT_MOUNT_DIR, error) : status;
}

takt_status system_choose_folder(takt_config *config, takt_error *error)
{
    if (!system_is_init() || !config->checkpoint_folder) {
        return TAKT_OK;
    }
    if (config->numbers_runs) {
        config->checkpoint_folder = TAKT_MOUNT_DIR "/" TAKT_RUNS_FOLDER "/1";
        config->numbers_runs = false;
    }
    return system_check_folder(config->checkpoint_folder, error);
}

takt_status system_check_folder(const char *folder, takt_error *error)
{
    char path[PATH_MAX];
    (void)snprintf(path, sizeof path, "%s", folder);
    struct statfs facts = {0};
    for (char *above = path; statfs(above, &facts) != 0 && errno == ENOENT && above[1];) {
        above = dirname(above);
    }
    const uint32_t ramfs = 0x858458f6;
    const uint32_t tmpfs = 0x01021994;
    if (system_is_init() && ((uint32_t)facts.f_type == ramfs || (uint32_t)facts.f_type == tmpfs)) {
        return fail(error, TAKT_INVALID,
                    "checkpoints in %s would lie in memory, and be lost at the end; set "
                    "TAKT_MOUNT_DEVICE and save on that drive%s",
                    folder, IS_NIGHT ? "" : ", or set TAKT_NO_SAVE");
    }
    return TAKT_OK;
}

void system_end(const takt_error *failure)
{
    if (!system_is_init()) {
        watchdog_close();
        return;
    }
    /* Only a reboot that was counted leaves the watchdog armed, to back it up: a dead disk holds up
     * what follows for ever. */
    ending how = TAKT_ON_END;
    if (failure) {
        how = failure_settle(failure);
    } else {
        failure_end_count();
    }
    sync();
    if (has_mounted_data && umount(TAKT_MOUNT_DIR) != 0) {
        (void)mount(NULL, TAKT_MOUNT_DIR, NULL, MS_REMOUNT | MS_RDONLY, NULL);
    }
    if (how == TAKT_EXIT) {
        return;
    }
    static const struct {
        const char *words;
        unsigned command;
    } endings[] = {
        [TAKT_HALT] = {"halt", RB_HALT_SYSTEM},
        [TAKT_POWER_OFF] = {"power off", RB_POWER_OFF},
        [TAKT_REBOOT] = {"reboot", RB_AUTOBOOT},
    };
    log_line(TAKT_LOG_INFO, "the machine will now %s", endings[how].words);
    (void)tcdrain(STDOUT_FILENO);
    (void)reboot((int)endings[how].command);
    log_line(TAKT_LOG_NOTICE, "cannot %s: %s; exiting", endings[how].words, strerror(errno));
    watchdog_close();
}
