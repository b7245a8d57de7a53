#include "runtime/app/cli/audit/verdict.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "runtime/app/run/words.h"
#include "takt_json.h"

/* A record does not say in which way a number was not finite. */
static bool is_same(double recorded, double replayed)
{
    return recorded == replayed || (!isfinite(recorded) && !isfinite(replayed));
}

static const past_step *record_of(const run_past *past, uint64_t step)
{
    return &past->steps[step - past->from - 1];
}

const char *verdict_of_step(const run_past *past, const takt_statistics *replayed)
{
    const past_step *record = record_of(past, replayed->steps);
    return !record->is_known                                  ? NULL
           : !is_same(record->loss, replayed->loss)           ? "loss"
           : !is_same(record->grad_norm, replayed->grad_norm) ? "grad_norm"
                                                              : NULL;
}

typedef struct verdict {
    const char *difference; /* as of a step, or "state" */
    uint64_t step;
    uint64_t unrecorded; /* of the steps up to there */
    const char *model;
} verdict;

static void print_member(const char *key, const char *text)
{
    printf(", \"%s\": ", key);
    if (text && *text) {
        print_json_string(text);
    } else {
        printf("null");
    }
}

static void print_json(const run_past *past, const rank_report *replay, const char *tokens,
                       const verdict *found)
{
    printf("{\"ok\": %s, \"from\": %" PRIu64 ", \"to\": %" PRIu64 ", \"first_different_step\": ",
           found->difference ? "false" : "true", past->from, past->last.steps);
    if (found->difference) {
        printf("%" PRIu64, found->step);
    } else {
        printf("null");
    }
    print_member("difference", found->difference);
    printf(", \"unrecorded_steps\": %" PRIu64 ", \"digest\": \"%016" PRIx64 "\"", found->unrecorded,
           past->last.weights_digest);
    print_member("isa", replay->isa);
    print_member("recorded_isa", past->isa);
    print_member("model", found->model);
    print_member("adapter", past->adapter);
    print_member("tokens", tokens);
    printf(", \"data\": [");
    for (uint32_t i = 0; i < past->data_count; i++) {
        printf("%s{\"first_step\": %" PRIu64, i > 0 ? ", " : "", past->data[i].first_step);
        print_member("name", past->data[i].name);
        print_member("identity", past->data[i].identity);
        printf("}");
    }
    printf("]}\n");
}

static void print_line(const char *label, const char *text)
{
    if (text && *text) {
        printf("%-9s ", label);
        print_plain(text);
        printf("\n");
    }
}

static void print_text(const run_past *past, const rank_report *replay, const char *tokens,
                       const verdict *found)
{
    print_line("run", past->folder);
    print_line("model", found->model);
    print_line("adapter", past->adapter);
    for (uint32_t i = 0; i < past->data_count; i++) {
        const past_data *data = &past->data[i];
        takt_error line = {0};
        explain(&line, "steps %" PRIu64 " to %" PRIu64 ": %s (%s)", data->first_step,
                i + 1 < past->data_count ? data[1].first_step - 1 : past->last.steps, data->name,
                data->identity);
        print_line("data", line.message);
    }
    print_line("tokens", tokens);
    printf("replayed  steps %" PRIu64 " to %" PRIu64 ", with %s\n", past->from + 1, found->step,
           replay->isa);
    if (found->unrecorded > 0) {
        printf("history   lacks %" PRIu64 " of them, for which only the checkpoint speaks\n",
               found->unrecorded);
    }
    if (!found->difference) {
        printf("result    the same bits; digest %016" PRIx64 "\n", past->last.weights_digest);
    }
}

static takt_status explain_difference(const run_past *past, const takt_statistics *replayed,
                                      const verdict *found, takt_error *error)
{
    const past_step *record = record_of(past, found->step);
    (void)fail(error, TAKT_DAMAGED, "step %" PRIu64 " is the first that differs: ", found->step);
    if (verdict_of_step(past, replayed)) {
        bool is_loss = !is_same(record->loss, replayed->loss);
        explain(error, "its %s was %s, and is now %s", is_loss ? "loss" : "gradient norm",
                takt_json_number(is_loss ? record->loss : record->grad_norm).text,
                takt_json_number(is_loss ? replayed->loss : replayed->grad_norm).text);
    } else {
        explain(error,
                "its checkpoint has other %s than the replay, though no loss or gradient norm on "
                "record differs",
                replayed->digest == past->last.weights_digest ? "moments" : "weights");
    }
    if (found->unrecorded > 0) {
        explain(error, "; it may have begun in a step that the history lacks%s",
                *past->isa ? "" : ", with other settings or another CPU's bf16");
    }
    explain(error, "; audit on another machine to learn which is at fault, and run 'takt validate' "
                   "on that one");
    return TAKT_DAMAGED;
}

takt_status verdict_print(const run_past *past, const rank_report *replay, const char *tokens,
                          bool json, takt_error *error)
{
    const takt_statistics *replayed = &replay->statistics;
    verdict found = {verdict_of_step(past, replayed), replayed->steps,
                     .model = *past->last.base.path ? past->last.base.path : past->model};
    if (!found.difference && (replayed->digest != past->last.weights_digest ||
                              replayed->state_digest != past->last.state_digest)) {
        found.difference = "state";
    }
    for (uint64_t step = past->from + 1; step <= found.step; step++) {
        found.unrecorded += !record_of(past, step)->is_known;
    }
    (json ? print_json : print_text)(past, replay, tokens, &found);
    return found.difference ? explain_difference(past, replayed, &found, error) : TAKT_OK;
}
