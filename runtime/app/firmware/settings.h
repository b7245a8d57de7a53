/* The configuration header as the firmware sees it. `make CONFIG=` includes the user's before this
 * one; template.h explains each macro. */
#ifndef TAKT_FIRMWARE_SETTINGS_H
#define TAKT_FIRMWARE_SETTINGS_H

/* For linters and editors. */
#ifndef TAKT_CONFIGURED
#define TAKT_ARENA_BYTES (8 << 20)
#include "runtime/app/firmware/template.h"
#endif

#ifdef TAKT_OUT_DIR
#define IS_NIGHT true
#else
#define IS_NIGHT false
#endif

/* The firmware saves unless it is told not to. */
#ifndef TAKT_NUMBER_RUNS
#define TAKT_NUMBER_RUNS 1
#endif
#if defined(TAKT_STEPS) + defined(TAKT_EPOCHS) + defined(TAKT_MORE_STEPS) +                        \
        defined(TAKT_ENDLESS) >                                                                    \
    1
#error "TAKT_STEPS, TAKT_EPOCHS, TAKT_MORE_STEPS and TAKT_ENDLESS each say when to stop; keep one"
#endif
#ifndef TAKT_ENDLESS
#define TAKT_ENDLESS 0
#endif
#if !defined(TAKT_STEPS) && !defined(TAKT_EPOCHS) && !defined(TAKT_MORE_STEPS) &&                  \
    !(TAKT_ENDLESS) && !defined(TAKT_OUT_DIR)
#define TAKT_STEPS 100
#define LEAVES_LENGTH true
#else
#define LEAVES_LENGTH false
#endif
#if defined(TAKT_EPOCHS) && defined(TAKT_MIN_LR) && !defined(TAKT_DECAY_STEPS)
#define TAKT_DECAY_STEPS TAKT_DECAY_TO_END
#endif
#include "takt_header.h"

#ifdef TAKT_OUT_DIR
#if !defined(TAKT_ARENA_BYTES) && !defined(TAKT_TOTAL_MEMORY_BYTES)
#error "a night's header fixes its memory; set TAKT_TOTAL_MEMORY_BYTES or TAKT_ARENA_BYTES"
#elif !defined(TAKT_ARENA_BYTES)
static_assert((TAKT_TOTAL_MEMORY_BYTES) >= TAKT_LEAST_NIGHT_BYTES(TAKT_RANKS),
              "TAKT_TOTAL_MEMORY_BYTES leaves a night no room; it is in bytes, as in (400 << 20)");
#define TAKT_ARENA_BYTES TAKT_NIGHT_BYTES(TAKT_TOTAL_MEMORY_BYTES, TAKT_RANKS)
#endif
#if (TAKT_WITH_SEAL) && defined(TAKT_SWAP_DEVICE)
#error "a sealed night cannot examine a TAKT_SWAP_DEVICE; set TAKT_SWAP_DIR"
#endif
#elif !defined(TAKT_LAYERS) || !defined(TAKT_DATA)
#error "the firmware needs a model (TAKT_LAYERS, TAKT_HIDDEN, TAKT_HEADS) and TAKT_DATA"
#endif

#if (TAKT_ENDLESS) && defined(TAKT_DECAY_STEPS)
#ifndef TAKT_MIN_LR
#define TAKT_MIN_LR 0
#endif
TAKT_DEMAND_REAL(__builtin_constant_p(1) ? (TAKT_DECAY_STEPS) == 0 || (TAKT_MIN_LR) > 0 : 0,
                 "from TAKT_DECAY_STEPS on the rate is 0, so TAKT_ENDLESS needs a TAKT_MIN_LR");
#endif

#if defined(TAKT_WITH_CUDA) && !(TAKT_WITH_CUDA) != !defined(TAKT_CUDA)
#error "TAKT_WITH_CUDA is 1 for 'make BOARD=cuda', and 0 for the host board; change one of them"
#endif

typedef enum ending {
    TAKT_EXIT = 1,
    TAKT_HALT,
    TAKT_POWER_OFF,
    TAKT_REBOOT
} ending;

#ifndef TAKT_ON_END
#define TAKT_ON_END TAKT_POWER_OFF
#endif
#ifndef TAKT_ON_FAILURE
#define TAKT_ON_FAILURE TAKT_REBOOT
#endif
#define IS_ENDING(value) ((value) > 0 && (value) < TAKT_REBOOT + 1)
static_assert(IS_ENDING(TAKT_ON_END) && IS_ENDING(TAKT_ON_FAILURE),
              "TAKT_ON_END, TAKT_ON_FAILURE: use TAKT_EXIT, _HALT, _POWER_OFF or _REBOOT");

#ifndef TAKT_REBOOTS
#define TAKT_REBOOTS 3
#endif
static_assert((TAKT_REBOOTS) >= 1 && (TAKT_REBOOTS) <= 1000,
              "TAKT_REBOOTS: use 1 to 1000; for none, set TAKT_ON_FAILURE to TAKT_POWER_OFF");

#if defined(TAKT_CUDA) && (TAKT_WITH_SEAL) && !defined(TAKT_SEAL_PROFILE)
#error "a GPU's driver cannot work in the strict seal; #define TAKT_SEAL_PROFILE TAKT_SEAL_LOOSE"
#endif

#ifndef TAKT_EVAL_BATCHES
#define TAKT_EVAL_BATCHES 0
#endif
static_assert((TAKT_EVAL_BATCHES) >= 0, "TAKT_EVAL_BATCHES: use 0 or more");

#ifndef TAKT_PRINT_EVERY
#define TAKT_PRINT_EVERY 1
#endif
static_assert((TAKT_PRINT_EVERY) >= 1, "TAKT_PRINT_EVERY: use 1 or more");
#ifndef TAKT_JSON
#define TAKT_JSON 0
#endif
#ifndef TAKT_QUIET
#define TAKT_QUIET 0
#endif
#ifndef TAKT_DEVICE
#define TAKT_DEVICE 0
#endif

#ifndef TAKT_WATCHDOG_SECONDS
#define TAKT_WATCHDOG_SECONDS 0
#endif
static_assert((TAKT_WATCHDOG_SECONDS) >= 0 && (TAKT_WATCHDOG_SECONDS) <= 4294967,
              "TAKT_WATCHDOG_SECONDS: use 0 to 4294967");

#if defined(TAKT_MOUNT_DEVICE) != defined(TAKT_MOUNT_DIR)
#error "TAKT_MOUNT_DEVICE and TAKT_MOUNT_DIR go together"
#endif
#ifndef TAKT_MOUNT_DEVICE
#define TAKT_MOUNT_DEVICE ""
#define TAKT_MOUNT_DIR ""
#endif
#ifndef TAKT_MOUNT_TYPE
#define TAKT_MOUNT_TYPE "ext4"
#endif
#ifndef TAKT_MOUNT_OPTIONS
#define TAKT_MOUNT_OPTIONS ""
#endif
#ifndef TAKT_DEVICE_WAIT_MS
#define TAKT_DEVICE_WAIT_MS 30000
#endif
static_assert((TAKT_DEVICE_WAIT_MS) >= 0, "TAKT_DEVICE_WAIT_MS: use 0 or more");

#endif
