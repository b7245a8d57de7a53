/* The watchdog's period, from the plan. */
#include "runtime/app/firmware/firmware.h"
#include "takt_report.h"

enum {
    /* A plan's times are those of a fast core and a fast disk, which the target need not have. */
    SLOWDOWN = 100,
    SPARE_S = 30,
    NIGHT_JOB_S = 2, /* taken for the longest, where the model is not yet known */
    /* Init touches and locks the arena, which shows as no progress. */
    TOUCHED_BYTES_PER_S = 64 << 20,
    /* Linux counts a period's milliseconds in 32 bits. */
    MOST_S = UINT32_MAX / 1000
};

static int whole_seconds(double seconds)
{
    int whole = seconds < MOST_S ? (int)seconds : MOST_S;
    return whole + (whole < seconds && whole < MOST_S);
}

static takt_status choose(watchdog_period *period, const takt_config *config, uint64_t arena_bytes,
                          double longest, takt_error *error)
{
    double timeout = config->timeout_ms / 1e3;
    int least = whole_seconds(timeout + longest);
    int generous = whole_seconds(timeout + SLOWDOWN * longest + SPARE_S +
                                 (double)arena_bytes / TOUCHED_BYTES_PER_S);
    const int given = TAKT_WATCHDOG_SECONDS;
    *period = (watchdog_period){least, given > 0 ? given : generous};
    if (period->chosen < least) {
        return fail(error, TAKT_INVALID,
                    "TAKT_WATCHDOG_SECONDS is %d, and a sound run may show no progress for %d s, "
                    "which is TAKT_TIMEOUT_MS and the plan's longest job; leave it out to get %d, "
                    "or lower TAKT_TIMEOUT_MS",
                    given, least, generous);
    }
    return TAKT_OK;
}

takt_status period_choose(firmware_run *run, takt_error *error)
{
    uint64_t longest_ns = 0;
    for (uint32_t rank = 0; rank < TAKT_RANKS; rank++) {
        takt_rank_summary summary;
        takt_rank_summarize(run->compiled.plan, rank, &summary);
        longest_ns = summary.longest_job_ns > longest_ns ? summary.longest_job_ns : longest_ns;
    }
    return choose(&run->period, &run->config, run->compiled.arena_bytes, (double)longest_ns / 1e9,
                  error);
}

takt_status period_of_night(watchdog_period *period, const takt_config *config,
                            uint64_t arena_bytes, takt_error *error)
{
    return choose(period, config, arena_bytes, NIGHT_JOB_S, error);
}
