/* `takt export` and `takt inspect`. */
#include <inttypes.h>
#include <stdio.h>

#include "runtime/app/cli/adapters.h"
#include "runtime/app/cli/commands.h"
#include "runtime/app/cli/summary.h"
#include "runtime/app/run/machine.h"
#include "runtime/app/run/words.h"
#include "takt_tokenizer.h"

takt_status command_export(cli_options *options, takt_error *error)
{
    const char *folder = options->parser.operands[1];
    void *scratch = NULL;
    takt_export_result result = {0};
    options->export.log = options->config.log;
    takt_status status = map_scratch(&scratch, TAKT_FILE_SCRATCH_BYTES, "exporting", error);
    if (status == TAKT_OK) {
        status = takt_checkpoint_export(options->parser.operands[0], folder, &options->export,
                                        scratch, TAKT_FILE_SCRATCH_BYTES, &result, error);
    }
    if (status != TAKT_OK) {
        return status;
    }
    const char *dtype = result.dtype;
    if (options->json) {
        printf("{\"step\": %" PRIu64 ", \"parameters\": %" PRIu64 ", \"dtype\": \"%s\", \"bytes\": "
               "%" PRIu64 ", \"digest\": \"%016" PRIx64 "\", \"tokenizer_files\": %" PRIu64 "}\n",
               result.step, result.parameters, dtype, result.bytes, result.weights_digest,
               result.tokenizer_files);
    } else {
        if (result.step > 0) {
            printf("exported step %" PRIu64 " to ", result.step);
        } else {
            printf("exported to ");
        }
        print_plain(folder);
        printf(": %s parameters in %s, %s%s\n", as_count((double)result.parameters).text, dtype,
               as_bytes((double)result.bytes).text,
               takt_tokenizer_find(folder) ? ", with the tokenizer" : "");
    }
    return TAKT_OK;
}

static const char *state_name(takt_checkpoint_state state)
{
    static const char *const names[] = {
        [TAKT_CHECKPOINT_WHOLE] = "whole",           [TAKT_CHECKPOINT_DAMAGED] = "damaged",
        [TAKT_CHECKPOINT_UNFINISHED] = "unfinished", [TAKT_CHECKPOINT_NEWER] = "newer",
        [TAKT_CHECKPOINT_UNREADABLE] = "unreadable",
    };
    return names[state];
}

static void print_labelled(const char *label, const char *text)
{
    printf("  %-9s ", label);
    print_plain(text);
    printf("\n");
}

static void print_settings(const char *label, const takt_checkpoint_settings *settings)
{
    takt_error text = {0};
    for (uint32_t i = 0; i < settings->count; i++) {
        explain(&text, "%s%s %s", i ? " " : "", settings->items[i].name, settings->items[i].value);
    }
    print_labelled(label, text.message);
}

static void print_run(const takt_checkpoint_info *info)
{
    printf("  trained   %" PRIu64 " steps, %s tokens; last loss %.4f; digest %016" PRIx64 "\n",
           info->steps, as_count((double)info->tokens).text, info->loss, info->weights_digest);
    if (info->skipped_steps > 0) {
        printf("  skipped   %" PRIu64 " steps, the latest being", info->skipped_steps);
        for (uint32_t i = 0; i < info->recent_skip_count; i++) {
            printf(" %" PRIu64, info->recent_skips[i]);
        }
        printf("\n");
    }
    if (info->lora.rank > 0) {
        takt_lora lora = takt_lora_of(&info->lora);
        printf("  adapters  ");
        adapters_print(&lora);
        printf("\n");
        print_labelled("base", info->base.identity ? info->base.path : "a fresh model");
    }
    takt_error data = {0};
    explain(&data, "%s (%s)", info->data_name, info->data_identity);
    print_labelled("data", data.message);
    print_settings("recipe", &info->recipe);
    printf("  saved by  --pp %u --dp %u --tp %u --sp %u\n", info->pp, info->dp, info->tp, info->sp);
}

static void print_entry(void *context, const takt_inspection *entry)
{
    (void)context;
    print_plain(entry->path);
    if (entry->is_model) {
        printf(": model, %s\n", state_name(entry->state));
    } else {
        printf(": step %" PRIu64 ", %s\n", entry->step, state_name(entry->state));
    }
    if (entry->state != TAKT_CHECKPOINT_WHOLE) {
        print_labelled("problem", entry->problem);
        return;
    }
    if (entry->shape) {
        printf("  model     ");
        print_shape(entry->shape);
        printf("\n");
    } else if (entry->info) {
        print_settings("model", &entry->info->model);
    }
    printf("  tensors   %u, with %s parameters in %s; %s in %u file%s\n", entry->tensors,
           as_count((double)entry->parameters).text, entry->dtype,
           as_bytes((double)entry->bytes).text, entry->files, entry->files == 1 ? "" : "s");
    if (entry->info) {
        print_run(entry->info);
    }
}

