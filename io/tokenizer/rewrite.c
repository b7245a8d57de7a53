#include "io/tokenizer/rewrite.h"

#include <string.h>
#include <utf8proc.h>

#include "arena/sort.h"
#include "io/tokenizer/unicode.h"
#include "io/tokenizer/versions.h"

enum {
    MOST_BYTES = 1 << 30,
    LONGEST_DECOMPOSITION = 18
};

/* It goes on counting when it is full, which tells how much room a second try needs. */
typedef struct writer {
    const takt_text_piece *source;
    char *text;
    uint32_t *ends;
    uint64_t bytes, capacity;
    uint32_t first_cut;
    bool lost_start;
    takt_arena *scratch;
    takt_error *error;
} writer;

static void copy(writer *self, uint32_t from, uint32_t to)
{
    if (self->bytes + (to - from) <= self->capacity) {
        memcpy(self->text + self->bytes, self->source->text + from, to - from);
        for (uint32_t i = from; i < to; i++) {
            self->ends[self->bytes + (i - from)] = takt_text_piece_end(self->source, i);
        }
    }
    self->bytes += to - from;
}

/* In place of the source's bytes from `from` to `to`. */
static void put(writer *self, const char *text, uint32_t bytes, uint32_t from, uint32_t to)
{
    uint32_t end = takt_text_piece_end(self->source, to - 1);
    /* If one character gave both the first of them and the byte before, its end is no cut. */
    if (takt_text_piece_start(self->source, from) == takt_text_piece_end(self->source, from)) {
        self->first_cut = end;
    }
    for (uint32_t i = 0; i < bytes && self->bytes + bytes <= self->capacity; i++) {
        self->text[self->bytes + i] = text[i];
        self->ends[self->bytes + i] = end;
    }
    self->bytes += bytes;
}

static takt_status replace(writer *self, const takt_rewrite *rewrite)
{
    takt_text_search search = {0};
    for (uint32_t at = 0;; at = search.end) {
        takt_status status =
            takt_pattern_find(&rewrite->pattern, self->source, &search, self->scratch, self->error);
        if (status != TAKT_OK) {
            return status;
        }
        copy(self, at, search.start);
        if (search.start == search.end) {
            return TAKT_OK;
        }
        /* A replacement stands where the last character stood that it replaces. */
        self->lost_start |=
            search.start == 0 &&
            (!rewrite->bytes || takt_utf8_start(self->source->text, search.end - 1));
        put(self, rewrite->text, rewrite->bytes, search.start, search.end);
    }
}

static uint32_t decompose(uint32_t point, utf8proc_option_t options, int32_t *points)
{
    return (uint32_t)utf8proc_decompose_char((int32_t)point, points, LONGEST_DECOMPOSITION, options,
                                             NULL);
}

/* Whether it may combine with what precedes it, or change places with that: marks, and the vowels
 * and final consonants of Hangul. */
static bool attaches(int32_t point)
{
    utf8proc_category_t category = utf8proc_category(point);
    return (category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME) ||
           (point >= 0x1161 && point <= 0x1175) || (point >= 0x11a8 && point <= 0x11c2);
}

/* A character and all that attach to it. */
typedef struct cluster {
    uint32_t start, end;
    uint64_t point_count; /* once it is decomposed */
    bool is_plain;        /* it is one character, and stays that */
} cluster;

static cluster find_cluster(const takt_text_piece *piece, uint32_t start, utf8proc_option_t options)
{
    cluster found = {start, start, 0, false};
    for (uint32_t at = start; at < piece->bytes; found.end = at) {
        int32_t points[LONGEST_DECOMPOSITION];
        uint32_t point = takt_utf8_next(piece->text, &at);
        uint32_t count = decompose(point, options, points);
        if (found.point_count > 0 && !attaches(points[0])) {
            break;
        }
        if (takt_unicode_is_inert(point)) {
            return found.point_count > 0 ? found : (cluster){start, at, 1, true};
        }
        found.point_count += count;
        found.is_plain = found.point_count == 1 && points[0] == (int32_t)point;
    }
    return found;
}

/* utf8proc would do this in quadratic time. */
static bool order_marks(int32_t *points, uint64_t count, takt_arena *scratch)
{
    takt_keyed *marks = TAKT_SCRATCH(scratch, takt_keyed, 2 * count);
    if (!marks) {
        return false;
    }
    uint64_t run = 0;
    bool is_ordered = true;
    for (uint64_t i = 0; i < count; i++) {
        uint8_t rank = (uint8_t)utf8proc_get_property(points[i])->combining_class;
        run += rank == 0;
        marks[i] = (takt_keyed){run << 8 | rank, (uint32_t)points[i]};
        is_ordered = is_ordered && (i == 0 || marks[i - 1].key <= marks[i].key);
    }
    if (!is_ordered) {
        takt_sort(marks, marks + count, count);
    }
    for (uint64_t i = 0; i < count; i++) {
        points[i] = (int32_t)marks[i].index;
    }
    return true;
}

