/* What a page says of the nights: the latest verdict, the examples behind it, and those before. */
#include <math.h>
#include <stdio.h>

#include "io/page/sections.h"

typedef enum reason {
    BETTER,
    NOT_BETTER,
    FORGOT,
    TOO_FEW,
    NOTHING_NEW,
    STOPPED,
    UNKNOWN
} reason;

static const struct wording {
    char name[12], tone[5], label[12], headline[48];
} wordings[] = {
    {"better", "good", "Promoted", "The new version is better"},
    {"not_better", "bad", "Not better", "The new version is no better"},
    {"forgot", "bad", "Forgot", "The new version forgot too much"},
    {"too_few", "warn", "Too few", "Too few examples to judge by"},
    {"nothing_new", "", "Nothing new", "Nothing new to learn"},
    {"stopped", "warn", "Stopped", "The night stopped before its end"},
    {"", "", "Unknown", "The night's verdict is not known"},
};

static takt_json result_of(takt_json night)
{
    return takt_json_member(night, "result");
}

static reason reason_of(takt_json night)
{
    takt_json name = takt_json_member(result_of(night), "reason");
    unsigned found = 0;
    while (found < UNKNOWN && !takt_json_equals(name, wordings[found].name)) {
        found++;
    }
    return (reason)found;
}

static takt_words count_in(takt_json object, const char *key)
{
    return takt_show_count(takt_json_count(object, key));
}

static void explain_losses(takt_text *text, takt_json result, reason found)
{
    double before = takt_json_real(result, "loss_before");
    double after = takt_json_real(result, "loss_after");
    if (!isfinite(after)) {
        takt_html(text, "Its loss on the held-out examples is not finite.");
        return;
    }
    takt_text_format(text, "On examples that it never trained on, the loss %s from %s to %s",
                     after < before ? "fell" : "went", takt_show_loss(before).text,
                     takt_show_loss(after).text);
    double frozen = takt_json_real(result, "guard_frozen");
    double guard = takt_json_real(result, "guard_after");
    if (found == FORGOT) {
        takt_text_format(text,
                         ". But on general questions it is now %s, against %s for the model alone.",
                         isfinite(guard) ? takt_show_loss(guard).text : "not finite",
                         takt_show_loss(frozen).text);
        double limit = takt_json_real(result, "guard_limit");
        if (isfinite(limit)) {
            takt_text_format(text, " The limit is %s.", takt_show_loss(limit).text);
        }
    } else {
        takt_html(text, found == BETTER ? ", and it passed the test for forgetting." : ".");
    }
}

static void explain(takt_text *text, takt_json night)
{
    takt_json result = result_of(night);
    reason found = reason_of(night);
    if (found <= FORGOT) {
        explain_losses(text, result, found);
    } else if (found == TOO_FEW) {
        takt_text_format(text,
                         "Held out: %s of %s. Nothing was trained, and a later night will use "
                         "them when there are more.",
                         count_in(result, "held_out_examples").text,
                         count_in(result, "examples").text);
    } else if (found == NOTHING_NEW) {
        takt_html(text, "The data holds no new example to train on.");
    } else if (found == STOPPED) {
        takt_html(text, "Its work is saved, and the next night goes on from there.");
    }
    bool withdrawn = false;
    (void)takt_json_boolean(takt_json_member(result, "withdrawn"), &withdrawn);
    takt_html(text,
              withdrawn ? " The model has changed, so earlier versions no longer serve." : "");
    if (takt_json_count(result, "version") == 0) {
        takt_html(text, " <b>No version was put in service.</b>");
    } else {
        takt_text_format(text, " <b>Version %s %s service.</b>", count_in(result, "version").text,
                         found == BETTER ? "went into" : "stayed in");
    }
}

static void write_change_tile(takt_text *text, const char *label, double before, double after,
                              const char *tone, const char *since)
{
    char note[256] = "not finite";
    if (isfinite(after)) {
        (void)snprintf(note, sizeof note, "<em class=\"%s\">%s</em> from %s%s", tone,
                       takt_show_change(before, after).text, takt_show_loss(before).text, since);
    }
    takt_html_tile(text, label, takt_show_loss(after).text, note);
}

static void write_tiles(takt_text *text, takt_json night)
{
    takt_json result = result_of(night);
    reason found = reason_of(night);
    char note[256];
    takt_html(text, "<dl class=\"tiles\">");
    if (found <= FORGOT) {
        double before = takt_json_real(result, "loss_before");
        double after = takt_json_real(result, "loss_after");
        write_change_tile(text, "Held-out loss", before, after, after < before ? "good" : "bad",
                          "");
        write_change_tile(text, "General loss", takt_json_real(result, "guard_frozen"),
                          takt_json_real(result, "guard_after"), found == FORGOT ? "bad" : "",
                          " untuned");
    }
    bool skips = takt_json_count(result, "skipped_examples") > 0;
    (void)snprintf(note, sizeof note, "%.30s new, %.30s held out%s%.30s%s",
                   count_in(result, "new_examples").text,
                   count_in(result, "held_out_examples").text, skips ? ", <em class=\"warn\">" : "",
                   skips ? count_in(result, "skipped_examples").text : "",
                   skips ? " skipped</em>" : "");
    takt_html_tile(text, "Examples", count_in(result, "examples").text, note);
    uint64_t steps = takt_json_count(result, "steps");
    bool is_short = steps < takt_json_count(result, "last_step");
    (void)snprintf(note, sizeof note, "%s%s%s step%s", takt_show_count(steps).text,
                   is_short ? " of " : "", is_short ? count_in(result, "last_step").text : "",
                   steps == 1 && !is_short ? "" : "s");
    takt_html_tile(text, "Time", takt_show_seconds(takt_json_real(result, "seconds")).text, note);
    takt_html(text, "</dl>");
}

