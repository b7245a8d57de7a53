#include "runtime/app/cli/summary.h"

#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "runtime/app/cli/adapters.h"
#include "runtime/app/cli/data.h"
#include "runtime/app/cli/seal.h"
#include "runtime/app/run/dataset.h"
#include "runtime/app/run/words.h"

enum {
    RANKS_ACROSS = 6,
    SHOWN_STAGES = 16
};

static const char *plural(uint64_t count)
{
    return count == 1 ? "" : "s";
}

void print_shape(const takt_llama_shape *shape)
{
    printf("%c%s, %u layer%s, hidden %u, %u head%s (%u key-value), ffn %u, vocabulary %u%s",
           toupper(shape->model_type[0]), shape->model_type + 1, shape->layers,
           plural(shape->layers), shape->hidden, shape->heads, plural(shape->heads),
           shape->kv_heads, shape->ffn, shape->vocab, shape->tied ? ", tied" : "");
}

/* The ranks of a pipeline rank have the same layers and the same memory, and are listed once. */
static const char *pipeline_word(const cli_run *run)
{
    return run->compiled.rank_count == run->options->config.pp ? "rank" : "pp";
}

/* The model's list of layers is the embedding, the blocks, and the head. */
static void print_stage(const cli_run *run, uint32_t index)
{
    takt_stage_summary stage;
    takt_stage_summarize(run->compiled.plan, index, &stage);
    uint32_t end = stage.first_layer + stage.layer_count;
    bool embeds = stage.first_layer == 0;
    bool has_head = end == run->options->shape.layers + 2;
    uint32_t first = stage.first_layer + embeds - 1;
    uint32_t blocks = stage.layer_count - embeds - has_head;
    printf("            stage %u on %s %u:%s", index, pipeline_word(run), stage.pp_rank,
           embeds ? " embedding" : "");
    if (blocks == 1) {
        printf("%s layer %u", embeds ? "," : "", first);
    } else if (blocks > 1) {
        printf("%s layers %u-%u", embeds ? "," : "", first, first + blocks - 1);
    }
    printf("%s%s\n", has_head && (embeds || blocks) ? "," : "", has_head ? " head" : "");
}

/* With `always`, also when all are zero. */
static void print_row(const char *name, const uint64_t *bytes, uint32_t count, bool always)
{
    for (uint32_t i = 0; i < count; i++) {
        always = always || bytes[i] != 0;
    }
    if (always) {
        printf("  %-18s", name);
        for (uint32_t i = 0; i < count; i++) {
            printf(" %11s", as_bytes((double)bytes[i]).text);
        }
        printf("\n");
    }
}

static void print_memory(const cli_run *run, uint32_t first_rank, uint32_t count)
{
    enum {
        ARENA = TAKT_PURPOSE_CAPACITY,
        DEVICE,
        BESIDE,
        SWAP_FILE,
        SWAP_WRITES,
        ROWS
    };
    uint64_t table[ROWS][RANKS_ACROSS];
    printf("\n%-20s",
           run->compiled.rank_count == run->options->config.pp ? "memory" : "memory of each rank");
    for (uint32_t i = 0; i < count; i++) {
        takt_usage usage;
        takt_rank_summary rank;
        uint32_t sample = (first_rank + i) * run->options->config.sp * run->options->config.tp;
        takt_measure(run->compiled.plan, sample, &usage);
        takt_rank_summarize(run->compiled.plan, sample, &rank);
        for (unsigned purpose = 0; purpose < TAKT_PURPOSE_CAPACITY; purpose++) {
            table[purpose][i] = usage.purpose_bytes[purpose];
        }
        table[ARENA][i] = usage.arena_bytes;
        table[DEVICE][i] = usage.device_bytes;
        table[BESIDE][i] = usage.shared_bytes + usage.ring_bytes;
        table[SWAP_FILE][i] = rank.swap_file_bytes;
        table[SWAP_WRITES][i] = rank.swap_written_bytes;
        printf("%*s %u", 11 - snprintf(NULL, 0, "%u", first_rank + i), pipeline_word(run),
               first_rank + i);
    }
    printf("\n");
    for (unsigned purpose = 0; takt_purpose_name(purpose); purpose++) {
        print_row(takt_purpose_name(purpose), table[purpose], count, false);
    }
    print_row("= arena", table[ARENA], count, true);
    print_row("+ on the GPU", table[DEVICE], count, false);
    print_row("mapped beside it", table[BESIDE], count, false);
    print_row("swap file", table[SWAP_FILE], count, false);
    print_row("swap writes a step", table[SWAP_WRITES], count, false);
}

