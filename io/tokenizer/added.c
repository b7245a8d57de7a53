#include "io/tokenizer/added.h"

#include "io/tokenizer/unicode.h"

/* Links are indices, and 0 is none. */
typedef struct takt_added_node {
    uint32_t child, sibling;
    uint32_t token; /* one more than its index */
    char byte;
} node;

takt_status takt_added_build(takt_added_set *set, const takt_added *tokens, uint32_t count,
                             bool is_normalized, takt_arena *memory, takt_error *error)
{
    uint64_t most_nodes = 1;
    for (uint32_t i = 0; i < count; i++) {
        most_nodes += tokens[i].is_normalized == is_normalized ? tokens[i].bytes : 0;
    }
    set->tokens = tokens;
    set->nodes = takt_arena_take(memory, TAKT_PURPOSE_PLAN, most_nodes * sizeof(node), 4);
    if (!set->nodes) {
        return takt_scratch_exhausted(memory, error);
    }
    uint32_t node_count = 1;
    for (uint32_t i = 0; i < count; i++) {
        const takt_added *token = &tokens[i];
        if (token->is_normalized != is_normalized || token->bytes == 0) {
            continue;
        }
        uint32_t *link = &set->roots[(uint8_t)token->text[0]];
        node *last = NULL;
        for (uint32_t at = 0; at < token->bytes; at++, link = &last->child) {
            while (*link && set->nodes[*link].byte != token->text[at]) {
                link = &set->nodes[*link].sibling;
            }
            if (!*link) {
                *link = node_count++;
                set->nodes[*link] = (node){.byte = token->text[at]};
            }
            last = &set->nodes[*link];
        }
        last->token = last->token ? last->token : i + 1;
        set->longest_bytes = takt_max32(set->longest_bytes, token->bytes);
        set->strips_left |= token->strips_left;
    }
    return TAKT_OK;
}

/* A prefix that the normalizer gave the token may match a space of the users'. That is not counted,
 * or the token that a template writes after such a space would be lost. */
static bool is_forged(const takt_added *token, uint32_t end, const uint8_t *is_users)
{
    for (uint32_t at = end - takt_min32(end, token->written_bytes); token->is_special && at < end;
         at++) {
        if (!is_users || is_users[at]) {
            return true;
        }
    }
    return false;
}

static const takt_added *longest_at(const takt_added_set *set, const takt_text_piece *piece,
                                    uint32_t at, const uint8_t *is_users)
{
    const takt_added *longest = NULL;
    for (uint32_t index = set->roots[(uint8_t)piece->text[at]]; index && at < piece->bytes;) {
        const node *here = &set->nodes[index];
        if (here->byte != piece->text[at]) {
            index = here->sibling;
            continue;
        }
        const takt_added *token = here->token ? &set->tokens[here->token - 1] : NULL;
        if (token && !is_forged(token, takt_text_piece_end(piece, at), is_users)) {
            longest = token;
        }
        index = here->child;
        at++;
    }
    return longest;
}

static bool touches_word(const takt_text_piece *piece, uint32_t from, uint32_t to)
{
    const char *text = piece->text;
    return (from > 0 &&
            takt_unicode_is_word(takt_utf8_at(text, takt_utf8_start(text, from - 1)))) ||
           (to < piece->bytes && takt_unicode_is_word(takt_utf8_at(text, to)));
}

static uint32_t before_spaces(const takt_text_piece *piece, uint32_t at, uint32_t least)
{
    while (at > least) {
        uint32_t start = takt_utf8_start(piece->text, at - 1);
        if (!takt_unicode_is_space(takt_utf8_at(piece->text, start))) {
            break;
        }
        at = start;
    }
    return at;
}

static uint32_t after_spaces(const takt_text_piece *piece, uint32_t at)
{
    for (uint32_t next = at;
         next < piece->bytes && takt_unicode_is_space(takt_utf8_next(piece->text, &next));) {
        at = next;
    }
    return at;
}

/* Tokens that start before this are certain, and so is the character after them. */
static uint32_t certain_bytes(const takt_added_set *set, const takt_text_piece *piece)
{
    if (!piece->is_continued || set->longest_bytes == 0) {
        return piece->bytes;
    }
    return takt_utf8_start(piece->text, (uint32_t)takt_excess(piece->bytes, set->longest_bytes));
}

/* Sets `found`, and gives what lies before it. */
static takt_text_piece search(const takt_added_set *set, const takt_text_piece *piece,
                              const uint8_t *is_users, takt_added_walk *walk)
{
    uint32_t limit = certain_bytes(set, piece);
    uint32_t first_cut = piece->first_cut;
    uint32_t at = set->longest_bytes ? walk->searched : limit;
    while (at < limit && !walk->found) {
        const takt_added *token =
            set->roots[(uint8_t)piece->text[at]] ? longest_at(set, piece, at, is_users) : NULL;
        if (!token) {
            at++;
        } else if (token->is_single_word && touches_word(piece, at, at + token->bytes)) {
            at += token->bytes;
            first_cut = takt_max32(first_cut, takt_text_piece_end(piece, at - 1));
        } else {
            walk->found = token;
            walk->searched = at + token->bytes;
        }
    }
    walk->has_ended = !walk->found;
    bool is_continued = walk->has_ended && piece->is_continued;
    uint32_t to = takt_max32(walk->found ? at : limit, walk->at);
    if (walk->found ? walk->found->strips_left : is_continued && set->strips_left) {
        to = before_spaces(piece, to, walk->at);
    }
    takt_text_piece part = takt_text_piece_slice(piece, walk->at, to, is_continued);
    part.first_cut = first_cut;
    return part;
}

bool takt_added_next(const takt_added_set *set, const takt_text_piece *piece,
                     const uint8_t *is_users, takt_added_walk *walk, takt_tokens *tokens,
                     takt_text_piece *part)
{
    while (!walk->has_ended) {
        if (walk->found) {
            walk->at = walk->searched;
            if (walk->found->strips_right) {
                walk->stripped = after_spaces(piece, takt_max32(walk->at, walk->stripped));
                walk->at = walk->stripped;
            }
            takt_tokens_add(tokens, walk->found->id, takt_text_piece_end(piece, walk->at - 1));
            walk->found = NULL;
        }
        *part = search(set, piece, is_users, walk);
        if (part->bytes > 0) {
            return true;
        }
    }
    return false;
}
