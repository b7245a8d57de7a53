#include "io/tokenizer/pattern.h"

#include <assert.h>
#include <string.h>

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "io/tokenizer/dialect.h"
#include "io/tokenizer/unicode.h"
#include "io/tokenizer/versions.h"

/* PCRE2 counts its steps anew at each place, and not at all while it runs over a repeat. So it sees
 * the text through a window, which grows only when a match reaches its end, and that is counted. */
enum {
    WINDOW_BYTES = 256,
    STEPS_PER_BYTE = 32,
    WORK_PER_BYTE = 32,
    FREE_WORK_BYTES = 1 << 20,
    HEAP_KIB = 128,
    POOL_BYTES = 3 * HEAP_KIB << 10 /* the heap doubles, and nothing is freed */
};

struct takt_matcher {
    takt_arena pool;
    pcre2_match_context *context;
    pcre2_match_data *data;
};

static void *take(size_t bytes, void *arena)
{
    return takt_arena_take(arena, TAKT_PURPOSE_PLAN, bytes, _Alignof(max_align_t));
}

static void keep(void *block, void *arena)
{
    (void)block;
    (void)arena;
}

takt_matcher *takt_matcher_take(takt_arena *memory)
{
    takt_matcher *matcher = TAKT_SCRATCH(memory, takt_matcher, 1);
    void *pool = take(POOL_BYTES, memory);
    if (!matcher || !pool) {
        return NULL;
    }
    matcher->pool = takt_arena_over(pool, POOL_BYTES);
    takt_matcher_begin(matcher);
    return matcher;
}

void takt_matcher_begin(takt_matcher *matcher)
{
    takt_arena_rewind(&matcher->pool, 0);
    pcre2_general_context *general = pcre2_general_context_create(take, keep, &matcher->pool);
    assert(general);
    matcher->context = pcre2_match_context_create(general);
    matcher->data = pcre2_match_data_create(1, general);
    assert(matcher->context && matcher->data);
    (void)pcre2_set_heap_limit(matcher->context, HEAP_KIB);
}

static takt_words explain(int code)
{
    takt_words words = {0};
    (void)pcre2_get_error_message(code, (PCRE2_UCHAR *)words.text, sizeof words.text);
    return words;
}

takt_status takt_pattern_compile(takt_pattern *pattern, const char *expression,
                                 takt_matcher *matcher, takt_arena *memory, takt_arena *scratch,
                                 takt_error *error)
{
    const char *translated = NULL;
    takt_status status = takt_dialect_translate(expression, scratch, &translated, error);
    if (status != TAKT_OK) {
        return status;
    }
    pcre2_general_context *general = pcre2_general_context_create(take, keep, memory);
    pcre2_compile_context *context = general ? pcre2_compile_context_create(general) : NULL;
    if (!context) {
        return takt_scratch_exhausted(memory, error);
    }
    (void)pcre2_set_newline(context, PCRE2_NEWLINE_LF);
    (void)pcre2_set_parens_nest_limit(context, 8); /* its compiler recurses */
    int code = 0;
    PCRE2_SIZE place = 0;
    uint32_t options =
        PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NO_AUTO_CAPTURE | PCRE2_NO_DOTSTAR_ANCHOR;
    pcre2_code *compiled = pcre2_compile((PCRE2_SPTR)translated, PCRE2_ZERO_TERMINATED, options,
                                         &code, &place, context);
    if (!compiled && code == PCRE2_ERROR_HEAP_FAILED) {
        return takt_scratch_exhausted(memory, error);
    }
    uint32_t matches_nothing = 0;
    (void)pcre2_pattern_info(compiled, PCRE2_INFO_MATCHEMPTY, &matches_nothing);
    if (!compiled || matches_nothing) {
        return takt_fail(error, TAKT_INVALID, "takt cannot run the expression %.300s: %s",
                         expression, compiled ? "it can match an empty text" : explain(code).text);
    }
    *pattern = (takt_pattern){.expression = compiled, .matcher = matcher};
    return TAKT_OK;
}

/* The end of a window of about this size. */
static uint32_t window_end(const takt_text_piece *piece, uint32_t from, uint64_t bytes)
{
    return from + bytes < piece->bytes ? takt_utf8_start(piece->text, (uint32_t)(from + bytes))
                                       : piece->bytes;
}

