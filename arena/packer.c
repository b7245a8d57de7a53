/* Best-fit strip packing. The buffers placed so far form a skyline over time. Take its lowest
 * ledge, and put on it the most wanted buffer whose whole life lies within the ledge; if there is
 * none, raise the ledge to its lower neighbour. Which buffer is most wanted is a matter of taste,
 * so several orders are tried, the last of them again and again with the buffers that stuck out
 * above the live peak moved forward, until a result is close to that peak. The lowest is kept. */
#include "arena/packer.h"

#include "arena/sort.h"

#define NONE UINT32_MAX

enum {
    ORDER_COUNT = 4,
    LEAST_ROUNDS = 2,
    MAX_ROUNDS = 64,
    /* Beyond the least rounds, no more buffers than this are placed in all. */
    MAX_PLACEMENTS = 1 << 18,
    /* A result within this fraction of the peak ends the search, */
    CLOSE = 64,
    /* and once so many buffers have been placed, one within this fraction does. */
    PATIENCE = 1 << 14,
    CLOSE_ENOUGH = 24,
    SEARCH_DEPTH = 72
};

typedef struct ledge {
    uint64_t height;
    uint32_t first, last;
    uint32_t left, right;
    bool absorbed;
} ledge;

/* A node of a binary tree over the unplaced items, which its leaves hold in order of birth. */
typedef struct summary {
    uint32_t best_place; /* in the order of preference */
    uint32_t least_last;
} summary;

typedef struct packer {
    takt_lifetime *items;
    uint32_t count;
    takt_keyed *by_birth;
    takt_keyed *preferred; /* its indices are positions in by_birth */
    takt_keyed *spare;
    uint64_t *offsets; /* by position in by_birth */
    uint8_t *urgency;  /* likewise: how often it has stuck out */
    summary *tree;
    uint32_t leaves;
    ledge *ledges;
    uint32_t ledge_count;
    uint32_t *heap;
    uint32_t heap_count;
} packer;

static const takt_lifetime *item_at(const packer *p, uint32_t position)
{
    return &p->items[p->by_birth[position].index];
}

static bool is_lower(const packer *p, uint32_t a, uint32_t b)
{
    const ledge *x = &p->ledges[a];
    const ledge *y = &p->ledges[b];
    return x->height != y->height ? x->height < y->height : x->first < y->first;
}

static void heap_push(packer *p, uint32_t entry)
{
    uint32_t at = p->heap_count++;
    for (; at > 0 && is_lower(p, entry, p->heap[(at - 1) / 2]); at = (at - 1) / 2) {
        p->heap[at] = p->heap[(at - 1) / 2];
    }
    p->heap[at] = entry;
}

static uint32_t heap_pop(packer *p)
{
    uint32_t lowest = p->heap[0];
    uint32_t moved = p->heap[--p->heap_count];
    uint32_t at = 0;
    for (uint32_t child = 1; child < p->heap_count; child = 2 * at + 1) {
        child += child + 1 < p->heap_count && is_lower(p, p->heap[child + 1], p->heap[child]);
        if (!is_lower(p, p->heap[child], moved)) {
            break;
        }
        p->heap[at] = p->heap[child];
        at = child;
    }
    p->heap[at] = moved;
    return lowest;
}

static void summarize(packer *p, size_t node)
{
    const summary *children = &p->tree[2 * node];
    p->tree[node] = (summary){takt_min32(children[0].best_place, children[1].best_place),
                              takt_min32(children[0].least_last, children[1].least_last)};
}

/* The place, in the order of preference, of the best unplaced item that fits on the ledge. */
static uint32_t find_best(const packer *p, const ledge *on)
{
    struct {
        uint32_t node, begin, end;
    } stack[SEARCH_DEPTH] = {{1, 0, p->leaves}};
    uint32_t best = NONE;
    for (uint32_t depth = 1; depth > 0;) {
        depth--;
        uint32_t node = stack[depth].node;
        uint32_t begin = stack[depth].begin;
        uint32_t end = stack[depth].end;
        summary here = p->tree[node];
        if (here.best_place >= best || here.least_last > on->last ||
            p->by_birth[takt_min32(end, p->count) - 1].key < on->first) {
            continue;
        }
        const takt_lifetime *item = item_at(p, p->preferred[here.best_place].index);
        if (item->first >= on->first && item->last <= on->last) {
            best = here.best_place;
            continue;
        }
        /* The child with the better item goes on top, where it prunes the other. */
        uint32_t half = (end - begin) / 2;
        uint32_t side = p->tree[(size_t)2 * node].best_place == here.best_place;
        for (int child = 0; child < 2; child++, side ^= 1, depth++) {
            stack[depth].node = 2 * node + side;
            stack[depth].begin = begin + side * half;
            stack[depth].end = stack[depth].begin + half;
        }
    }
    return best;
}

