#include "io/examples/turns.h"

static bool is_own(unsigned origin)
{
    return (origin & (TAKT_ORIGIN_USERS | TAKT_ORIGIN_BORROWED)) == TAKT_ORIGIN_USERS;
}

static bool is_space(char letter)
{
    return letter == ' ' || (letter >= '\t' && letter <= '\r');
}

/* The first byte from `at` on that users wrote, or that has a turn. */
static uint32_t after_loose_text(takt_value text, uint32_t at)
{
    while (at < text.count &&
           !(takt_string_origin(text, at) & (TAKT_ORIGIN_TURN | TAKT_ORIGIN_USERS))) {
        at++;
    }
    return at;
}

/* A template may pass over the messages more than once. A turn is then the stretch of its bytes
 * with the most of its users' text, or else the longest. */
void takt_turns_locate(takt_conversation *conversation, takt_value text)
{
    for (uint32_t at = 0; at < text.count;) {
        unsigned number = takt_string_origin(text, at) & TAKT_ORIGIN_TURN;
        takt_turn *turn = &conversation->turns[number];
        takt_turn found = *turn;
        found.from = at;
        found.own_bytes = 0;
        for (; at < text.count; at++) {
            /* Outside of a loop, only its users' text shows where a turn goes on. */
            uint32_t next = number > 0 && found.own_bytes > 0 ? after_loose_text(text, at) : at;
            unsigned origin = next < text.count ? takt_string_origin(text, next) : 0;
            if ((origin & TAKT_ORIGIN_TURN) != number) {
                break;
            }
            at = next;
            if (is_own(origin)) {
                found.own_from = found.own_bytes++ == 0 ? at : found.own_from;
                found.own_to = at + 1;
            } else if ((origin & TAKT_ORIGIN_BORROWED) && found.own_bytes == 0) {
                found.from = at + 1;
            }
        }
        found.to = at;
        if (found.own_bytes == 0) {
            found.own_from = found.own_to = at;
        }
        if (found.own_bytes != turn->own_bytes ? found.own_bytes > turn->own_bytes
                                               : found.to - found.from >= turn->to - turn->from) {
            *turn = found;
        }
    }
}

uint32_t takt_header_cut(const char *header, uint32_t bytes)
{
    while (bytes > 0 && !is_space(header[bytes - 1]) && !strchr(">]:", header[bytes - 1])) {
        bytes--;
    }
    return bytes;
}

/* The byte after the header, or after as much of it as this turn has. */
static uint32_t after_header(takt_value text, const takt_turn *turn, const takt_header *header)
{
    uint32_t start = turn->from;
    uint32_t longest = 0;
    for (uint32_t at = turn->from; at < turn->own_from && longest < header->bytes; at++) {
        uint32_t same = 0;
        while (same < header->bytes && at + same < turn->own_from &&
               text.text[at + same] == header->text[same]) {
            same++;
        }
        same = same == header->bytes ? same : takt_header_cut(header->text, same);
        if (same > longest) {
            longest = same;
            start = at + same;
        }
    }
    return start;
}

static uint32_t start_of(const takt_marking *m, const takt_turn *turn)
{
    uint32_t start = turn->from;
    size_t count = turn[-1].is_result ? TAKT_HEADER_COUNT : TAKT_HEADER_AFTER_RESULT;
    for (size_t i = 0; turn->is_assistant && i < count; i++) {
        start = takt_max32(start, after_header(m->text, turn, &m->style->headers[i]));
    }
    return start;
}

