#include "runtime/tune/quotes.h"

#include <math.h>
#include <string.h>

#include "io/tokenizer/tokenizer.h"
#include "takt_json.h"

enum {
    MOST_CHANGED = 6,
    MOST_FORGOTTEN = 4,
    QUOTE_BYTES = 400,
    CHUNK_TOKENS = 512
};

typedef struct quote {
    size_t count;
    bool is_cut;
    char bytes[QUOTE_BYTES + sizeof "\u2026"];
} quote;

static void add(quote *self, const char *bytes, size_t count)
{
    for (size_t i = 0; i < count && !self->is_cut; i++) {
        if (self->count == QUOTE_BYTES) {
            /* Not within a character. */
            for (char next = bytes[i]; (next & 0xc0) == 0x80 && self->count > QUOTE_BYTES - 3;) {
                next = self->bytes[--self->count];
            }
            memcpy(self->bytes + self->count, "\u2026", sizeof "\u2026");
            self->is_cut = true;
        } else if (self->count > 0 || (bytes[i] != ' ' && bytes[i] != '\n')) {
            /* A NUL would end it, and so becomes a byte that is written as U+FFFD. */
            self->bytes[self->count++] = (char)(bytes[i] ? bytes[i] : '\xff');
        }
    }
}

/* The first message of the user, and all that is learnt. */
static takt_status read_quotes(const takt_examples *examples, const takt_tokenizer *tokenizer,
                               uint64_t index, quote *prompt, quote *answer, takt_error *error)
{
    uint64_t first = 0;
    uint64_t count = 0;
    bool has_paused = false;
    takt_status status = takt_examples_locate(examples, index, &first, &count, error);
    for (uint64_t done = 0; status == TAKT_OK && done < count; done += CHUNK_TOKENS) {
        uint32_t tokens[CHUNK_TOKENS];
        uint64_t part = takt_min(CHUNK_TOKENS, count - done);
        status = takt_examples_read(examples, first + done, part, tokens, error);
        for (uint64_t i = 0; status == TAKT_OK && i < part; i++) {
            uint32_t id = tokens[i] & TAKT_TOKEN_ID;
            quote *to = tokens[i] & TAKT_TOKEN_PROMPT   ? prompt
                        : tokens[i] & TAKT_TOKEN_LEARNT ? answer
                                                        : NULL;
            bool is_text = to && id < takt_tokenizer_size(tokenizer) &&
                           !takt_tokenizer_is_special(tokenizer, id);
            if (is_text) {
                size_t bytes = 0;
                const char *spelling = takt_tokenizer_decode(tokenizer, id, &bytes);
                add(to, "\n", has_paused && to == answer);
                add(to, spelling, bytes);
            }
            has_paused = !is_text;
        }
    }
    return status;
}

/* A loss that is no longer finite has risen most. */
static double rise_of(const takt_trial *trial)
{
    return isfinite(trial->after) ? trial->after - trial->before : INFINITY;
}

/* Of the trials that are not among the first `count` chosen; trial_count if there is none. */
static uint32_t choose_next(const takt_quotes *quotes, bool guards, bool only_worse,
                            const uint32_t *chosen, uint32_t count)
{
    uint32_t best = quotes->trial_count;
    double most = 0;
    for (uint32_t i = 0; i < quotes->trial_count; i++) {
        const takt_trial *trial = &quotes->trials[i];
        double change = only_worse ? rise_of(trial) : fabs(rise_of(trial));
        bool is_free = (trial->kind == TAKT_TRIAL_GUARD) == guards;
        for (uint32_t j = 0; j < count; j++) {
            is_free &= chosen[j] != i;
        }
        if (is_free && change > most) {
            best = i;
            most = change;
        }
    }
    return best;
}

static takt_status write_list(takt_text *text, const takt_quotes *quotes,
                              const takt_tokenizer *tokenizer, bool guards, takt_error *error)
{
    uint32_t chosen[MOST_CHANGED];
    bool shows_worse = false;
    takt_status status = TAKT_OK;
    takt_text_format(text, ", \"%s\": [", guards ? "forgotten" : "changed");
    for (uint32_t i = 0; i < (guards ? MOST_FORGOTTEN : MOST_CHANGED); i++) {
        /* Gains must not hide the worst loss, so the last place is kept for that. */
        bool only_worse = guards || (i + 1 == MOST_CHANGED && !shows_worse);
        chosen[i] = choose_next(quotes, guards, only_worse, chosen, i);
        if (chosen[i] == quotes->trial_count && !guards) {
            chosen[i] = choose_next(quotes, false, false, chosen, i);
        }
        quote prompt = {0};
        quote answer = {0};
        if (chosen[i] == quotes->trial_count ||
            (status = read_quotes(quotes->judged, tokenizer, chosen[i], &prompt, &answer, error)) !=
                TAKT_OK) {
            break;
        }
        const takt_trial *trial = &quotes->trials[chosen[i]];
        shows_worse |= rise_of(trial) > 0;
        takt_text_format(text, "%s{\"before\": %s, \"after\": %s, \"prompt\": ", i > 0 ? ", " : "",
                         takt_json_number(trial->before).text, takt_json_number(trial->after).text);
        takt_text_json(text, prompt.bytes);
        takt_text_format(text, ", \"answer\": ");
        takt_text_json(text, answer.bytes);
        takt_text_bytes(text, "}", 1);
    }
    takt_text_bytes(text, "]", 1);
    return status;
}

void takt_quotes_write(takt_text *text, const takt_quotes *quotes, takt_arena scratch)
{
    if (quotes->trial_count == 0) {
        return;
    }
    takt_error error;
    takt_tokenizer *tokenizer = NULL;
    takt_status status = takt_tokenizer_open(&tokenizer, quotes->settings->model, &scratch, &error);
    status = status == TAKT_OK ? write_list(text, quotes, tokenizer, false, &error) : status;
    if (status == TAKT_OK && quotes->has_forgotten) {
        status = write_list(text, quotes, tokenizer, true, &error);
    }
    if (status != TAKT_OK) {
        takt_log_format(&quotes->settings->config.log, TAKT_LOG_NOTICE,
                        "the night's page lacks its examples: %s", error.message);
    }
}