static void link_ledges(packer *p, uint32_t left, uint32_t right)
{
    if (left != NONE) {
        p->ledges[left].right = right;
    }
    if (right != NONE) {
        p->ledges[right].left = left;
    }
}

static uint64_t height_of(const packer *p, uint32_t index)
{
    return index == NONE ? UINT64_MAX : p->ledges[index].height;
}

static void absorb_level_neighbours(packer *p, uint32_t index)
{
    ledge *on = &p->ledges[index];
    while (on->left != NONE && height_of(p, on->left) == on->height) {
        p->ledges[on->left].absorbed = true;
        on->first = p->ledges[on->left].first;
        link_ledges(p, p->ledges[on->left].left, index);
    }
    while (on->right != NONE && height_of(p, on->right) == on->height) {
        p->ledges[on->right].absorbed = true;
        on->last = p->ledges[on->right].last;
        link_ledges(p, index, p->ledges[on->right].right);
    }
}

static void add_ledge(packer *p, ledge added)
{
    uint32_t index = p->ledge_count++;
    p->ledges[index] = added;
    link_ledges(p, added.left, index);
    link_ledges(p, index, added.right);
    heap_push(p, index);
}

static void place(packer *p, uint32_t index, uint32_t position)
{
    ledge *on = &p->ledges[index];
    const takt_lifetime *item = item_at(p, position);
    p->offsets[position] = on->height;
    if (item->first > on->first) {
        add_ledge(p, (ledge){on->height, on->first, item->first - 1, on->left, index, false});
    }
    if (item->last < on->last) {
        add_ledge(p, (ledge){on->height, item->last + 1, on->last, index, on->right, false});
    }
    on->first = item->first;
    on->last = item->last;
    on->height = takt_size_add(on->height, item->bytes);
    p->tree[p->leaves + position] = (summary){NONE, NONE};
    for (uint32_t node = (p->leaves + position) / 2; node > 0; node /= 2) {
        summarize(p, node);
    }
}

static void prefer(packer *p, unsigned order)
{
    for (uint32_t position = 0; position < p->count; position++) {
        const takt_lifetime *item = item_at(p, position);
        uint64_t length = item->last - item->first + 1U;
        uint64_t size = takt_min(item->bytes / 64, UINT32_MAX);
        uint64_t earliness = (uint64_t)p->urgency[position] << 32 | (NONE - item->first);
        const uint64_t keys[ORDER_COUNT] = {length << 32 | size, length * size, size << 32 | length,
                                            earliness};
        p->preferred[position] = (takt_keyed){~keys[order], position};
    }
    takt_sort(p->preferred, p->spare, p->count);
    for (uint32_t leaf = p->count; leaf < p->leaves; leaf++) {
        p->tree[p->leaves + leaf] = (summary){NONE, NONE};
    }
    for (uint32_t place = 0; place < p->count; place++) {
        uint32_t position = p->preferred[place].index;
        p->tree[p->leaves + position] = (summary){place, item_at(p, position)->last};
    }
    for (uint32_t node = p->leaves - 1; node > 0; node--) {
        summarize(p, node);
    }
}

static uint64_t pack_in_order(packer *p, unsigned order)
{
    prefer(p, order);
    p->ledge_count = 0;
    p->heap_count = 0;
    add_ledge(p, (ledge){0, 0, NONE - 1, NONE, NONE, false});
    uint64_t top = 0;
    /* Each round places an item, drops an absorbed ledge, or sets up an absorption. */
    for (uint32_t placed = 0; placed < p->count;) {
        uint32_t index = heap_pop(p);
        ledge *on = &p->ledges[index];
        if (on->absorbed) {
            continue;
        }
        absorb_level_neighbours(p, index);
        uint32_t best = find_best(p, on);
        if (best == NONE) {
            on->height = takt_min(height_of(p, on->left), height_of(p, on->right));
        } else {
            place(p, index, p->preferred[best].index);
            top = takt_max(top, on->height);
            placed++;
        }
        heap_push(p, index);
    }
    return top;
}

