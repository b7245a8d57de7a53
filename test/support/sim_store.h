/* What the simulated disk stores, and what of it survives a power cut. sim_disk.c adds paths,
 * handles, faults and the lock. */
#ifndef TAKT_TEST_SIM_STORE_H
#define TAKT_TEST_SIM_STORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define SIM_NAME_BYTES 256
#define SIM_NOWHERE (-1)
#define SIM_ROOT 0

typedef struct sim_page sim_page;

/* A page of a file, by its number; in a file's history also a size, where `page` is null. */
typedef struct sim_slot {
    uint64_t number;
    sim_page *page;
} sim_slot;

typedef struct sim_slots {
    sim_slot *items;
    size_t count;
} sim_slots;

typedef struct sim_content {
    sim_slots pages; /* by rising number; a missing one is zeros */
    uint64_t bytes;
} sim_content;

/* There are no hard links, so a name is a property of the thing that it names. */
typedef struct sim_place {
    int folder;
    char name[SIM_NAME_BYTES];
} sim_place;

typedef struct sim_node {
    bool is_folder;
    char target[SIM_NAME_BYTES]; /* of a link; else empty */
    int unnamed_in;              /* the folder, for a file that never had a name */
    sim_place place;
    sim_place durable_place;
    uint64_t durable_move; /* the order of the move that put it there */
    sim_content content;
    sim_content durable;
    sim_slots history; /* every page version and size since the last sync */
} sim_node;

/* A create, rename, remove or mkdir that is not durable yet. */
typedef struct sim_move {
    uint64_t order;
    int node;
    int from_folder;
    sim_place to;
} sim_move;

typedef struct sim_store {
    sim_node *nodes;
    int node_count;
    sim_move *moves;
    size_t move_count;
    uint64_t move_order;
} sim_store;

void sim_store_start(sim_store *store);
void sim_store_copy(sim_store *copy, const sim_store *store);
void sim_store_free(sim_store *store);
void sim_store_cut_power(sim_store *store, uint64_t seed);

/* A new node without a name. Pointers to other nodes do not survive it. */
int sim_store_add(sim_store *store, bool is_folder);
int sim_store_find(const sim_store *store, const sim_place *place);

/* Whatever had that name loses it. A place in the folder SIM_NOWHERE removes the node. */
void sim_store_move(sim_store *store, int node, const sim_place *to);
void sim_store_sync_folder(sim_store *store, int folder);

/* These return the node, or 0, or a negative errno. */
int sim_path_look_up(const sim_store *store, const char *path, bool must_be_folder);
int sim_path_create(sim_store *store, const char *path, bool is_folder);
int sim_path_link(sim_store *store, const char *target, const char *path);
int sim_path_rename(sim_store *store, const char *from, const char *to);
int sim_path_remove(sim_store *store, const char *path);

void sim_node_read(const sim_node *node, void *memory, uint64_t bytes, uint64_t offset);
void sim_node_write(sim_node *node, const void *memory, uint64_t bytes, uint64_t offset);
void sim_node_resize(sim_node *node, uint64_t bytes);
void sim_node_sync(sim_node *node);
void sim_node_lose_unsynced(sim_node *node);
void sim_node_flip(sim_node *node, uint64_t bit);
void sim_node_empty(sim_node *node);

/* realloc for an array that has `count` items and is about to get one more; aborts on failure. */
void *sim_grow(void *items, size_t count, size_t item_bytes);

#endif