static bool normalize_cluster(writer *self, cluster found, utf8proc_option_t options)
{
    const char *text = self->source->text;
    uint64_t mark = self->scratch->used;
    int32_t *points = TAKT_SCRATCH(self->scratch, int32_t, found.point_count + 1);
    uint64_t count = 0;
    for (uint32_t at = found.start; points && at < found.end;) {
        count += decompose(takt_utf8_next(text, &at), options, points + count);
    }
    if (!points || !order_marks(points, count, self->scratch)) {
        return false;
    }
    uint32_t bytes = (uint32_t)utf8proc_reencode(points, (ptrdiff_t)count, options);
    if (bytes == found.end - found.start && memcmp(points, text + found.start, bytes) == 0) {
        copy(self, found.start, found.end);
    } else {
        put(self, (const char *)points, bytes, found.start, found.end);
    }
    takt_arena_rewind(self->scratch, mark);
    return true;
}

static takt_status normalize(writer *self, const takt_rewrite *rewrite)
{
    const takt_text_piece *piece = self->source;
    utf8proc_option_t options = UTF8PROC_STABLE | (rewrite->is_compatible ? UTF8PROC_COMPAT : 0) |
                                (rewrite->composes ? UTF8PROC_COMPOSE : UTF8PROC_DECOMPOSE);
    for (uint32_t at = 0; at < piece->bytes;) {
        uint32_t ascii_end = at;
        while (ascii_end + 1 < piece->bytes &&
               ((piece->text[ascii_end] | piece->text[ascii_end + 1]) & 0x80) == 0) {
            ascii_end++;
        }
        copy(self, at, ascii_end);
        cluster found = find_cluster(piece, ascii_end, options);
        if (found.end == piece->bytes && piece->is_continued) {
            break;
        }
        if (found.is_plain) {
            copy(self, found.start, found.end);
        } else if (!normalize_cluster(self, found, options)) {
            return takt_scratch_exhausted(self->scratch, self->error);
        }
        at = found.end;
    }
    return TAKT_OK;
}

static bool needs_prefix(const takt_rewrite *rewrite, const takt_text_piece *piece)
{
    bool is_there =
        piece->bytes >= rewrite->bytes && memcmp(piece->text, rewrite->text, rewrite->bytes) == 0;
    return !piece->continues && !(rewrite->unless_there && is_there) &&
           (piece->is_first || !rewrite->only_first);
}

static takt_status write_anew(writer *self, const takt_rewrite *rewrite, uint64_t capacity)
{
    if (capacity > MOST_BYTES) {
        return takt_fail(self->error, TAKT_INVALID,
                         "the tokenizer's normalizer makes more than %s of this text; split it",
                         takt_words_bytes(MOST_BYTES).text);
    }
    self->text = takt_arena_take(self->scratch, TAKT_PURPOSE_PLAN, capacity, 1);
    self->ends = takt_arena_take(self->scratch, TAKT_PURPOSE_PLAN, capacity * 4, 4);
    self->capacity = capacity;
    self->bytes = 0;
    if (!self->text || !self->ends) {
        return takt_scratch_exhausted(self->scratch, self->error);
    }
    if (rewrite->kind == TAKT_REWRITE_PREPEND) {
        put(self, rewrite->text, rewrite->bytes, 0, 1);
        copy(self, 0, self->source->bytes);
        return TAKT_OK;
    }
    return rewrite->kind == TAKT_REWRITE_REPLACE ? replace(self, rewrite)
                                                 : normalize(self, rewrite);
}

takt_status takt_rewrite_apply(const takt_rewrite *rewrite, takt_text_piece *piece,
                               takt_arena *scratch, takt_error *error)
{
    uint64_t guess = piece->bytes;
    if (rewrite->kind == TAKT_REWRITE_PREPEND) {
        if (!needs_prefix(rewrite, piece)) {
            return TAKT_OK;
        }
        /* A passage that started here would get no prefix. */
        piece->first_cut = takt_max32(piece->first_cut, takt_text_piece_end(piece, 0));
        guess += rewrite->bytes;
    } else if (rewrite->kind == TAKT_REWRITE_REPLACE) {
        guess += guess / 2;
    }
    uint64_t mark = scratch->used;
    writer self = {.source = piece, .scratch = scratch, .error = error};
    takt_status status = write_anew(&self, rewrite, guess);
    if (status == TAKT_OK && self.bytes > self.capacity) {
        takt_arena_rewind(scratch, mark);
        status = write_anew(&self, rewrite, self.bytes);
    }
    if (status == TAKT_OK) {
        piece->first_cut = takt_max32(piece->first_cut, self.first_cut);
        piece->text = self.text;
        piece->ends = self.ends;
        piece->bytes = (uint32_t)self.bytes;
        piece->is_first = piece->is_first && !self.lost_start;
    }
    return status;
}
