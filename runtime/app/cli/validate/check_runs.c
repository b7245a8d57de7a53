/* The sample run on each unit, across all of them, and with a stop and a resume on each drive. */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "runtime/app/cli/validate/sample.h"
#include "runtime/app/run/words.h"

/* Of the last loss, where the bits are not the known ones. */
#define FP32_TOLERANCE 5e-4
#define BF16_TOLERANCE 2e-2

typedef struct votes {
    uint32_t agreeing; /* this unit too */
    uint32_t rival;    /* the most that share another digest */
    uint64_t rival_digest;
} votes;

static bool has_known_loss(const sample *self, const sample_end *end)
{
    double tolerance = self->config.dtype == TAKT_DTYPE_FP32 ? FP32_TOLERANCE : BF16_TOLERANCE;
    return fabs(end->loss - self->recipe->loss) <= tolerance;
}

static bool has_known_digest(const sample *self)
{
    return !HAS_GPUS && self->config.dtype == TAKT_DTYPE_FP32;
}

/* Chips of another kind have other bits, and a unit that is plainly wrong has no vote. */
static uint32_t count_alike(const sample *self, const char *isa, uint64_t digest)
{
    uint32_t count = 0;
    for (const sample_end *end = self->ends; end < self->ends + self->all->unit_count; end++) {
        count += strcmp(end->isa, isa) == 0 && has_known_loss(self, end) && end->digest == digest;
    }
    return count;
}

static votes count_votes(const sample *self, const sample_end *own)
{
    votes tally = {.agreeing = count_alike(self, own->isa, own->digest)};
    for (const sample_end *end = self->ends; end < self->ends + self->all->unit_count; end++) {
        uint32_t count = end->digest == own->digest ? 0 : count_alike(self, own->isa, end->digest);
        if (count > tally.rival) {
            tally.rival = count;
            tally.rival_digest = end->digest;
        }
    }
    return tally;
}

static verdict report_unit(validation *all, const sample *self, uint32_t unit)
{
    const sample_end *own = &self->ends[unit];
    const takt_error *outcome = child_outcome(unit);
    votes tally = count_votes(self, own);
    char subject[NAME_BYTES];
    (void)snprintf(subject, sizeof subject, "%s %s", all->units[unit],
                   dtype_name(self->config.dtype));
    finding row = {"digest", subject, FAILED, .remedy = unit_remedy()};
    if (outcome->status == TAKT_INVALID && self->config.dtype == TAKT_DTYPE_BF16) {
        row.verdict = SKIPPED;
        report(all, row, "this build lacks it");
    } else if (outcome->status != TAKT_OK) {
        report(all, row, "%s", outcome->message);
    } else if (has_known_digest(self)) {
        row.verdict = own->digest == self->recipe->digest ? PASSED : FAILED;
        report(all, row, "%016" PRIx64 " is %sthe known digest", own->digest,
               row.verdict == PASSED ? "" : "not ");
    } else if (!has_known_loss(self, own)) {
        report(all, row, "the loss is %.6f, and should be %.6f", own->loss, self->recipe->loss);
    } else if (tally.rival >= tally.agreeing) {
        report(all, row, "%016" PRIx64 " stands out: %u other%s %016" PRIx64, own->digest,
               tally.rival, tally.rival == 1 ? " has" : "s have", tally.rival_digest);
    } else {
        row.verdict = PASSED;
        report(all, row, "%016" PRIx64 ", as on %u other%s, with the known loss", own->digest,
               tally.agreeing - 1, tally.agreeing == 2 ? "" : "s");
    }
    return row.verdict;
}

/* `alone` is what each unit reached by itself. */
static void try_pipeline(validation *all, sample *self, uint32_t first_unit,
                         const sample_end *alone)
{
    sample_reset(self, all);
    uint32_t ranks = self->config.pp = sample_widest(self);
    self->first_unit = first_unit + ranks > all->unit_count ? all->unit_count - ranks : first_unit;
    alone += self->first_unit;
    bool alike = true;
    for (uint32_t i = 1; i < ranks; i++) {
        alike = alike && alone[i].digest == alone[0].digest;
    }
    char subject[NAME_BYTES];
    (void)snprintf(subject, sizeof subject, "a pipeline of %ss %u-%u", HAS_GPUS ? "GPU" : "rank",
                   self->first_unit, self->first_unit + ranks - 1);
    finding row = {"digest", subject, FAILED,
                   .remedy = "each is sound by itself, so mend the link that a row above names; "
                             "if none does, run a burn-in"};
    takt_error error;
    if (sample_run(self, ranks, sample_train, self, &error) != TAKT_OK) {
        report(all, row, "%s", error.message);
    } else if (!has_known_loss(self, self->ends) ||
               (alike && self->ends[0].digest != alone->digest)) {
        report(all, row, "%016" PRIx64 " with a loss of %.6f, and alone %016" PRIx64 " with %.6f",
               self->ends[0].digest, self->ends[0].loss, alone->digest, alone->loss);
    } else {
        row.verdict = PASSED;
        report(all, row, "%016" PRIx64 ", with the same %s as alone", self->ends[0].digest,
               alike ? "bits" : "loss");
    }
}