/* Puts into `search` the match, or where one may start that runs out of the window. */
static int look(const takt_pattern *pattern, const takt_text_piece *piece, uint32_t from,
                uint32_t to, uint32_t options, takt_text_search *search)
{
    takt_matcher *matcher = pattern->matcher;
    uint64_t steps = STEPS_PER_BYTE * ((uint64_t)(to - from) + WINDOW_BYTES);
    (void)pcre2_set_match_limit(matcher->context, (uint32_t)takt_min(steps, UINT32_MAX));
    options |= to < piece->bytes || piece->is_continued ? PCRE2_PARTIAL_HARD : 0;
    int result = pcre2_match(pattern->expression, (PCRE2_SPTR)search->subject + from, to - from, 0,
                             options | PCRE2_NO_UTF_CHECK, matcher->data, matcher->context);
    const PCRE2_SIZE *found = pcre2_get_ovector_pointer(matcher->data);
    search->start = result >= 0 || result == PCRE2_ERROR_PARTIAL ? from + (uint32_t)found[0] : to;
    search->end = result >= 0 ? from + (uint32_t)found[1] : search->start;
    return result;
}

static takt_status find_expression(const takt_pattern *pattern, const takt_text_piece *piece,
                                   takt_text_search *search, takt_error *error)
{
    uint64_t most_work = FREE_WORK_BYTES + (uint64_t)WORK_PER_BYTE * piece->bytes;
    int result = PCRE2_ERROR_NOMATCH;
    while (result == PCRE2_ERROR_NOMATCH && search->end < piece->bytes) {
        uint32_t to = window_end(piece, search->end, WINDOW_BYTES);
        result = look(pattern, piece, search->end, to, 0, search);
        while (result == PCRE2_ERROR_PARTIAL && to < piece->bytes) {
            uint32_t from = search->start;
            to = window_end(piece, from, 4 * (uint64_t)(to - from) + WINDOW_BYTES);
            search->work_bytes += to - from;
            result = search->work_bytes > most_work
                         ? PCRE2_ERROR_MATCHLIMIT
                         : look(pattern, piece, from, to, PCRE2_ANCHORED, search);
            if (result == PCRE2_ERROR_NOMATCH) {
                (void)takt_utf8_next(piece->text, &from);
                search->start = search->end = from;
            }
        }
    }
    if (result >= 0 || result == PCRE2_ERROR_NOMATCH || result == PCRE2_ERROR_PARTIAL) {
        return TAKT_OK;
    }
    return takt_fail(error, TAKT_INVALID,
                     "the tokenizer's regular expression needs too much %s for this text; shorten "
                     "its longest run of like characters",
                     result == PCRE2_ERROR_MATCHLIMIT ? "time" : "memory");
}

/* The text, or a copy with stand-ins for the characters that PCRE2 may not know. */
static const char *subject_of(const takt_text_piece *piece, takt_arena *scratch)
{
    char *copy = NULL;
    for (uint32_t at = 0, next = 0; at < piece->bytes; at = next) {
        uint32_t point = takt_utf8_next(piece->text, &next);
        uint32_t stand_in = point < 0x80 ? point : takt_unicode_stand_in(point);
        if (stand_in == point) {
            continue;
        }
        if (!copy) {
            copy = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, piece->bytes, 1);
            if (!copy) {
                return NULL;
            }
            memcpy(copy, piece->text, piece->bytes);
        }
        (void)takt_utf8_write(stand_in, copy + at);
    }
    return copy ? copy : piece->text;
}

static void find_text(const takt_pattern *pattern, const takt_text_piece *piece,
                      takt_text_search *search)
{
    uint32_t from = search->end;
    const char *found =
        memmem(piece->text + from, piece->bytes - from, pattern->text, pattern->bytes);
    uint32_t undecided = piece->is_continued ? pattern->bytes - 1 : 0;
    if (found) {
        search->start = (uint32_t)(found - piece->text);
        search->end = search->start + pattern->bytes;
    } else if (undecided < piece->bytes - from) {
        search->start = search->end = window_end(piece, from, piece->bytes - from - undecided);
    }
}

static void find_digit(const takt_text_piece *piece, takt_text_search *search)
{
    uint32_t at = search->end;
    uint32_t start = at;
    while (at < piece->bytes && !takt_unicode_is_number(takt_utf8_next(piece->text, &at))) {
        start = at;
    }
    search->start = start;
    search->end = at;
}

takt_status takt_pattern_find(const takt_pattern *pattern, const takt_text_piece *piece,
                              takt_text_search *search, takt_arena *scratch, takt_error *error)
{
    search->start = search->end;
    if (pattern->expression) {
        search->subject = search->subject ? search->subject : subject_of(piece, scratch);
        if (!search->subject) {
            return takt_scratch_exhausted(scratch, error);
        }
        return find_expression(pattern, piece, search, error);
    }
    if (pattern->text) {
        find_text(pattern, piece, search);
    } else {
        find_digit(piece, search);
    }
    return TAKT_OK;
}
