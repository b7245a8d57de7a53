/* What a page says of a run: how it went, its curves, its memory and its settings. */
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "io/page/sections.h"

enum {
    MEMORY_ROWS = 6
};

static bool has_held_out(const takt_page_facts *facts)
{
    return facts->last_held_out.kind == TAKT_HISTORY_EVALUATION;
}

static uint64_t last_step(const takt_page_facts *facts)
{
    return facts->last.steps > 0 ? facts->last.step : facts->checkpoint.steps;
}

static bool has_diverged(const takt_page_facts *facts)
{
    return facts->last.step > facts->checkpoint.steps &&
           !(isfinite(facts->last.loss) && isfinite(facts->last.grad_norm));
}

static void write_status(takt_text *text, const takt_page_facts *facts, const char *tone,
                         const char *word)
{
    const takt_checkpoint_info *saved = &facts->checkpoint;
    bool is_planned = saved->last_step > saved->steps && saved->last_step != UINT64_MAX;
    takt_text_format(text, "<section class=\"verdict %s\"><p><span class=\"pill\">%s</span> ", tone,
                     word);
    if (facts->has_checkpoint) {
        takt_text_format(text, "Saved at step %s%s%s</p>", takt_show_count(saved->steps).text,
                         is_planned ? " of " : "",
                         is_planned ? takt_show_count(saved->last_step).text : "");
    } else {
        takt_html(text, "No checkpoint</p>");
    }
}

static void judge_held_out(takt_text *text, const takt_page_facts *facts)
{
    const takt_history_record *first = &facts->first_held_out;
    const takt_history_record *best = &facts->best_held_out;
    const takt_history_record *last = &facts->last_held_out;
    bool has_fallen = best->loss < first->loss;
    bool has_risen = !(last->loss <= best->loss + fabs(best->loss) / 100);
    write_status(text, facts,
                 !has_fallen ? "bad"
                 : has_risen ? "warn"
                             : "good",
                 !has_fallen ? "Not better"
                 : has_risen ? "Past its best"
                             : "Better");
    takt_text_format(text, "<h1>%s</h1>",
                     !has_fallen ? "The held-out loss did not fall"
                     : has_risen ? "The model got better, and then worse"
                                 : "The model got better");
    takt_text_format(text,
                     "<p class=\"why\">On data that it did not train on, the loss went from %s at "
                     "step %s to %s at step %s.",
                     takt_show_loss(first->loss).text, takt_show_count(first->step).text,
                     takt_show_loss(last->loss).text, takt_show_count(last->step).text);
    if (has_fallen && has_risen) {
        takt_text_format(text, " It was lowest, %s, at step %s.", takt_show_loss(best->loss).text,
                         takt_show_count(best->step).text);
    }
}

static void judge(takt_text *text, const takt_page_facts *facts)
{
    uint64_t step = last_step(facts);
    if (has_diverged(facts)) {
        write_status(text, facts, "bad", "Failed");
        takt_text_format(text,
                         "<h1>Training diverged</h1><p class=\"why\">The loss or the gradient of "
                         "step %s was not finite, and that step changed no weight. A lower "
                         "<code>--lr</code> may help.",
                         takt_show_count(step).text);
    } else if (isfinite(facts->first_held_out.loss) &&
               facts->first_held_out.step < facts->last_held_out.step) {
        judge_held_out(text, facts);
    } else if (step == 0) {
        write_status(text, facts, "", "Not judged");
        takt_html(text, "<h1>No step yet</h1><p class=\"why\">The run has not finished a step.");
    } else {
        write_status(text, facts, "", "Not judged");
        takt_text_format(text, "<h1>Trained for %s step%s</h1><p class=\"why\">%s",
                         takt_show_count(step).text, step == 1 ? "" : "s",
                         has_held_out(facts)
                             ? "There is no earlier held-out loss to compare the latest with."
                             : "To see whether the model gets better, hold some data out with "
                               "<code>--eval-data</code>.");
    }
    if (facts->last.steps == 0 && step > 0) {
        takt_html(text, " This folder has no history, and so no curves.");
    }
    takt_html(text, "</p></section>");
}

static void write_loss_tile(takt_text *text, const char *label, const takt_history_record *first,
                            const takt_history_record *last)
{
    char note[256];
    if (first->step < last->step && isfinite(first->loss) && isfinite(last->loss)) {
        (void)snprintf(note, sizeof note, "<em class=\"%s\">%s</em> from %s",
                       last->loss < first->loss ? "good" : "bad",
                       takt_show_change(first->loss, last->loss).text,
                       takt_show_loss(first->loss).text);
    } else {
        (void)snprintf(note, sizeof note, "%sat step %s", isfinite(last->loss) ? "" : "not finite ",
                       takt_show_count(last->step).text);
    }
    takt_html_tile(text, label, takt_show_loss(last->loss).text, note);
}