static void print_data(const cli_options *options)
{
    const takt_config *config = &options->config;
    const takt_dataset_part *part = &data_opened()->training;
    takt_error text = {0};
    bool shuffles = part->has_examples ? !options->files.keeps_order : options->files.shuffle;
    if (part->has_examples) {
        dataset_explain(&text, part);
    } else {
        explain(&text, "%s tokens", as_count((double)part->file.token_count).text);
    }
    print_plain(config->data.name);
    printf(", %s%s\n", text.message, shuffles ? ", shuffled" : "");
}

void print_layout(const cli_run *run)
{
    const takt_config *config = &run->options->config;
    uint64_t step_tokens =
        (uint64_t)config->sequence_length * config->microbatch_size * config->microbatch_count;
    printf("model     ");
    print_shape(&run->options->shape);
    printf("; %s parameters", as_count((double)run->summary.parameters).text);
    if (config->lora.rank > 0) {
        printf("\nadapters  ");
        adapters_print(&config->lora);
    }
    printf("\ndata      ");
    print_data(run->options);
    printf("step      %u microbatch%s of %u x %u, %" PRIu64 " tokens\n", config->microbatch_count,
           config->microbatch_count == 1 ? "" : "es", config->microbatch_size,
           config->sequence_length, step_tokens);
    printf("layout    %u rank%s", run->compiled.rank_count, plural(run->compiled.rank_count));
    if (run->compiled.rank_count > config->pp) {
        printf(" (dp %u x pp %u x sp %u x tp %u)", config->dp, config->pp, config->sp, config->tp);
    }
    printf(" of %u thread%s, schedule ", config->threads, plural(config->threads));
    print_plain(run->summary.schedule);
    printf(", recompute %s, swap ", recompute_name(run->summary.recompute));
    print_swap_names(run->summary.swap);
    printf("\n");
    uint32_t stages = config->pp * run->summary.chunks;
    for (uint32_t stage = 0; stages > 1 && stage < stages && stage < SHOWN_STAGES; stage++) {
        print_stage(run, stage);
    }
    if (stages > SHOWN_STAGES) {
        printf("            and %u more, which 'takt plan' shows\n", stages - SHOWN_STAGES);
    }
    for (uint32_t rank = 0; rank < config->pp; rank += RANKS_ACROSS) {
        uint32_t left = config->pp - rank;
        print_memory(run, rank, left < RANKS_ACROSS ? left : RANKS_ACROSS);
    }
    printf("\n");
}

/* Bytes add up over ranks. Waits are the longest of any rank, since ranks wait side by side. */
typedef struct totals {
    const takt_statistics *state; /* what all ranks agree on */
    const char *disk_engine;
    uint64_t written_bytes, read_bytes;
    double write_rate, read_rate; /* bytes a second, while a rank's disk queue was busy */
    double swap_wait_s, save_wait_s;
    uint64_t peak_resident_bytes, total_resident_bytes;
    tick_times ticks;
    uint64_t streamed_bytes;
    double stream_rate;
} totals;

static uint64_t larger(uint64_t a, uint64_t b)
{
    return a > b ? a : b;
}

static totals add_up(const cli_run *run, const rank_report *reports)
{
    totals sum = {.state = &reports[0].statistics, .disk_engine = ""};
    uint64_t write_ns = 0;
    uint64_t read_ns = 0;
    uint64_t stream_ns = 0;
    uint64_t swap_wait_ns = 0;
    uint64_t save_wait_ns = 0;
    for (const rank_report *report = reports; report < reports + run->compiled.rank_count;
         report++) {
        const takt_statistics *statistics = &report->statistics;
        sum.disk_engine = *sum.disk_engine ? sum.disk_engine : report->disk_engine;
        sum.written_bytes += statistics->swap.written_bytes;
        sum.read_bytes += statistics->swap.read_bytes;
        sum.streamed_bytes += statistics->stream.read_bytes;
        stream_ns += statistics->stream.read_ns;
        write_ns += statistics->swap.write_ns;
        read_ns += statistics->swap.read_ns;
        swap_wait_ns = larger(swap_wait_ns, statistics->swap.stall_ns);
        save_wait_ns = larger(save_wait_ns, statistics->save_stall_ns);
        sum.peak_resident_bytes = larger(sum.peak_resident_bytes, report->peak_resident_bytes);
        sum.total_resident_bytes += report->peak_resident_bytes;
        tick_times_merge(&sum.ticks, &report->ticks);
    }
    sum.write_rate = write_ns ? (double)sum.written_bytes * 1e9 / (double)write_ns : 0;
    sum.read_rate = read_ns ? (double)sum.read_bytes * 1e9 / (double)read_ns : 0;
    sum.stream_rate = stream_ns ? (double)sum.streamed_bytes * 1e9 / (double)stream_ns : 0;
    sum.swap_wait_s = (double)swap_wait_ns / 1e9;
    sum.save_wait_s = (double)save_wait_ns / 1e9;
    return sum;
}