void check_digest(validation *all)
{
    sample *self = results_new(all, "digest", sizeof *self);
    if (!self) {
        return;
    }
    sample_end alone[MOST_UNITS];
    bool sound = true;
    for (takt_dtype dtype = TAKT_DTYPE_FP32; dtype <= TAKT_DTYPE_BF16; dtype++) {
        takt_error each_has_its_own;
        sample_reset(self, all);
        self->config.dtype = dtype;
        (void)sample_run(self, all->unit_count, sample_train, self, &each_has_its_own);
        for (uint32_t unit = 0; unit < all->unit_count; unit++) {
            sound = report_unit(all, self, unit) != FAILED && sound;
        }
        if (dtype == TAKT_DTYPE_FP32) {
            memcpy(alone, self->ends, sizeof alone);
        }
    }
    bool goes_on = sound && all->unit_count > 1;
    if (!goes_on) {
        report(all, (finding){"digest", "a pipeline", .verdict = SKIPPED},
               sound ? "it needs two ranks" : "a rank fails by itself");
    }
    for (uint32_t unit = 0; goes_on && unit < all->unit_count; unit += sample_widest(self)) {
        try_pipeline(all, self, unit, alone);
    }
    results_free(self, sizeof *self);
}

/* Each half has processes of its own, and the second has another layout where there can be one. */
static takt_status stop_and_resume(sample *self, uint32_t drive, takt_error *error)
{
    uint64_t middle = self->recipe->steps / 2;
    self->config.pp = HAS_GPUS || self->all->unit_count < 2 ? 1 : 2;
    self->last_step = middle;
    takt_status status = sample_use_drive(self, drive, error);
    if (status == TAKT_OK) {
        status = sample_run(self, self->config.pp, sample_train, self, error);
    }
    self->config.pp = 1;
    self->config.recompute = TAKT_RECOMPUTE_FULL;
    self->last_step = self->recipe->steps;
    if (status == TAKT_OK) {
        status = sample_run(self, 1, sample_train, self, error);
    }
    if (status == TAKT_OK && self->ends[0].resumed_step != middle) {
        return fail(error, TAKT_DAMAGED, "the checkpoint of step %" PRIu64 " was lost", middle);
    }
    return status;
}

void check_resume(validation *all)
{
    finding row = {"resume", "this machine", SKIPPED,
                   .remedy = "check that the folder can be written to and has room, mend what the "
                             "rows above name, and look at dmesg and the drive's SMART log"};
    if (all->drive_count == 0) {
        report(all, row, "no folder can be written to, and no --swap-dir is given");
        return;
    }
    sample *self = results_new(all, "resume", sizeof *self);
    if (!self) {
        return;
    }
    takt_error error;
    sample_reset(self, all);
    bool ran = sample_run(self, 1, sample_train, self, &error) == TAKT_OK;
    uint64_t unbroken = self->ends[0].digest;
    if (!ran) {
        report(all, (finding){"resume", all->units[0], FAILED, .remedy = unit_remedy()},
               "the unbroken run failed: %s", error.message);
    }
    for (uint32_t drive = 0; ran && drive < all->drive_count; drive++) {
        sample_reset(self, all);
        takt_status status = stop_and_resume(self, drive, &error);
        sample_leave_drive(self, all);
        row.subject = all->drives[drive];
        row.verdict = status == TAKT_OK && self->ends[0].digest == unbroken ? PASSED : FAILED;
        if (status != TAKT_OK) {
            report(all, row, "%s", error.message);
        } else {
            report(all, row,
                   "%016" PRIx64 " after a stop at step %" PRIu64 " is %sthe unbroken run's",
                   self->ends[0].digest, self->ends[0].resumed_step,
                   row.verdict == PASSED ? "" : "not ");
        }
    }
    results_free(self, sizeof *self);
}
