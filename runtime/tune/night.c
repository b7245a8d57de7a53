#include "runtime/tune/night.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "board/thread.h"
#include "runtime/strategy/memory.h"

#define MOST_RESERVE_NS 30000000000U

enum {
    RESERVE_DIVISOR = 10
};

static bool has_passed(const takt_night *night, uint64_t ahead_ns)
{
    uint64_t most_ns = night->settings.most_ms * (uint64_t)1000000;
    return most_ns > 0 && takt_clock_ns() - night->began_ns + ahead_ns >= most_ns;
}

static uint64_t reserve_ns(const takt_night *night)
{
    return takt_min(night->settings.most_ms * (uint64_t)1000000 / RESERVE_DIVISOR, MOST_RESERVE_NS);
}

bool takt_night_stops(const takt_night *night, uint64_t work_ns)
{
    const takt_tune_hooks *hooks = &night->settings.hooks;
    return (hooks->should_stop && hooks->should_stop(hooks->context)) ||
           has_passed(night, work_ns + reserve_ns(night));
}

takt_status takt_night_pulse(const takt_night *night, const char *what, uint64_t done,
                             uint64_t total)
{
    const takt_progress *progress = &night->settings.config.progress;
    if (progress->report) {
        progress->report(progress->context, what, done, total);
    }
    return takt_night_stops(night, 0) ? TAKT_STOPPED : TAKT_OK;
}

bool takt_night_is_late(const takt_night *night)
{
    return has_passed(night, reserve_ns(night) / 4);
}

takt_arena takt_night_scratch(const takt_night *night)
{
    takt_config alone = {.dp = 1, .pp = 1, .sp = 1, .tp = 1};
    alone.total_memory_bytes = night->settings.config.total_memory_bytes;
    takt_arena scratch = night->scratch;
    scratch.capacity = takt_min(scratch.capacity, takt_memory_for_planning(&alone));
    return scratch;
}

void takt_night_release(const takt_arena *memory)
{
    uint64_t page = (uint64_t)sysconf(_SC_PAGESIZE);
    uint64_t lead = -(uintptr_t)memory->base % page;
    size_t bytes = takt_excess(memory->capacity, lead) / page * page;
    if (madvise(memory->base + lead, bytes, MADV_DONTNEED) != 0) {
        (void)madvise(memory->base + lead, bytes, TAKT_DONTNEED_LOCKED);
    }
}

takt_status takt_night_save_work(const takt_night *night, takt_error *error)
{
    return takt_folder_store(&night->run, TAKT_WORK_NAME, &night->work, sizeof night->work, error);
}

takt_status takt_night_read_work(takt_night *night, takt_error *error)
{
    return takt_folder_fetch_record(&night->run, TAKT_WORK_NAME, night->scratch, &night->work,
                                    sizeof night->work, error);
}

/* What a user has put there stays. */
static bool is_one_nights(const char *name)
{
    static const char starts[][16] = {"step-", "takt-", TAKT_TRAINING_TOKENS_NAME,
                                      TAKT_JUDGED_TOKENS_NAME};
    bool is_own = false;
    for (size_t i = 0; i < TAKT_COUNT_OF(starts); i++) {
        is_own |= strncmp(name, starts[i], strlen(starts[i])) == 0;
    }
    return is_own && strcmp(name, TAKT_NEXT_SEEN_NAME) != 0;
}

takt_status takt_night_drop_work(const takt_night *night, takt_error *error)
{
    takt_status status = takt_folder_remove(&night->run, TAKT_WORK_NAME, error);
    return status == TAKT_OK ? takt_folder_sweep(&night->run, is_one_nights, error) : status;
}

void takt_night_close_data(takt_night *night)
{
    if (night->rows.settings.examples) {
        takt_rows_close(&night->rows);
    }
    night->rows = (takt_rows){0};
    takt_examples_close(&night->training);
    takt_examples_close(&night->judged);
}