/* The first token that ends after that byte, or the count of all. */
static uint32_t token_at(const takt_encoding *encoding, uint32_t byte)
{
    uint32_t low = 0;
    for (uint32_t high = encoding->count; low < high;) {
        uint32_t middle = low + (high - low) / 2;
        if (encoding->ends[middle] > byte) {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    return low;
}

static uint32_t after_space(takt_value text, uint32_t at)
{
    while (at < text.count && is_space(text.text[at])) {
        at++;
    }
    return at;
}

/* Whether the template has written an added token at that byte. */
static bool has_tag_at(const takt_marking *m, uint32_t byte)
{
    uint32_t token = token_at(&m->encoding, byte);
    return token < m->encoding.count && byte < m->text.count &&
           !(takt_string_origin(m->text, byte) & TAKT_ORIGIN_USERS) &&
           takt_tokenizer_is_added(m->tokenizer, m->encoding.ids[token] & TAKT_TOKEN_ID);
}

/* The byte after the token that ends the turn. */
static uint32_t end_of(const takt_marking *m, const takt_turn *turn, uint32_t start)
{
    const takt_encoding *encoding = &m->encoding;
    uint32_t tail = turn->own_bytes > 0 ? turn->own_to : start;
    for (uint32_t i = token_at(encoding, tail);
         i < encoding->count && (i == 0 || encoding->ends[i - 1] < turn->to); i++) {
        if ((encoding->ids[i] & TAKT_TOKEN_ID) == m->end_token) {
            return encoding->ends[i];
        }
    }
    uint32_t end = turn->to;
    while (end > tail && is_space(m->text.text[end - 1])) {
        end--;
    }
    if (!turn->is_assistant || (end > tail && !m->style->has_no_end)) {
        return end;
    }
    uint32_t next = after_space(m->text, end);
    for (uint32_t at = next, last = after_loose_text(m->text, next); at < last; at++) {
        uint32_t token = token_at(encoding, at);
        if (token < encoding->count &&
            takt_tokenizer_is_special(m->tokenizer, encoding->ids[token] & TAKT_TOKEN_ID)) {
            return encoding->ends[token];
        }
    }
    return has_tag_at(m, next) ? encoding->ends[token_at(encoding, next)] : turn->to;
}

static void exclude_turns(takt_conversation *conversation, takt_learn learn)
{
    bool has_later = false;
    for (uint32_t n = conversation->messages.count; n > 0; n--) {
        takt_turn *turn = &conversation->turns[n];
        turn->is_excluded |= learn == TAKT_LEARN_LAST && (has_later || !turn->is_assistant);
        has_later |= turn->is_assistant;
    }
}

/* Marks may lie around a turn's text that was written for another message. They are then all that
 * tells where the turn is. */
static bool marks_borrowed_text(takt_value text)
{
    for (uint32_t at = 0; at < text.count; at++) {
        unsigned origin = takt_string_origin(text, at);
        if ((origin & TAKT_ORIGIN_GENERATED) && (origin & TAKT_ORIGIN_BORROWED)) {
            return true;
        }
    }
    return false;
}

/* Refuses a turn to learn that cannot be found, and excludes one of which only the frame is left.
 * Returns how many are not whole. */
static uint32_t check_turns(takt_render *render, takt_conversation *conversation,
                            const takt_marking *m, bool trusts_marks)
{
    uint32_t shortened_count = 0;
    for (uint32_t n = 1; n <= conversation->messages.count; n++) {
        takt_turn *turn = &conversation->turns[n];
        if (!turn->is_assistant || (trusts_marks ? !turn->is_excluded : turn->is_excluded)) {
            continue;
        }
        bool is_emptied = (turn->has_text || turn->has_tool_calls) && turn->own_bytes == 0;
        if (is_emptied && (trusts_marks || after_space(m->text, turn->from) >= turn->to)) {
            takt_render_refuse(render,
                               "message %u: the chat template leaves this turn of the assistant "
                               "out, or writes it as part of another, so takt cannot tell what to "
                               "learn; remove the turn, or use a template that writes each turn",
                               n);
        }
        turn->is_excluded |= is_emptied;
        shortened_count += is_emptied || (turn->has_tool_calls && !m->style->writes_tool_calls);
    }
    return shortened_count;
}

/* A token is learnt if any of its bytes is; but white space that an added token swallows does not
 * count. One without bytes is the rest of a character, or the space that is put before a word. */
static bool is_learnt(const takt_marking *m, const uint8_t *learnt, uint32_t token)
{
    uint32_t from = token > 0 ? m->encoding.ends[token - 1] : 0;
    uint32_t to = m->encoding.ends[token];
    if (from == to) {
        return learnt[from] || (from > 0 && learnt[from - 1] && (m->text.text[from - 1] & 0x80) &&
                                !has_tag_at(m, from - 1));
    }
    if (!memchr(learnt + from, 1, to - from)) {
        return false;
    }
    uint32_t first = learnt[from] ? from : after_space(takt_string_part(m->text, 0, to), from);
    return first == to || learnt[first] || !has_tag_at(m, first);
}

static void mark_turn(const takt_marking *m, const takt_turn *turn, uint8_t *learnt)
{
    bool learns_all = m->learn == TAKT_LEARN_ALL;
    if (turn->is_excluded || turn->from == turn->to || !(turn->is_assistant || learns_all)) {
        return;
    }
    uint32_t start = start_of(m, turn);
    uint32_t end = end_of(m, turn, start);
    /* Some templates write a tool's result inside the turn that calls it. */
    for (uint32_t at = start; !m->style->has_marks && !learns_all && at < end; at++) {
        learnt[at] = !(takt_string_origin(m->text, at) & TAKT_ORIGIN_BORROWED);
    }
    while (m->style->has_marks && !learns_all && end < turn->to && learnt[end]) {
        end++;
    }
    uint32_t last = end > 0 ? token_at(&m->encoding, end - 1) : m->encoding.count;
    if (last < m->encoding.count && (turn->is_assistant || has_tag_at(m, end - 1))) {
        while (last + 1 < m->encoding.count &&
               m->encoding.ends[last + 1] == m->encoding.ends[last] &&
               is_learnt(m, learnt, last + 1)) {
            last++;
        }
        m->encoding.ids[last] |= TAKT_TOKEN_ENDS_TURN;
    }
}

uint32_t takt_turns_mark(takt_render *render, takt_conversation *conversation,
                         const takt_marking *marking)
{
    takt_value text = marking->text;
    exclude_turns(conversation, marking->learn);
    bool trusts_marks = marking->style->has_marks && marks_borrowed_text(text);
    uint32_t shortened_count = check_turns(render, conversation, marking, trusts_marks);
    uint8_t *learnt = takt_render_take(render, (uint64_t)text.count + 1);
    if (!learnt) {
        return 0;
    }
    memset(learnt, 0, (size_t)text.count + 1);
    bool learns_all = marking->learn == TAKT_LEARN_ALL;
    for (uint32_t at = 0; (learns_all || marking->style->has_marks) && at < text.count; at++) {
        unsigned origin = takt_string_origin(text, at);
        learnt[at] = (learns_all || (origin & TAKT_ORIGIN_GENERATED)) &&
                     !conversation->turns[origin & TAKT_ORIGIN_TURN].is_excluded;
    }
    for (uint32_t n = 1; n <= conversation->messages.count; n++) {
        mark_turn(marking, &conversation->turns[n], learnt);
    }
    bool is_next_learnt = false;
    for (uint32_t i = marking->encoding.count; i-- > 1;) {
        bool learns = is_learnt(marking, learnt, i);
        marking->encoding.ids[i] |=
            (learns ? TAKT_TOKEN_LEARNT : 0) |
            (learns && !is_next_learnt && trusts_marks ? TAKT_TOKEN_ENDS_TURN : 0);
        is_next_learnt = learns;
    }
    return shortened_count;
}
