#include "test/support/sim_store.h"

#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>

#include "arena/mix.h"
#include "arena/size.h"

enum {
    PAGE_BYTES = 4096,
    SECTOR_BYTES = 512
};

/* Never changed once shared, which is what makes snapshots and histories cheap. */
struct sim_page {
    atomic_uint holders;
    unsigned char bytes[PAGE_BYTES];
};

static void *checked(void *memory)
{
    if (!memory) {
        abort();
    }
    return memory;
}

/* Arrays have room up to the next power of two, so their capacity need not be stored. */
static size_t room_for(size_t count)
{
    size_t room = 1;
    while (room < count) {
        room *= 2;
    }
    return room;
}

void *sim_grow(void *items, size_t count, size_t item_bytes)
{
    bool full = !items || (count & (count - 1)) == 0;
    return full ? checked(realloc(items, room_for(count + 1) * item_bytes)) : items;
}

static void *duplicate(const void *items, size_t count, size_t item_bytes)
{
    return count == 0
               ? NULL
               : memcpy(checked(malloc(room_for(count) * item_bytes)), items, count * item_bytes);
}

/* Pages */

static sim_page *hold(sim_page *page)
{
    if (page) {
        page->holders++;
    }
    return page;
}

static void let_go(sim_page *page)
{
    if (page && --page->holders == 0) {
        free(page);
    }
}

static sim_slots copy_slots(const sim_slots *slots)
{
    sim_slots copy = {duplicate(slots->items, slots->count, sizeof(sim_slot)), slots->count};
    for (size_t i = 0; i < copy.count; i++) {
        hold(copy.items[i].page);
    }
    return copy;
}

static void free_slots(sim_slots *slots)
{
    for (size_t i = 0; i < slots->count; i++) {
        let_go(slots->items[i].page);
    }
    free(slots->items);
    *slots = (sim_slots){0};
}

static void insert_slot(sim_slots *slots, size_t at, sim_slot slot)
{
    slots->items = sim_grow(slots->items, slots->count, sizeof slot);
    memmove(slots->items + at + 1, slots->items + at, (slots->count - at) * sizeof slot);
    slots->items[at] = slot;
    slots->count++;
}

static size_t first_from(const sim_slots *pages, uint64_t number)
{
    size_t low = 0;
    for (size_t high = pages->count; low < high;) {
        size_t middle = (low + high) / 2;
        if (pages->items[middle].number < number) {
            low = middle + 1;
        } else {
            high = middle;
        }
    }
    return low;
}

static sim_page *page_at(const sim_content *content, uint64_t number)
{
    size_t at = first_from(&content->pages, number);
    bool found = at < content->pages.count && content->pages.items[at].number == number;
    return found ? content->pages.items[at].page : NULL;
}

/* A fresh copy of the page, already in place and ready to be changed. */
static sim_page *edit_page(sim_content *content, uint64_t number)
{
    sim_page *old = page_at(content, number);
    sim_page *page = checked(calloc(1, sizeof *page));
    size_t at = first_from(&content->pages, number);
    page->holders = 1;
    if (old) {
        memcpy(page->bytes, old->bytes, PAGE_BYTES);
        content->pages.items[at].page = page;
        let_go(old);
    } else {
        insert_slot(&content->pages, at, (sim_slot){number, page});
    }
    return page;
}

/* Sets the size, and forgets whatever lies beyond it. */
static void trim(sim_content *content, uint64_t bytes)
{
    size_t kept = first_from(&content->pages, takt_divide_up(bytes, PAGE_BYTES));
    while (content->pages.count > kept) {
        let_go(content->pages.items[--content->pages.count].page);
    }
    size_t tail = bytes % PAGE_BYTES;
    if (tail > 0 && page_at(content, bytes / PAGE_BYTES)) {
        memset(edit_page(content, bytes / PAGE_BYTES)->bytes + tail, 0, PAGE_BYTES - tail);
    }
    content->bytes = bytes;
}

static void assign(sim_content *to, const sim_content *from)
{
    free_slots(&to->pages);
    *to = (sim_content){copy_slots(&from->pages), from->bytes};
}

/* Files */

static void remember(sim_node *node, uint64_t number, sim_page *page)
{
    insert_slot(&node->history, node->history.count, (sim_slot){number, hold(page)});
}

