#include "runtime/app/run/dataset.h"

#include <inttypes.h>
#include <sys/mman.h>

#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_memory.h"

static size_t scratch_within(uint64_t total_bytes, uint32_t processes)
{
    /* One more process counts for the launcher. */
    uint64_t fixed = (processes + (uint64_t)1) * TAKT_PROCESS_BYTES;
    uint64_t share = total_bytes > fixed ? (total_bytes - fixed) / processes : 0;
    return total_bytes == 0 || share > TAKT_EXAMPLES_SCRATCH_BYTES ? TAKT_EXAMPLES_SCRATCH_BYTES
           : share > 0                                             ? share
                                                                   : 1;
}

takt_status dataset_open(takt_dataset *dataset, const takt_dataset_settings *settings,
                         takt_config *config, uint32_t processes, takt_error *error)
{
    takt_status status = takt_dataset_recognize(dataset, settings, config, error);
    if (status != TAKT_OK) {
        return status;
    }
    if (!TAKT_WITH_EXAMPLES ||
        !(dataset->training.has_examples || dataset->held_out.has_examples)) {
        return takt_dataset_open(dataset, settings, config, NULL, 0, error);
    }
    size_t bytes = scratch_within(config->total_memory_bytes, processes);
    void *scratch = NULL;
    status = map_scratch(&scratch, bytes, "preparing the data", error);
    if (status != TAKT_OK) {
        return status;
    }
    status = takt_dataset_open(dataset, settings, config, scratch, bytes, error);
    (void)munmap(scratch, bytes);
    if (status == TAKT_NO_SPACE && bytes < TAKT_EXAMPLES_SCRATCH_BYTES) {
        takt_error cause = *error;
        return fail(error, TAKT_NO_SPACE,
                    "--total-memory leaves %s to prepare the data in, which is too little; raise "
                    "it (%.800s)",
                    as_bytes((double)bytes).text, cause.message);
    }
    return status;
}

void dataset_explain(takt_error *text, const takt_dataset_part *part)
{
    const takt_rows *rows = &part->rows;
    uint64_t count = part->examples.count - rows->dropped_count;
    explain(text,
            "%" PRIu64 " example%s with %" PRIu64 " tokens to learn, in %" PRIu64
            " row%s of %u, %.0f%% full",
            count, count == 1 ? "" : "s", rows->learnt_count, rows->count,
            rows->count == 1 ? "" : "s", rows->settings.length,
            100 * (double)rows->position_count / ((double)rows->count * rows->settings.length));
    if (rows->split_count > 0) {
        explain(text, "; %" PRIu64 " split over rows", rows->split_count);
    }
}

static void explain_part(takt_error *text, const char *key, const takt_dataset_part *part,
                         const takt_config *config)
{
    const takt_rows *rows = &part->rows;
    const struct {
        const char *key;
        uint64_t value;
    } counts[] = {
        {"examples", part->examples.count - rows->dropped_count},
        {"new_examples", part->examples.new_count},
        {"learnt_tokens", rows->learnt_count},
        {"rows", rows->count},
        {"seq", rows->settings.length},
        {"micro_batch", config->microbatch_size},
        {"microbatches", config->microbatch_count},
        {"empty_examples", part->examples.empty_count},
        {"shortened_turns", part->examples.shortened_count},
        {"split_examples", rows->split_count},
        {"cut_examples", rows->cut_count},
        {"dropped_examples", rows->dropped_count},
        {"lost_tokens", rows->lost_count},
    };
    explain(text, ", \"%s\": {", key);
    for (size_t i = 0; i < COUNT_OF(counts); i++) {
        explain(text, "%s\"%s\": %" PRIu64, i > 0 ? ", " : "", counts[i].key, counts[i].value);
    }
    explain(text, "}");
}

void dataset_explain_json(takt_error *text, const takt_dataset *dataset, const takt_config *config)
{
    if (TAKT_WITH_EXAMPLES && dataset->training.has_examples) {
        explain_part(text, "data", &dataset->training, config);
    }
    if (TAKT_WITH_EXAMPLES && dataset->held_out.has_examples) {
        explain_part(text, config->evaluates_only ? "data" : "val_data", &dataset->held_out,
                     config);
    }
}