void takt_section_run_verdict(takt_text *text, const takt_page_facts *facts)
{
    judge(text, facts);
    if (last_step(facts) == 0) {
        return;
    }
    const takt_checkpoint_info *saved = &facts->checkpoint;
    const takt_history_record *all = &facts->all;
    takt_history_record latest = {.step = saved->steps, .loss = saved->loss};
    char note[256];
    takt_html(text, "<dl class=\"tiles\">");
    if (has_held_out(facts)) {
        write_loss_tile(text, "Held-out loss", &facts->first_held_out, &facts->last_held_out);
    }
    write_loss_tile(text, "Training loss", all->steps > 0 ? &facts->first : &latest,
                    all->steps > 0 ? &facts->last : &latest);
    uint64_t failed = takt_max(facts->failed_steps, saved->skipped_steps);
    (void)snprintf(note, sizeof note, "%s tokens%s%s%s",
                   takt_show_short((double)takt_max(all->tokens, saved->tokens)).text,
                   failed ? "; " : "", failed ? takt_show_count(failed).text : "",
                   failed ? " not finite" : "");
    takt_html_tile(text, "Steps", takt_show_count(last_step(facts)).text, note);
    if (all->steps > 0) {
        (void)snprintf(note, sizeof note, "%s tokens a second",
                       takt_show_short((double)all->tokens / all->seconds).text);
        takt_html_tile(text, "Time in steps", takt_show_seconds(all->seconds).text, note);
    }
    takt_html(text, "</dl>");
}

void takt_section_curves(takt_text *text, const takt_page_facts *facts)
{
    if (facts->last.steps == 0) {
        return;
    }
    takt_html(text, "<section><h2>Training <small>");
    if (facts->night_count > 0 && facts->is_ahead) {
        takt_html(text, "of a night that has not ended, ");
    } else if (facts->night_count > 0) {
        takt_text_format(text, "of night %s, ",
                         takt_show_count(takt_json_count(facts->trained, "night")).text);
    }
    takt_html(text, "by step</small></h2><div class=\"charts\">");
    takt_chart_write(text, &(takt_chart){"Loss", "", &facts->loss, &facts->held_out, true, false});
    takt_chart_write(text, &(takt_chart){"Learning rate", "", &facts->rate, NULL, false, true});
    takt_chart_write(text,
                     &(takt_chart){"Speed", "tokens a second", &facts->speed, NULL, true, true});
    takt_html(text, "</div></section>");
}

static uint64_t bytes_of(takt_json key)
{
    uint64_t bytes = 0;
    (void)takt_json_unsigned(takt_json_value(key), &bytes);
    return takt_min(bytes, (uint64_t)1 << 50);
}

/* The largest part that ranks after `previous`, which may be absent. */
static takt_json next_largest(takt_json memory, takt_json previous)
{
    takt_json best = {0};
    for (takt_json key = takt_json_first(memory); key.kind; key = takt_json_next(key)) {
        bool follows = !previous.kind || bytes_of(key) < bytes_of(previous) ||
                       (bytes_of(key) == bytes_of(previous) && key.token > previous.token);
        best = follows && bytes_of(key) > bytes_of(best) ? key : best;
    }
    return best;
}

static void write_bar(takt_text *text, uint64_t bytes, uint64_t most)
{
    takt_text_format(text, "</th><td><i style=\"width:%s%%\"></i></td><td>%s</td></tr>",
                     takt_show_place((double)bytes / (double)most).text,
                     takt_words_bytes(bytes).text);
}

