#include "io/tokenizer/split.h"

/* A piece is a row of segments: matches, and the gaps between them. */
static bool at_end(const takt_split_walk *walk)
{
    return walk->at == walk->search.end;
}

static bool at_match(const takt_split_walk *walk)
{
    return walk->at == walk->search.start;
}

static takt_status pass_segment(const takt_split *split, const takt_text_piece *piece,
                                takt_split_walk *walk, takt_arena *scratch, takt_error *error)
{
    bool is_match = at_match(walk);
    walk->at = is_match ? walk->search.end : walk->search.start;
    return is_match ? takt_pattern_find(&split->pattern, piece, &walk->search, scratch, error)
                    : TAKT_OK;
}

/* Whether two neighbours are one part, by which of them are delimiters. */
static bool are_joined(takt_delimiter delimiter, bool first, bool second)
{
    switch (delimiter) {
    case TAKT_DELIMITER_CONTIGUOUS:
        return first == second;
    case TAKT_DELIMITER_WITH_PREVIOUS:
        return !first && second;
    case TAKT_DELIMITER_WITH_NEXT:
        return first && !second;
    default:
        return false;
    }
}

takt_status takt_split_next(const takt_split *split, const takt_text_piece *piece,
                            takt_split_walk *walk, takt_text_piece *part, takt_arena *scratch,
                            takt_error *error)
{
    takt_status status =
        walk->has_begun ? TAKT_OK
                        : takt_pattern_find(&split->pattern, piece, &walk->search, scratch, error);
    walk->has_begun = true;
    while (status == TAKT_OK && !at_end(walk)) {
        uint32_t from = walk->at;
        bool has_match = false;
        bool is_delimiter = false;
        do {
            has_match |= at_match(walk);
            is_delimiter = at_match(walk) != split->inverts;
            status = pass_segment(split, piece, walk, scratch, error);
        } while (status == TAKT_OK && !at_end(walk) &&
                 are_joined(split->delimiter, is_delimiter, at_match(walk) != split->inverts));
        if (!is_delimiter || split->delimiter != TAKT_DELIMITER_REMOVED) {
            *part =
                takt_text_piece_slice(piece, from, walk->at, piece->is_continued && at_end(walk));
            /* A search that started within a match could find another. */
            part->last_cut = has_match ? takt_min32(part->last_cut, part->offset) : part->last_cut;
            return status;
        }
    }
    return status == TAKT_OK ? TAKT_END : status;
}
