#include "io/tokenizer/merges.h"

#include <string.h>

#include "arena/mix.h"
#include "io/tokenizer/unicode.h"

#define NO_RANK UINT32_MAX

enum {
    MOST_MERGES = 16000000,
    JOINT_BITS = 20,
    ID_MASK = (1 << TAKT_ID_BITS) - 1
};

typedef struct __attribute__((packed, aligned(4))) takt_merge {
    uint64_t ids; /* left, right and merged; all ones in a free slot */
    uint32_t rank;
} merge;

takt_status takt_merges_reserve(takt_merges *merges, uint64_t count, takt_arena *memory,
                                takt_error *error)
{
    if (count > MOST_MERGES) {
        return takt_fail(error, TAKT_INVALID, "takt reads at most %d merges", MOST_MERGES);
    }
    merges->free_count = (uint32_t)count;
    merges->slot_count = (uint32_t)(count + count / 2 + 1);
    size_t bytes = merges->slot_count * sizeof(merge);
    merges->slots = takt_arena_take(memory, TAKT_PURPOSE_PLAN, bytes, _Alignof(merge));
    merges->joints = TAKT_SCRATCH(memory, uint8_t, 1 << JOINT_BITS >> 3);
    if (!merges->slots || !merges->joints) {
        return takt_scratch_exhausted(memory, error);
    }
    memset(merges->slots, 0xff, bytes);
    return TAKT_OK;
}

static uint64_t pair_of(uint32_t left, uint32_t right)
{
    return (uint64_t)left << TAKT_ID_BITS | right;
}

/* The pair's slot, or the free one that it would get. */
static merge *slot_for(const takt_merges *self, uint32_t left, uint32_t right)
{
    uint64_t pair = pair_of(left, right);
    uint32_t at = takt_slot_of((uint32_t)takt_mix(pair), self->slot_count);
    while (self->slots[at].rank != NO_RANK && self->slots[at].ids >> TAKT_ID_BITS != pair) {
        at = at + 1 < self->slot_count ? at + 1 : 0;
    }
    return &self->slots[at];
}

static uint32_t joint_of(uint32_t left, uint32_t right)
{
    return (uint32_t)(pair_of(left, right) * 0x9e3779b97f4a7c15U >> (64 - JOINT_BITS));
}

bool takt_merges_may_join(const takt_merges *merges, uint32_t left, uint32_t right)
{
    uint32_t joint = joint_of(left, right);
    return merges->joints[joint / 8] >> joint % 8 & 1;
}

takt_status takt_merges_add(takt_merges *merges, const takt_vocabulary *vocabulary,
                            const char *spelling, uint32_t bytes, uint32_t left_bytes,
                            uint32_t rank, takt_error *error)
{
    const char *rest = spelling + left_bytes;
    uint32_t right_bytes = bytes - left_bytes;
    uint32_t left = takt_vocabulary_find(vocabulary, spelling, left_bytes, TAKT_ENTRY_IS_OUTSIDE);
    uint32_t right = takt_vocabulary_find(vocabulary, rest, right_bytes, TAKT_ENTRY_IS_OUTSIDE);
    uint32_t merged = takt_vocabulary_find(vocabulary, spelling, bytes, TAKT_ENTRY_IS_OUTSIDE);
    if (left == UINT32_MAX || right == UINT32_MAX || merged == UINT32_MAX || !left_bytes ||
        !right_bytes) {
        return takt_fail(error, TAKT_INVALID,
                         "the merge of '%.*s' and '%.*s' needs a token that the vocabulary lacks",
                         (int)takt_min32(left_bytes, 60), spelling,
                         (int)takt_min32(right_bytes, 60), rest);
    }
    if (merges->free_count == 0) {
        return takt_fail(error, TAKT_INVALID, "it changed while takt was reading it");
    }
    merges->free_count--;
    if (!(takt_vocabulary_flags(vocabulary, merged) & TAKT_ENTRY_IS_SPECIAL)) {
        *slot_for(merges, left, right) =
            (merge){pair_of(left, right) << TAKT_ID_BITS | merged, rank};
        uint32_t last = takt_utf8_at(spelling, takt_utf8_start(spelling, left_bytes - 1));
        uint32_t joint = joint_of(last, takt_utf8_at(rest, 0));
        merges->joints[joint / 8] |= (uint8_t)(1U << joint % 8);
    }
    return TAKT_OK;
}

/* A tournament: leaf i holds the rank of symbol i's merge with the next, and each node above the
 * least below it. Merges of one rank go from left to right, and each starts its search at the one
 * before, so a run of one letter takes linear time. */
typedef struct tournament {
    uint32_t *nodes;
    size_t leaf_count;
} tournament;

static void set_leaf(tournament tree, uint32_t index, uint32_t rank)
{
    for (size_t at = tree.leaf_count + index; at > 0 && tree.nodes[at] != rank; at /= 2) {
        tree.nodes[at] = rank;
        rank = takt_min32(rank, tree.nodes[at ^ 1]);
    }
}

/* The first leaf with the least rank, which is known not to lie before `from`. */
static uint32_t winner(tournament tree, uint32_t from)
{
    size_t at = tree.leaf_count + from;
    while (tree.nodes[at] != tree.nodes[1]) {
        at /= 2;
    }
    while (at < tree.leaf_count) {
        at = 2 * at + (tree.nodes[2 * at] != tree.nodes[1]);
    }
    return (uint32_t)(at - tree.leaf_count);
}

static uint32_t rank_at(const takt_merges *self, const takt_symbol *symbols, uint32_t count,
                        uint32_t index)
{
    uint32_t next = symbols[index].next;
    return next < count ? slot_for(self, symbols[index].id, symbols[next].id)->rank : NO_RANK;
}

bool takt_merges_apply(const takt_merges *merges, takt_symbol *symbols, uint32_t *count,
                       takt_arena *scratch)
{
    uint32_t total = *count;
    tournament tree = {.leaf_count = 1};
    while (tree.leaf_count < total) {
        tree.leaf_count *= 2;
    }
    size_t bytes = 2 * tree.leaf_count * sizeof *tree.nodes;
    tree.nodes = takt_arena_take(scratch, TAKT_PURPOSE_PLAN, bytes, sizeof *tree.nodes);
    if (!tree.nodes) {
        return false;
    }
    memset(tree.nodes, 0xff, bytes);
    for (uint32_t i = 0; i < total; i++) {
        symbols[i].previous = i - 1;
        symbols[i].next = i + 1;
        set_leaf(tree, i, rank_at(merges, symbols, total, i));
    }
    for (uint32_t from = 0; total > 0 && tree.nodes[1] != NO_RANK;) {
        uint32_t rank = tree.nodes[1];
        uint32_t index = winner(tree, from);
        takt_symbol *left = &symbols[index];
        const takt_symbol *right = &symbols[left->next];
        set_leaf(tree, left->next, NO_RANK);
        left->id = slot_for(merges, left->id, right->id)->ids & ID_MASK;
        left->end = right->end;
        left->next = right->next;
        if (left->next < total) {
            symbols[left->next].previous = index;
        }
        from = index > 0 ? left->previous : 0;
        set_leaf(tree, index, rank_at(merges, symbols, total, index));
        set_leaf(tree, from, rank_at(merges, symbols, total, from));
        from = tree.nodes[1] <= rank ? from : 0;
    }
    *count = 0;
    for (uint32_t i = 0; i < total; i = symbols[i].next) {
        symbols[(*count)++] = symbols[i];
    }
    return true;
}
