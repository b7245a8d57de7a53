/* Prepared examples, each known by a hash of its tokens, whatever file it is in and wherever. */
#ifndef TAKT_RUNTIME_TUNE_POOL_H
#define TAKT_RUNTIME_TUNE_POOL_H

#include "arena/sort.h"
#include "runtime/tune/night.h"

typedef struct takt_pool {
    takt_examples examples;
    takt_keyed *items; /* each example's hash and index, by rising hash */
    takt_keyed *spare; /* as many, for sorting */
    uint64_t *prompts; /* by index: the hash of its prompt, or without one its own */
} takt_pool;

static inline takt_pool takt_pool_closed(void)
{
    return (takt_pool){.examples.file = -1};
}

/* These prepare a pool's examples, in all of `scratch`. The first reads --data, and is TAKT_STOPPED
 * once the night is, with what it has done kept. */
takt_status takt_pool_read_log(takt_pool *pool, const takt_night *night, takt_arena scratch,
                               takt_error *error);
takt_status takt_pool_read_files(takt_pool *pool, const takt_night *night, const char *flag,
                                 takt_tune_files files, takt_learn learn, takt_arena scratch,
                                 takt_error *error);

/* For takt's own JSON Lines, of which it passes over those that the model's template refuses.
 * `flag` would replace them. */
takt_status takt_pool_read_text(takt_pool *pool, const takt_night *night, const char *flag,
                                const char *text, size_t bytes, takt_arena scratch,
                                takt_error *error);

/* Fills in the rest, which lies in `scratch`. */
takt_status takt_pool_hash(takt_pool *pool, const takt_night *night, takt_arena *scratch,
                           takt_error *error);

#endif