void sim_node_read(const sim_node *node, void *memory, uint64_t bytes, uint64_t offset)
{
    for (uint64_t at = 0; at < bytes;) {
        uint64_t within = (offset + at) % PAGE_BYTES;
        uint64_t count = takt_min(bytes - at, PAGE_BYTES - within);
        const sim_page *page = page_at(&node->content, (offset + at) / PAGE_BYTES);
        if (page) {
            memcpy((char *)memory + at, page->bytes + within, count);
        } else {
            memset((char *)memory + at, 0, count);
        }
        at += count;
    }
}

void sim_node_write(sim_node *node, const void *memory, uint64_t bytes, uint64_t offset)
{
    for (uint64_t at = 0; at < bytes;) {
        uint64_t within = (offset + at) % PAGE_BYTES;
        uint64_t count = takt_min(bytes - at, PAGE_BYTES - within);
        sim_page *page = edit_page(&node->content, (offset + at) / PAGE_BYTES);
        memcpy(page->bytes + within, (const char *)memory + at, count);
        if (node->unnamed_in == SIM_NOWHERE) { /* an unnamed file outlives no power cut */
            remember(node, (offset + at) / PAGE_BYTES, page);
        }
        at += count;
    }
    if (bytes > 0 && offset + bytes > node->content.bytes) {
        sim_node_resize(node, offset + bytes);
    }
}

void sim_node_resize(sim_node *node, uint64_t bytes)
{
    trim(&node->content, bytes);
    remember(node, bytes, NULL);
}

void sim_node_sync(sim_node *node)
{
    assign(&node->durable, &node->content);
    free_slots(&node->history);
}

void sim_node_lose_unsynced(sim_node *node)
{
    uint64_t bytes = node->content.bytes;
    assign(&node->content, &node->durable);
    free_slots(&node->history);
    sim_node_resize(node, bytes);
}

void sim_node_flip(sim_node *node, uint64_t bit)
{
    uint64_t number = bit / 8 / PAGE_BYTES;
    size_t within = bit / 8 % PAGE_BYTES;
    unsigned char mask = (unsigned char)(1U << bit % 8);
    edit_page(&node->content, number)->bytes[within] ^= mask;
    if (bit / 8 < node->durable.bytes) {
        edit_page(&node->durable, number)->bytes[within] ^= mask;
    }
}

void sim_node_empty(sim_node *node)
{
    free_slots(&node->content.pages);
    node->content.bytes = 0;
    sim_node_sync(node);
}

/* Names */

int sim_store_add(sim_store *store, bool is_folder)
{
    store->nodes = sim_grow(store->nodes, (size_t)store->node_count, sizeof(sim_node));
    store->nodes[store->node_count] = (sim_node){.is_folder = is_folder,
                                                 .unnamed_in = SIM_NOWHERE,
                                                 .place.folder = SIM_NOWHERE,
                                                 .durable_place.folder = SIM_NOWHERE};
    return store->node_count++;
}

static bool is_same_place(const sim_place *a, const sim_place *b)
{
    return a->folder != SIM_NOWHERE && a->folder == b->folder && strcmp(a->name, b->name) == 0;
}

int sim_store_find(const sim_store *store, const sim_place *place)
{
    for (int node = 0; node < store->node_count; node++) {
        if (is_same_place(&store->nodes[node].place, place)) {
            return node;
        }
    }
    return SIM_NOWHERE;
}

void sim_store_move(sim_store *store, int node, const sim_place *to)
{
    int replaced = sim_store_find(store, to);
    if (replaced != SIM_NOWHERE) {
        store->nodes[replaced].place.folder = SIM_NOWHERE;
    }
    store->moves = sim_grow(store->moves, store->move_count, sizeof(sim_move));
    store->moves[store->move_count++] =
        (sim_move){++store->move_order, node, store->nodes[node].place.folder, *to};
    store->nodes[node].place = *to;
}

