#include "runtime/app/run/progress.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"

#define REDRAW_NS 50000000U

void progress_start(progress_meter *meter, const takt_config *config, uint64_t first_step,
                    uint64_t last_step)
{
    meter->step_tokens =
        (double)config->sequence_length * config->microbatch_size * config->microbatch_count;
    meter->first_step = first_step;
    meter->last_step = last_step;
    meter->previous_ns = clock_ns();
    meter->validated = false;
}

static int format_json(progress_line *line, const takt_statistics *step, double tokens_per_s)
{
    return snprintf(
        line->text, sizeof line->text,
        "{\"step\": %" PRIu64 ", \"loss\": %s, \"grad_norm\": %s, \"tokens_per_s\": "
        "%.*f, \"tokens\": %" PRIu64 ", \"learnt_tokens\": %" PRIu64 ", \"lr\": %.17g%s}\n",
        step->steps, as_json_number(step->loss).text, as_json_number(step->grad_norm).text,
        tokens_per_s < 100 ? 4 : 1, tokens_per_s, step->tokens, step->learnt_tokens,
        step->learning_rate, step->skipped ? ", \"skipped\": true" : "");
}

static void describe(takt_error *text, const progress_meter *meter, const takt_statistics *step,
                     double tokens_per_s)
{
    bool ends = meter->last_step != UINT64_MAX;
    int digits = ends ? snprintf(NULL, 0, "%" PRIu64, meter->last_step) : 0;
    explain(text, "step %*" PRIu64, digits, step->steps);
    if (ends) {
        explain(text, "/%" PRIu64, meter->last_step);
    }
    explain(text, "  loss %.4f  norm %.2f%s  %s tokens/s  %s tokens", step->loss, step->grad_norm,
            step->skipped ? " (skipped)" : "", as_count(tokens_per_s).text,
            as_count((double)step->tokens).text);
    if ((double)step->learnt_tokens < meter->step_tokens) {
        explain(text, "  %.0f%% learnt", 100 * (double)step->learnt_tokens / meter->step_tokens);
    }
    if (meter->validated) {
        explain(text, "  val loss %.4f", step->evaluation.loss);
    }
    if (ends && step->steps < meter->last_step) {
        double seconds = meter->step_seconds * (double)(meter->last_step - step->steps);
        explain(text, "  %s left", as_duration(seconds).text);
    }
}

/* A terminal keeps about ten lines of a run, so that the fall of the loss stays in sight. */
static bool is_kept(const progress_meter *meter, uint64_t step, bool on_terminal)
{
    uint64_t every = meter->every_steps;
    if (every == 0) {
        uint64_t tenth = (meter->last_step - meter->first_step) / 10;
        every = !on_terminal || tenth < 1 ? 1 : tenth > 1000 ? 1000 : tenth;
    }
    return step % every == 0 || step == meter->first_step + 1 || step == meter->last_step;
}

static int format_plain(progress_line *line, progress_meter *meter, const takt_statistics *step,
                        double tokens_per_s)
{
    uint32_t columns = meter->redraws ? terminal_columns() : 0;
    bool kept = step->skipped || meter->validated || is_kept(meter, step->steps, columns > 0);
    if (!kept && (columns == 0 || meter->previous_ns - meter->drawn_ns < REDRAW_NS)) {
        return 0;
    }
    takt_error text = {0};
    describe(&text, meter, step, tokens_per_s);
    meter->drawn_ns = kept ? 0 : meter->previous_ns;
    meter->line_open = !kept;
    /* A line that wraps cannot be drawn over. */
    int most = kept || columns > 256 ? 256 : (int)columns - 1;
    return snprintf(line->text, sizeof line->text, "%s%.*s%s", columns ? "\r\033[K" : "", most,
                    text.message, kept ? "\n" : "");
}

void progress_pause(progress_meter *meter, uint64_t paused_ns, bool validated)
{
    meter->previous_ns += paused_ns;
    meter->validated = validated;
}

progress_line progress_step(progress_meter *meter, const takt_statistics *statistics)
{
    uint64_t now = clock_ns();
    double seconds = fmax((double)(now - meter->previous_ns), 1) / 1e9;
    double tokens_per_s = meter->step_tokens / seconds;
    double weight = fmax(1 / (double)(statistics->steps - meter->first_step), 0.05);
    meter->step_seconds += weight * (seconds - meter->step_seconds);
    meter->previous_ns = now;

    progress_line line;
    line.length = (size_t)(meter->json ? format_json(&line, statistics, tokens_per_s)
                                       : format_plain(&line, meter, statistics, tokens_per_s));
    if (meter->json && meter->validated) {
        size_t end = line.length - sizeof "}";
        line.length =
            end + (size_t)snprintf(line.text + end, sizeof line.text - end, ", \"val_loss\": %s}\n",
                                   as_json_number(statistics->evaluation.loss).text);
    }
    meter->validated = false;
    return line;
}