/* Sweeps over births and deaths. No packing is lower. Leaves `preferred` in order of death. */
static uint64_t find_peak(packer *p)
{
    takt_keyed *by_death = p->preferred;
    for (uint32_t i = 0; i < p->count; i++) {
        by_death[i] = (takt_keyed){p->items[i].last, i};
    }
    takt_sort(by_death, p->spare, p->count);
    uint64_t live = 0;
    uint64_t peak = 0;
    for (uint32_t born = 0, dead = 0; born < p->count; born++) {
        for (; by_death[dead].key < p->by_birth[born].key; dead++) {
            live -= p->items[by_death[dead].index].bytes;
        }
        live = takt_size_add(live, item_at(p, born)->bytes);
        peak = takt_max(peak, live);
    }
    return peak;
}

/* Gives each buffer a place of the largest size, so that any dead one's will do. That is as low as
 * can be where one size rules. Follows find_peak. */
static uint64_t reuse_places(packer *p, uint64_t largest)
{
    const takt_keyed *by_death = p->preferred;
    uint64_t top = 0;
    for (uint32_t born = 0, reused = 0; born < p->count; born++) {
        takt_lifetime *item = &p->items[p->by_birth[born].index];
        if (by_death[reused].key < item->first) {
            item->offset = p->items[by_death[reused++].index].offset;
        } else {
            item->offset = top;
            top = takt_size_add(top, largest);
        }
    }
    return top;
}

static uint64_t pack_in_rounds(packer *p, uint64_t peak, uint32_t parts)
{
    uint64_t goal = takt_size_add(peak, peak / CLOSE);
    uint32_t rounds =
        takt_max32(LEAST_ROUNDS, takt_min32(MAX_ROUNDS, MAX_PLACEMENTS / parts / p->count));
    uint64_t lowest = 0;
    for (uint32_t round = 0; round < rounds; round++) {
        uint64_t top = pack_in_order(p, takt_min32(round, ORDER_COUNT - 1));
        bool is_lowest = round == 0 || top < lowest;
        lowest = is_lowest ? top : lowest;
        for (uint32_t position = 0; position < p->count; position++) {
            takt_lifetime *item = &p->items[p->by_birth[position].index];
            item->offset = is_lowest ? p->offsets[position] : item->offset;
            if (round >= ORDER_COUNT - 1 &&
                takt_size_add(p->offsets[position], item->bytes) > goal) {
                p->urgency[position]++;
            }
        }
        bool patient = (uint64_t)(round + 1) * p->count < PATIENCE;
        if (lowest <= (patient ? goal : takt_size_add(peak, peak / CLOSE_ENOUGH))) {
            break;
        }
    }
    return lowest;
}

takt_status takt_pack(takt_lifetime *items, uint32_t count, uint32_t parts, takt_arena *scratch,
                      uint64_t *total_bytes, takt_error *error)
{
    *total_bytes = 0;
    if (count == 0) {
        return TAKT_OK;
    }
    uint64_t mark = scratch->used;
    packer p = {.items = items, .count = count, .leaves = 1};
    while (p.leaves < count) {
        p.leaves *= 2;
    }
    p.by_birth = TAKT_SCRATCH(scratch, takt_keyed, count);
    p.preferred = TAKT_SCRATCH(scratch, takt_keyed, count);
    p.spare = TAKT_SCRATCH(scratch, takt_keyed, count);
    p.offsets = TAKT_SCRATCH(scratch, uint64_t, count);
    p.urgency = TAKT_SCRATCH(scratch, uint8_t, count);
    p.tree = TAKT_SCRATCH(scratch, summary, (uint64_t)2 * p.leaves);
    p.ledges = TAKT_SCRATCH(scratch, ledge, (uint64_t)2 * count + 1);
    p.heap = TAKT_SCRATCH(scratch, uint32_t, (uint64_t)2 * count + 1);
    if (!p.by_birth || !p.preferred || !p.spare || !p.offsets || !p.urgency || !p.tree ||
        !p.ledges || !p.heap) {
        return takt_scratch_exhausted(scratch, error);
    }
    uint64_t largest = 0;
    for (uint32_t i = 0; i < count; i++) {
        p.by_birth[i] = (takt_keyed){items[i].first, i};
        largest = takt_max(largest, items[i].bytes);
    }
    takt_sort(p.by_birth, p.spare, count);
    uint64_t peak = find_peak(&p);
    *total_bytes = reuse_places(&p, largest) == peak ? peak : pack_in_rounds(&p, peak, parts);
    takt_arena_rewind(scratch, mark);
    return TAKT_OK;
}

uint64_t takt_pack_scratch_bytes(uint64_t count)
{
    uint64_t each = 3 * sizeof(takt_keyed) + sizeof(uint64_t) + 1 + 4 * sizeof(summary) +
                    2 * (sizeof(ledge) + sizeof(uint32_t));
    return takt_size_add(takt_size_multiply(count + 1, each), 8 * TAKT_BLOCK_OVERHEAD);
}
