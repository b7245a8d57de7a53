/* Opening a watchdog arms it, any write feeds it, and a 'V' before closing disarms it. Every rank
 * feeds the same one; when one rank stalls, the others soon have nothing to do. */
#include <errno.h>
#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "runtime/app/firmware/firmware.h"

/* From linux/watchdog.h, which a musl toolchain need not have. */
#define SET_TIMEOUT _IOWR('W', 6, int)
#define GET_TIMEOUT _IOR('W', 7, int)

enum {
    LEAST_GAP_MS = 100
};

static int watchdog = -1;

/* A device may round the period, or refuse it and keep its own. One that has a limit may still take
 * less than is wanted, if that is enough. */
static takt_status set_period(const char *path, watchdog_period period, takt_error *error)
{
    for (int asked = period.chosen;; asked = period.least + (asked - period.least) / 2) {
        int answer = asked;
        if (syscall(SYS_ioctl, watchdog, SET_TIMEOUT, &answer) == 0 || asked == period.least) {
            break;
        }
    }
    int seconds = 0;
    if (syscall(SYS_ioctl, watchdog, GET_TIMEOUT, &seconds) != 0) {
        log_line(TAKT_LOG_NOTICE, "%s does not tell its period, which should be %d s: %s", path,
                 period.chosen, strerror(errno));
    } else if (seconds < period.least) {
        return fail(error, TAKT_INVALID,
                    "%s waits only %d s, and a sound run may show no progress for %d s; lower "
                    "TAKT_TIMEOUT_MS, or set TAKT_WATCHDOG to another device or to \"\"",
                    path, seconds, period.least);
    } else {
        log_line(TAKT_LOG_INFO, "%s resets the machine after %d s without progress", path, seconds);
    }
    return TAKT_OK;
}

takt_status watchdog_open(watchdog_period period, takt_error *error)
{
#ifdef TAKT_WATCHDOG
    const char *path = TAKT_WATCHDOG;
    bool required = true;
#else
    /* A mere process must not arm, unasked, what resets the machine. */
    const char *path = system_is_init() ? "/dev/watchdog" : "";
    bool required = false;
#endif
    if (!*path) {
        return TAKT_OK;
    }
    watchdog = open(path, O_WRONLY | O_APPEND | O_NONBLOCK | O_NOCTTY | O_CLOEXEC);
    if (watchdog < 0 && required) {
        return fail(error, TAKT_SYSTEM, "cannot open the watchdog %s: %s; check TAKT_WATCHDOG",
                    path, strerror(errno));
    }
    if (watchdog < 0) {
        log_line(TAKT_LOG_NOTICE, "going on without a watchdog: %s: %s", path, strerror(errno));
        return TAKT_OK;
    }
    return set_period(path, period, error);
}

void watchdog_feed(uint64_t progress)
{
    static uint64_t fed_progress;
    static uint64_t fed_ms;
    if (watchdog >= 0 && progress != fed_progress && clock_ms() - fed_ms >= LEAST_GAP_MS &&
        write(watchdog, ".", 1) == 1) {
        fed_progress = progress;
        fed_ms = clock_ms();
    }
}

/* A reset that is not counted could recur for ever, so /init then stands in for the watchdog. After
 * a failure the wait has an end, and a reset would lose the reason. */
takt_status watchdog_stand_in(watchdog_period period, uint64_t progress, bool counts_resets,
                              bool has_failed, takt_error *error)
{
    static uint64_t seen, seen_ms;
    if (seen_ms == 0 || seen != progress) {
        seen = progress;
        seen_ms = clock_ms();
    }
    bool stands_in = system_is_init() && watchdog >= 0 && !counts_resets;
    if (stands_in || has_failed) {
        watchdog_feed(clock_ms());
    }
    if (stands_in && !has_failed && clock_ms() - seen_ms > (uint64_t)period.chosen * 1000) {
        return fail(error, TAKT_TIMEOUT,
                    "no rank made progress for %d s; raise TAKT_WATCHDOG_SECONDS if the run is "
                    "only slow",
                    period.chosen);
    }
    return TAKT_OK;
}

void watchdog_close(void)
{
    if (watchdog < 0) {
        return;
    }
    if (write(watchdog, "V", 1) != 1) {
        log_line(TAKT_LOG_NOTICE, "cannot disarm the watchdog: %s", strerror(errno));
    }
    (void)close(watchdog);
    watchdog = -1;
}