void takt_section_night_verdict(takt_text *text, const takt_page_facts *facts)
{
    takt_json night = facts->nights[0];
    const struct wording *words = &wordings[reason_of(night)];
    takt_text_format(text,
                     "<section class=\"verdict %s\"><p><span class=\"pill\">%s</span> Night %s</p>"
                     "<h1>%s</h1><p class=\"why\">",
                     words->tone, reason_of(night) == BETTER ? words->label : "Not promoted",
                     count_in(night, "night").text, words->headline);
    explain(text, night);
    takt_html(text, "</p></section>");
    write_tiles(text, night);
}

static double largest(double most, takt_json object, const char *key)
{
    return takt_json_real(object, key) > most ? takt_json_real(object, key) : most;
}

static void write_move(takt_text *text, double before, double after, double most)
{
    takt_html(text, "<div class=\"change\"><span>");
    takt_text_format(text, "%s \u2192 <b>%s</b></span>", takt_show_loss(before).text,
                     isfinite(after) ? takt_show_loss(after).text : "not finite");
    takt_chart_move(text, before, after, most);
    takt_html(text, "</div>");
}

static void write_examples(takt_text *text, takt_json night, const char *key, const char *title)
{
    takt_json list = takt_json_member(night, key);
    double most = 0;
    if (list.kind != TAKT_JSON_ARRAY || list.count == 0) {
        return;
    }
    for (takt_json item = takt_json_first(list); item.kind; item = takt_json_next(item)) {
        most = largest(largest(most, item, "before"), item, "after");
    }
    takt_text_format(text,
                     "<section><h2>%s <small>their loss before and after night %s"
                     "</small></h2><ul class=\"card examples\">",
                     title, count_in(night, "night").text);
    for (takt_json item = takt_json_first(list); item.kind; item = takt_json_next(item)) {
        takt_html(text, "<li><div><p class=\"prompt\" dir=\"auto\">");
        takt_html_string(text, takt_json_member(item, "prompt"));
        takt_html(text, "</p><p class=\"answer\" dir=\"auto\">");
        takt_html_string(text, takt_json_member(item, "answer"));
        takt_html(text, "</p></div>");
        write_move(text, takt_json_real(item, "before"), takt_json_real(item, "after"), most);
        takt_html(text, "</li>");
    }
    takt_html(text, "</ul></section>");
}

void takt_section_changes(takt_text *text, const takt_page_facts *facts)
{
    write_examples(text, facts->trained, "forgotten", "General questions that suffered most");
    write_examples(text, facts->trained, "changed", "Held-out examples that changed most");
}

static void write_night(takt_text *text, takt_json night, double most)
{
    takt_json result = result_of(night);
    const struct wording *words = &wordings[reason_of(night)];
    takt_text_format(text,
                     "<tr><th>%s</th><td class=\"wide\">%s</td><td><span class=\"pill %s\">%s"
                     "</span></td><td>",
                     count_in(night, "night").text,
                     takt_show_time(takt_json_real(night, "time")).text, words->tone, words->label);
    if (reason_of(night) <= FORGOT) {
        write_move(text, takt_json_real(result, "loss_before"),
                   takt_json_real(result, "loss_after"), most);
    }
    takt_text_format(text,
                     "</td><td class=\"wide number\">%s</td><td class=\"wide number\">%s</td>",
                     takt_show_change(takt_json_real(result, "guard_frozen"),
                                      takt_json_real(result, "guard_after"))
                         .text,
                     count_in(result, "new_examples").text);
    takt_text_format(text, "<td class=\"number\">%s</td></tr>",
                     takt_json_count(result, "version") ? count_in(result, "version").text
                                                        : "none");
}

void takt_section_nights(takt_text *text, const takt_page_facts *facts)
{
    double most = 0;
    for (uint32_t i = 0; i < facts->shown_count; i++) {
        /* One ruined night must not squeeze all the others. */
        most = largest(most, result_of(facts->nights[i]), "loss_before");
    }
    if (facts->shown_count == 0) {
        return;
    }
    takt_html(text, "<section><h2>Nights so far");
    if (facts->night_count > facts->shown_count) {
        takt_text_format(text, " <small>the last %d</small>", TAKT_SHOWN_NIGHTS);
    }
    takt_html(text, "</h2><div class=\"card\"><table class=\"nights\"><thead><tr><th>Night</th>"
                    "<th class=\"wide\">Ended, UTC</th><th>Verdict</th><th>Held-out loss</th>"
                    "<th class=\"wide number\">General loss</th><th class=\"wide number\">New "
                    "examples</th><th class=\"number\">Version</th></tr></thead><tbody>");
    for (uint32_t i = 0; i < facts->shown_count; i++) {
        write_night(text, facts->nights[i], most * 1.25);
    }
    takt_html(text, "</tbody></table></div></section>");
}