static void write_memory(takt_text *text, const takt_page_facts *facts)
{
    takt_json start = facts->start;
    takt_json memory = takt_json_member(start, "memory");
    takt_json part = next_largest(memory, (takt_json){0});
    uint64_t most = bytes_of(part);
    uint64_t rest = 0;
    if (memory.kind != TAKT_JSON_OBJECT || most == 0) {
        return;
    }
    for (takt_json key = takt_json_first(memory); key.kind; key = takt_json_next(key)) {
        rest += bytes_of(key);
    }
    uint64_t ranks = takt_json_count(start, "dp") * takt_json_count(start, "pp") *
                     takt_json_count(start, "sp") * takt_json_count(start, "tp");
    takt_text_format(text, "<section><h2>Memory <small>%s", takt_words_bytes(rest).text);
    if (ranks > 1) {
        takt_text_format(text, " on the fullest of %s ranks", takt_show_count(ranks).text);
    }
    uint64_t all =
        takt_json_count(takt_json_member(facts->trained, "result"), "total_memory_bytes");
    if (all > 0 && !facts->is_ahead) {
        takt_text_format(text, "%s, %s in all", ranks > 1 ? "" : " to train",
                         takt_words_bytes(all).text);
    }
    takt_html(text, "</small></h2><div class=\"card\"><table class=\"bars\">");
    for (int row = 0; row < MEMORY_ROWS && part.kind; row++, part = next_largest(memory, part)) {
        takt_html(text, "<tr><th>");
        takt_html_string(text, part);
        write_bar(text, bytes_of(part), most);
        rest -= bytes_of(part);
    }
    if (rest > 0) {
        takt_html(text, "<tr><th>all else");
        write_bar(text, rest, most);
    }
    takt_html(text, "</table></div></section>");
}

static void write_fact(takt_text *text, const char *label, takt_json value, const char *otherwise)
{
    if (value.kind == TAKT_JSON_STRING || *otherwise) {
        takt_text_format(text, "<dt>%s</dt><dd><bdi>", label);
        takt_html_string(text, value);
        takt_html_text(text, value.kind == TAKT_JSON_STRING ? "" : otherwise);
        takt_html(text, "</bdi></dd>");
    }
}

static void write_saved_flags(takt_text *text, const char *label,
                              const takt_checkpoint_settings *settings)
{
    takt_text_format(text, "<dt>%s</dt><dd class=\"flags\">", label);
    for (uint32_t i = 0; i < settings->count; i++) {
        takt_html(text, "<span>");
        takt_html_text(text, settings->items[i].name);
        takt_html(text, " <b>");
        takt_html_text(text, settings->items[i].value);
        takt_html(text, "</b></span> ");
    }
    takt_html(text, "</dd>");
}

static void write_recipe(takt_text *text, takt_json recipe)
{
    takt_html(text, "<dt>Recipe</dt><dd class=\"flags\">");
    for (takt_json key = takt_json_first(recipe); key.kind; key = takt_json_next(key)) {
        takt_html(text, "<span>");
        takt_html_string(text, key);
        takt_html(text, " <b>");
        takt_html_string(text, takt_json_value(key));
        takt_html(text, "</b></span> ");
    }
    takt_html(text, "</dd>");
}

static void write_settings(takt_text *text, const takt_page_facts *facts)
{
    const takt_checkpoint_info *saved = &facts->checkpoint;
    takt_json start = facts->start;
    takt_html(text, "<section><h2>Setup</h2><dl class=\"card facts\">");
    write_fact(text, "Model", takt_json_member(start, "model"), saved->base.path);
    if (saved->model.count > 0) {
        write_saved_flags(text, "Shape", &saved->model);
    }
    write_fact(text, "Started from", takt_json_member(start, "adapter"), "");
    if (facts->night_count == 0) {
        write_fact(text, "Data", takt_json_member(start, "data"), saved->data_name);
    }
    uint64_t rank = takt_max(takt_json_count(start, "lora"), saved->lora.rank);
    if (rank > 0) {
        takt_text_format(text, "<dt>Adapters</dt><dd>rank %s</dd>", takt_show_count(rank).text);
    }
    if (takt_json_member(start, "recipe").kind == TAKT_JSON_OBJECT) {
        write_recipe(text, takt_json_member(start, "recipe"));
    } else if (facts->has_checkpoint) {
        write_saved_flags(text, "Recipe", &saved->recipe);
    }
    if (start.kind) {
        uint64_t threads = takt_json_count(start, "threads");
        takt_html(text, "<dt>Ran on</dt><dd>");
        takt_html_string(text, takt_json_member(start, "isa"));
        takt_text_format(text, ", %s thread%s", takt_show_count(threads).text,
                         threads == 1 ? "" : "s");
        if (facts->start_count > 1) {
            takt_text_format(text, ", in %s sittings", takt_show_count(facts->start_count).text);
        }
        takt_html(text, "</dd>");
    }
    takt_html(text, "</dl></section>");
}

void takt_section_setup(takt_text *text, const takt_page_facts *facts)
{
    if (facts->start.kind || facts->has_checkpoint) {
        takt_html(text, "<div class=\"pair\">");
        write_memory(text, facts);
        write_settings(text, facts);
        takt_html(text, "</div>");
    }
}
