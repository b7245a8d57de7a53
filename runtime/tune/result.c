/* A night's outcome, for scripts and for people. */
#include <inttypes.h>
#include <math.h>

#include "arena/size.h"
#include "arena/text.h"
#include "takt_json.h"
#include "takt_tune.h"

const char *takt_tune_reason_name(takt_tune_reason reason)
{
    static const char names[][12] = {"better",  "not_better",  "forgot",
                                     "too_few", "nothing_new", "stopped"};
    return (size_t)reason < TAKT_COUNT_OF(names) ? names[reason] : "unknown";
}

static void put_count(takt_text *text, const char *key, uint64_t count)
{
    takt_text_format(text, ", \"%s\": %" PRIu64, key, count);
}

static void put_number(takt_text *text, const char *key, double number)
{
    takt_text_format(text, ", \"%s\": %s", key, takt_json_number(number).text);
}

void takt_tune_write_json(const takt_tune_result *result, const takt_sink *sink)
{
    takt_text text = {.write = sink->write, .context = sink->context};
    takt_text_format(&text, "{\"done\": true, \"promoted\": %s, \"reason\": \"%s\"",
                     result->promoted ? "true" : "false", takt_tune_reason_name(result->reason));
    put_number(&text, "loss_before", result->loss_before);
    put_number(&text, "loss_after", result->loss_after);
    put_count(&text, "examples", result->examples);
    put_count(&text, "new_examples", result->new_examples);
    put_count(&text, "held_out_examples", result->held_out_examples);
    put_count(&text, "skipped_examples", result->skipped_examples);
    put_count(&text, "version", result->version);
    takt_text_format(&text, ", \"withdrawn\": %s", result->withdrawn ? "true" : "false");
    put_number(&text, "guard_frozen", result->guard_frozen);
    put_number(&text, "guard_before", result->guard_before);
    put_number(&text, "guard_after", result->guard_after);
    put_number(&text, "guard_limit", result->guard_limit);
    put_count(&text, "trained_new", result->trained_new);
    put_count(&text, "trained_old", result->trained_old);
    put_count(&text, "trained_general", result->trained_general);
    put_count(&text, "steps", result->steps);
    put_count(&text, "last_step", result->last_step);
    if (result->digest != 0) {
        takt_text_format(&text, ", \"digest\": \"%016" PRIx64 "\"", result->digest);
    } else {
        takt_text_format(&text, ", \"digest\": null");
    }
    put_count(&text, "total_memory_bytes", result->memory_bytes);
    put_number(&text, "seconds", round(result->seconds * 1000) / 1000);
    takt_text_format(&text, "}\n");
    takt_text_flush(&text);
}

static void put_change(takt_text *text, const char *what, double before, double after)
{
    takt_text_format(text, "%s went from %.4g to %.4g", what, before, after);
}

static void put_reason(takt_text *text, const takt_tune_result *result)
{
    switch (result->reason) {
    case TAKT_TUNE_BETTER:
        put_change(text, "promoted: the held-out loss", result->loss_before, result->loss_after);
        break;
    case TAKT_TUNE_NOT_BETTER:
        if (isfinite(result->loss_after)) {
            put_change(text, "not better: the held-out loss", result->loss_before,
                       result->loss_after);
        } else {
            takt_text_format(text, "not better: training diverged");
        }
        break;
    case TAKT_TUNE_FORGOT:
        put_change(text, "forgot: the guard's loss", result->guard_frozen, result->guard_after);
        takt_text_format(text, ", and may be %.4g", result->guard_limit);
        break;
    case TAKT_TUNE_TOO_FEW:
        takt_text_format(text, "too few different examples to learn from and judge by");
        break;
    case TAKT_TUNE_NOTHING_NEW:
        takt_text_format(text, "nothing new to learn from");
        break;
    default:
        takt_text_format(text, "stopped, for the next night to go on");
        if (result->last_step > 0) {
            takt_text_format(text, " from step %" PRIu64 " of %" PRIu64, result->steps,
                             result->last_step);
        }
    }
}

void takt_tune_write_text(const takt_tune_result *result, const takt_sink *sink)
{
    takt_text text = {.write = sink->write, .context = sink->context};
    put_reason(&text, result);
    if (result->version > 0) {
        takt_text_format(&text, "; version %" PRIu64 " is %s served", result->version,
                         result->promoted ? "now" : "still");
    } else {
        takt_text_format(&text, "; no version is served");
    }
    takt_text_format(&text,
                     " (%" PRIu64 " examples: %" PRIu64 " new, %" PRIu64 " held out; %" PRIu64
                     " skipped)\n",
                     result->examples, result->new_examples, result->held_out_examples,
                     result->skipped_examples);
    takt_text_flush(&text);
}
