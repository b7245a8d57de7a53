/* The firmware's parts. One process boots, plans, starts a process for each rank and outlives them,
 * so that a rank that crashes ends the run, not the machine. */
#ifndef TAKT_FIRMWARE_FIRMWARE_H
#define TAKT_FIRMWARE_FIRMWARE_H

#include <unistd.h>

#include "runtime/app/firmware/settings.h"
#include "runtime/app/run/dataset.h"
#include "runtime/app/run/loop.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

/* In seconds without progress. */
typedef struct watchdog_period {
    int least; /* that a sound run may take */
    int chosen;
} watchdog_period;

/* ---- run.c: from the header to a plan ---- */

typedef struct firmware_run {
    takt_config config;
    takt_llama llama;
    takt_dataset dataset;
    run_plan compiled;
    watchdog_period period;
} firmware_run;

takt_status run_configure(firmware_run *run, takt_error *error);

/* Compiles the plan, and checks the header against it. The data is opened only if `trains`. */
takt_status run_compile(firmware_run *run, bool trains, takt_error *error);

static inline takt_seal_settings seal_settings(void)
{
    return (TAKT_WITH_SEAL) ? takt_seal_from_header() : (takt_seal_settings){0};
}

/* ---- night.c: in place of all that, if IS_NIGHT ---- */

takt_status night_pass(takt_error *error);

/* ---- arena.c ---- */

/* Gives a rank the static arena. */
void arena_place(takt_place *place);

/* ---- system.c: the duties of /init. Any other process skips them. ---- */

static inline bool system_is_init(void)
{
    return getpid() == 1;
}

/* Mounts the kernel's filesystems and the data's, opens the console, waits for drives, and starts
 * the count of failures. */
takt_status system_start(takt_error *error);

/* Makes the disks safe and disarms the watchdog. `failure` is null if there was none. Returns only
 * if the process is to exit. */
void system_end(const takt_error *failure);

/* For /init: names a checkpoint folder that a reboot finds again, and refuses one in memory. */
takt_status system_choose_folder(takt_config *config, takt_error *error);
takt_status system_check_folder(const char *folder, takt_error *error);

void system_nap(unsigned milliseconds);

/* ---- failure.c: whether /init reboots, and what it leaves on the drive ---- */

/* `drive` is a folder on it, or empty. Fails if the machine has been reset once too often. */
takt_status failure_start(const char *drive, takt_error *error);

/* Whether the next start would learn of a reset. */
bool failure_is_counted(void);

/* A newer one than any before starts the count anew. */
void failure_note_checkpoint(uint64_t step);

/* One of these two comes last. The first writes the reason, and says what the machine is to do. */
ending failure_settle(const takt_error *error);
void failure_end_count(void);

/* ---- period.c ---- */

/* Sets run->period from the plan. Refuses a TAKT_WATCHDOG_SECONDS that would reset a sound run. */
takt_status period_choose(firmware_run *run, takt_error *error);

/* Likewise before there is a plan, since a sealed process cannot set it. */
takt_status period_of_night(watchdog_period *period, const takt_config *config,
                            uint64_t arena_bytes, takt_error *error);

/* ---- watchdog.c ---- */

takt_status watchdog_open(watchdog_period period, takt_error *error);

/* Feeds it if takt_statistics.progress has changed since this process last did. */
void watchdog_feed(uint64_t progress);

/* For the first process, now and then. `progress` is that of all ranks. */
takt_status watchdog_stand_in(watchdog_period period, uint64_t progress, bool counts_resets,
                              bool has_failed, takt_error *error);
void watchdog_close(void);

/* ---- log.c: the result on standard output, all else on standard error ---- */

takt_log log_sink(void);
void log_line(takt_log_level level, const char *format, ...) __attribute__((format(printf, 2, 3)));
/* As a takt_progress, whose context is the clock_ms of its latest line. */
void log_progress(void *context, const char *what, uint64_t done, uint64_t total);
void log_result(const firmware_run *run, const takt_statistics *figures, bool stopped);
void log_failure(const takt_error *error);

static inline uint64_t clock_ms(void)
{
    return clock_ns() / 1000000;
}

#endif