static void make_durable(sim_store *store, const sim_move *move)
{
    sim_node *moved = &store->nodes[move->node];
    if (move->order < moved->durable_move) {
        return; /* a later move of it, into another folder, was synced first */
    }
    moved->durable_move = move->order;
    moved->durable_place.folder = SIM_NOWHERE;
    for (int node = 0; node < store->node_count; node++) {
        sim_node *other = &store->nodes[node];
        if (is_same_place(&other->durable_place, &move->to)) {
            if (other->durable_move > move->order) {
                return; /* so was the move that replaced it */
            }
            other->durable_place.folder = SIM_NOWHERE;
        }
    }
    moved->durable_place = move->to;
}

void sim_store_sync_folder(sim_store *store, int folder)
{
    size_t kept = 0;
    for (size_t i = 0; i < store->move_count; i++) {
        const sim_move *move = &store->moves[i];
        if (move->from_folder == folder || move->to.folder == folder) {
            make_durable(store, move);
        } else {
            store->moves[kept++] = *move;
        }
    }
    store->move_count = kept;
}

/* Power cuts */

typedef struct dice {
    uint64_t seed;
    uint64_t throws;
} dice;

static unsigned roll(dice *die, unsigned sides)
{
    return (unsigned)(takt_mix_at(die->seed, die->throws++) % sides);
}

/* The chance in 16 that an unsynced change is kept. With even odds alone, a large file would never
 * be whole, nearly whole or untouched, and those are the cases that fool a reader. */
static unsigned roll_odds(dice *die)
{
    const unsigned odds[] = {0, 2, 8, 8, 15, 16};
    return odds[roll(die, TAKT_COUNT_OF(odds))];
}

/* Skipping a later version of a sector is the same as writing it before an earlier one. */
static void keep_some_history(sim_node *node, dice *die)
{
    unsigned data_odds = roll_odds(die);
    unsigned size_odds = roll_odds(die);
    uint64_t bytes = node->durable.bytes;
    for (size_t i = 0; i < node->history.count; i++) {
        const sim_slot *change = &node->history.items[i];
        if (!change->page) {
            if (roll(die, 16) < size_odds) {
                bytes = change->number;
                trim(&node->durable, bytes);
            }
            continue;
        }
        sim_page *page = edit_page(&node->durable, change->number);
        for (size_t at = 0; at < PAGE_BYTES; at += SECTOR_BYTES) {
            if (roll(die, 16) < data_odds) {
                memcpy(page->bytes + at, change->page->bytes + at, SECTOR_BYTES);
            }
        }
    }
    trim(&node->durable, bytes);
}

static bool is_reachable(const sim_store *store, int node)
{
    for (int depth = 0; depth < store->node_count && node > SIM_ROOT; depth++) {
        node = store->nodes[node].durable_place.folder;
    }
    return node == SIM_ROOT;
}

void sim_store_cut_power(sim_store *store, uint64_t seed)
{
    dice die = {takt_mix(seed), 0};
    unsigned odds = roll_odds(&die);
    for (size_t i = 0; i < store->move_count; i++) {
        if (roll(&die, 16) < odds) {
            make_durable(store, &store->moves[i]);
        }
    }
    store->move_count = 0;
    for (int number = 0; number < store->node_count; number++) {
        sim_node *node = &store->nodes[number];
        if (!is_reachable(store, number)) {
            node->durable_place.folder = SIM_NOWHERE;
            sim_node_empty(node);
        } else if (node->history.count > 0) {
            keep_some_history(node, &die);
            assign(&node->content, &node->durable);
            free_slots(&node->history);
        }
        node->place = node->durable_place;
    }
}

void sim_store_start(sim_store *store)
{
    *store = (sim_store){0};
    (void)sim_store_add(store, true);
}

void sim_store_copy(sim_store *copy, const sim_store *store)
{
    *copy = *store;
    copy->nodes = duplicate(store->nodes, (size_t)store->node_count, sizeof(sim_node));
    copy->moves = duplicate(store->moves, store->move_count, sizeof(sim_move));
    for (int number = 0; number < store->node_count; number++) {
        sim_node *node = &copy->nodes[number];
        node->content.pages = copy_slots(&node->content.pages);
        node->durable.pages = copy_slots(&node->durable.pages);
        node->history = copy_slots(&node->history);
    }
}

void sim_store_free(sim_store *store)
{
    for (int number = 0; number < store->node_count; number++) {
        sim_node_empty(&store->nodes[number]);
    }
    free(store->nodes);
    free(store->moves);
}