static void print_member(const char *separator, const char *name, const char *text)
{
    printf("%s", separator);
    print_json_string(name);
    printf(": ");
    print_json_string(text);
}

static void print_json_settings(const char *name, const takt_checkpoint_settings *settings)
{
    printf(", \"%s\": {", name);
    for (uint32_t i = 0; i < settings->count; i++) {
        print_member(i ? ", " : "", settings->items[i].name, settings->items[i].value);
    }
    printf("}");
}

static void print_json_run(const takt_checkpoint_info *info)
{
    printf(", \"tokens\": %" PRIu64 ", \"loss\": %s, \"digest\": \"%016" PRIx64
           "\", \"state_digest\": \"%016" PRIx64 "\", \"skipped_steps\": %" PRIu64
           ", \"recent_skips\": [",
           info->tokens, as_json_number(info->loss).text, info->weights_digest, info->state_digest,
           info->skipped_steps);
    for (uint32_t i = 0; i < info->recent_skip_count; i++) {
        printf("%s%" PRIu64, i ? ", " : "", info->recent_skips[i]);
    }
    printf("], \"layout\": {\"pp\": %u, \"dp\": %u, \"tp\": %u, \"sp\": %u}", info->pp, info->dp,
           info->tp, info->sp);
    print_member(", ", "data", info->data_name);
    print_member(", ", "data_identity", info->data_identity);
    print_json_settings("recipe", &info->recipe);
    print_json_settings("model", &info->model);
    if (info->lora.rank > 0) {
        printf(", \"lora\": {\"rank\": %u, \"alpha\": %s, \"rslora\": %s", info->lora.rank,
               takt_json_number(info->lora.alpha).text, info->lora.is_rslora ? "true" : "false");
        print_member(", ", "targets", info->lora.targets);
        printf("}, \"base\": {\"identity\": \"%016" PRIx64 "\"", info->base.identity);
        print_member(", ", "path", info->base.path);
        printf("}");
    }
}

static void print_json_entry(void *context, const takt_inspection *entry)
{
    const char **opening = context;
    print_member(*opening, "path", entry->path);
    *opening = ", {";
    print_member(", ", "kind", entry->is_model ? "model" : "checkpoint");
    print_member(", ", "state", state_name(entry->state));
    if (!entry->is_model) {
        printf(", \"step\": %" PRIu64, entry->step);
    }
    if (entry->state != TAKT_CHECKPOINT_WHOLE) {
        print_member(", ", "problem", entry->problem);
    } else {
        printf(", \"parameters\": %" PRIu64 ", \"tensors\": %u, \"dtype\": \"%s\", \"files\": %u, "
               "\"bytes\": %" PRIu64,
               entry->parameters, entry->tensors, entry->dtype, entry->files, entry->bytes);
    }
    const takt_llama_shape *shape = entry->shape;
    if (shape) {
        printf(
            ", \"shape\": {\"layers\": %u, \"hidden\": %u, \"heads\": %u, \"kv_heads\": %u, "
            "\"head_dim\": %u, \"ffn\": %u, \"vocab\": %u, \"tied\": %s, \"model_type\": \"%s\"}",
            shape->layers, shape->hidden, shape->heads, shape->kv_heads, shape->head_width,
            shape->ffn, shape->vocab, shape->tied ? "true" : "false", shape->model_type);
    }
    if (entry->info) {
        print_json_run(entry->info);
    }
    printf("}");
}

takt_status command_inspect(cli_options *options, takt_error *error)
{
    const char *path = options->parser.operands[0];
    void *scratch = NULL;
    takt_status status = map_scratch(&scratch, TAKT_FILE_SCRATCH_BYTES, "inspecting", error);
    if (status != TAKT_OK) {
        return status;
    }
    const char *opening = "{";
    printf("%s", options->json ? "{\"entries\": [" : "");
    status =
        takt_checkpoint_inspect(path, scratch, TAKT_FILE_SCRATCH_BYTES,
                                options->json ? print_json_entry : print_entry, &opening, error);
    if (options->json) {
        printf("], \"ok\": %s}\n", status == TAKT_OK ? "true" : "false");
    }
    return status;
}