static uint64_t tokens_of(const cli_run *run, const rank_report *first)
{
    const takt_config *config = &run->options->config;
    uint64_t steps = first->statistics.steps - first->statistics.resumed_step;
    return steps * config->sequence_length * config->microbatch_size * config->microbatch_count;
}

/* Over this run's steps; NaN if it took none. */
static double per_second(const rank_report *first, uint64_t tokens)
{
    return tokens > 0 ? (double)tokens * 1e9 / (double)first->training_ns : NAN;
}

static void print_done_line(const cli_run *run, const rank_report *first, const totals *sum)
{
    const takt_statistics *state = sum->state;
    printf("{\"done\": true, \"steps\": %" PRIu64 ", \"digest\": \"%016" PRIx64
           "\", \"arena_bytes\": %" PRIu64 ", \"tokens\": %" PRIu64 ", \"stopped\": %s",
           state->steps, state->digest, run->compiled.arena_bytes, state->tokens,
           first->stopped ? "true" : "false");
    printf(", \"resumed_step\": %" PRIu64 ", \"saved_step\": %" PRIu64
           ", \"skipped_steps\": %" PRIu64 ", \"train_s\": %.6f, \"save_wait_s\": %.6f",
           state->resumed_step, state->saved_step, state->skipped_steps,
           (double)first->training_ns / 1e9, sum->save_wait_s);
    printf(", \"device_bytes\": %" PRIu64, run->compiled.device_bytes);
    if (first->evaluated) {
        printf(", \"val_loss\": %s, \"val_tokens\": %" PRIu64 ", \"val_step\": %" PRIu64,
               as_json_number(state->evaluation.loss).text, state->evaluation.tokens,
               state->evaluation.step);
    }
    if (run->options->config.evaluation.read) {
        printf(", \"val_loss_before\": %s, \"best_val_loss\": %s, \"best_step\": %" PRIu64,
               as_json_number(first->loss_before).text,
               as_json_number(state->validation.best_loss).text, state->validation.best_step);
    }
    if (*first->checkpoint_folder) {
        printf(", \"checkpoint_dir\": ");
        print_json_string(first->checkpoint_folder);
    }
    takt_error counts = {0};
    dataset_explain_json(&counts, data_opened(), &run->options->config);
    printf("%s", counts.message);
    printf(", \"eval_s\": %.6f", (double)first->evaluation_ns / 1e9);
    printf(", \"last_save_s\": %.6f", (double)first->last_save_ns / 1e9);
    printf(", \"ranks\": %u, \"threads\": %u, \"chunks\": %u, \"schedule\": ",
           run->compiled.rank_count, run->options->config.threads, run->summary.chunks);
    print_json_string(run->summary.schedule);
    printf(", \"recompute\": \"%s\", \"isa\": \"%s\", \"predicted_step_s\": %.6f",
           recompute_name(run->summary.recompute), first->isa, (double)run->summary.step_ns / 1e9);
    printf(", \"peak_rss_bytes\": %" PRIu64 ", \"total_rss_bytes\": %" PRIu64
           ", \"ticks\": %" PRIu64 ", \"tick_p99_us\": %.1f, \"tick_max_us\": %.1f",
           sum->peak_resident_bytes, sum->total_resident_bytes, sum->ticks.count,
           (double)tick_times_quantile(&sum->ticks, 0.99) / 1e3,
           (double)sum->ticks.longest_ns / 1e3);
    printf(", \"learnt_tokens_per_s\": %s",
           as_json_number(per_second(first, first->learnt_tokens)).text);
    /* The model's operations are known only if nothing was skipped. */
    uint64_t tokens = tokens_of(run, first);
    peak_print_share(run->options, &run->peak,
                     first->learnt_tokens == tokens ? per_second(first, tokens) : NAN);
    seal_print(run, first);
    printf(", \"stream\": {\"read_bytes\": %" PRIu64 ", \"read_bytes_per_s\": %.0f}",
           sum->streamed_bytes, sum->stream_rate);
    printf(", \"swap\": {\"kinds\": \"");
    print_swap_names(run->summary.swap);
    printf("\", \"engine\": \"%s\", \"written_bytes\": %" PRIu64 ", \"read_bytes\": %" PRIu64
           ", \"write_bytes_per_s\": %.0f, \"read_bytes_per_s\": %.0f, \"wait_s\": %.6f}}\n",
           *sum->disk_engine ? sum->disk_engine : "none", sum->written_bytes, sum->read_bytes,
           sum->write_rate, sum->read_rate, sum->swap_wait_s);
}

static void print_for_people(const cli_run *run, const rank_report *first, const totals *sum)
{
    const takt_statistics *state = sum->state;
    const takt_config *config = &run->options->config;
    uint64_t steps = state->steps - state->resumed_step;
    double seconds = (double)first->training_ns / 1e9;
    printf("\n%-9s at step %" PRIu64 ", after %s tokens; digest %016" PRIx64 "\n",
           first->stopped ? "stopped" : "done", state->steps, as_count((double)state->tokens).text,
           state->digest);
    if (steps > 0) {
        uint64_t tokens = tokens_of(run, first);
        double rate = per_second(first, tokens);
        printf("speed     %" PRIu64 " step%s in %s, %s tokens/s with %s; 99%% of ticks within %s\n",
               steps, plural(steps), as_duration(seconds).text, as_count(rate).text, first->isa,
               as_duration((double)tick_times_quantile(&sum->ticks, 0.99) / 1e9).text);
        if (first->learnt_tokens == tokens) {
            peak_print_share(run->options, &run->peak, rate);
        } else {
            printf("learnt    %s of their %s tokens, %s a second\n",
                   as_count((double)first->learnt_tokens).text, as_count((double)tokens).text,
                   as_count(per_second(first, first->learnt_tokens)).text);
        }
    }
    if (first->evaluated) {
        printf("val loss  %.4f after step %" PRIu64
               ", perplexity %.6g, on %s tokens; evaluations took %s\n",
               state->evaluation.loss, state->evaluation.step, exp(state->evaluation.loss),
               as_count((double)state->evaluation.tokens).text,
               as_duration((double)first->evaluation_ns / 1e9).text);
    }
    if (steps > 0 && isfinite(first->loss_before)) {
        printf("          %.4f before step %" PRIu64, first->loss_before, state->resumed_step + 1);
        if (state->validation.best_step > 0) {
            printf("; the best is %.4f after step %" PRIu64 "%s", state->validation.best_loss,
                   state->validation.best_step, config->checkpoint_folder ? ", which is kept" : "");
        }
        printf("\n");
    }
    if (state->skipped_steps > 0) {
        printf("skipped   %" PRIu64 " step%s whose loss or norm was not finite\n",
               state->skipped_steps, plural(state->skipped_steps));
    }
    printf("memory    %s resident in the largest rank, %s in the largest arena\n",
           as_bytes((double)sum->peak_resident_bytes).text,
           as_bytes((double)run->compiled.arena_bytes).text);
    if (sum->streamed_bytes > 0) {
        printf("stream    read %s of the model at %s/s; waited %s for disks\n",
               as_bytes((double)sum->streamed_bytes).text, as_bytes(sum->stream_rate).text,
               as_duration(sum->swap_wait_s).text);
    }
    if (*sum->disk_engine) {
        printf("swap      wrote %s at %s/s, read %s at %s/s, through %s; waited %s\n",
               as_bytes((double)sum->written_bytes).text, as_bytes(sum->write_rate).text,
               as_bytes((double)sum->read_bytes).text, as_bytes(sum->read_rate).text,
               sum->disk_engine, as_duration(sum->swap_wait_s).text);
    }
    seal_print(run, first);
    if (state->saved_step > 0 && config->checkpoint_folder) {
        printf("saved     step %" PRIu64 " in ", state->saved_step);
        print_plain(first->checkpoint_folder);
        printf("; steps waited %s for saves\n", as_duration(sum->save_wait_s).text);
    }
}

void print_summary(const cli_run *run, const rank_report *reports)
{
    totals sum = add_up(run, reports);
    if (run->options->json) {
        print_done_line(run, reports, &sum);
    } else {
        print_for_people(run, reports, &sum);
    }
}
