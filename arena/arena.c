#include "arena/arena.h"

#include <assert.h>
#include <inttypes.h>
#include <string.h>

#include "arena/poison.h"

/* Left after every block in every build, so that a sanitized build has the same layout. */
enum {
    GUARD_BYTES = 32
};

const char *takt_purpose_name(unsigned purpose)
{
    static const char names[][20] = {
        "weights",      "gradients",        "optimizer state", "activations",  "input",
        "packing gaps", "kernel workspace", "swap buffers",    "file buffers", "thread stacks",
        "plan",         "runtime",          "frozen weights",
    };
    return purpose < TAKT_COUNT_OF(names) ? names[purpose] : NULL;
}

takt_arena takt_arena_measuring(void)
{
    return (takt_arena){.capacity = TAKT_SIZE_OVERFLOW - 1};
}

takt_arena takt_arena_over(void *memory, uint64_t bytes)
{
    return (takt_arena){.base = memory, .capacity = memory ? bytes : 0};
}

takt_arena takt_arena_guarded(void *memory, uint64_t bytes)
{
    takt_arena arena = takt_arena_over(memory, bytes);
    arena.guarded = true;
    takt_poison(memory, arena.capacity);
    return arena;
}

void takt_arena_release(takt_arena *arena)
{
    if (arena->guarded) {
        takt_unpoison(arena->base, arena->capacity);
    }
}

void *takt_arena_take(takt_arena *arena, takt_purpose purpose, uint64_t bytes, uint64_t alignment)
{
    assert(!arena->sealed);
    assert(alignment > 0 && alignment <= TAKT_ARENA_ALIGNMENT);
    assert((alignment & (alignment - 1)) == 0);
    if (alignment < sizeof(uint64_t)) {
        alignment = sizeof(uint64_t);
    }
    uint64_t padding = (0 - ((uintptr_t)arena->base + arena->used)) & (alignment - 1);
    uint64_t start = takt_size_add(arena->used, padding);
    uint64_t end = takt_size_add(takt_size_add(start, bytes), GUARD_BYTES);
    arena->peak = takt_max(arena->peak, end);
    if (arena->base && end > arena->capacity) {
        return NULL;
    }
    arena->purpose_bytes[purpose] = takt_size_add(arena->purpose_bytes[purpose], end - arena->used);
    arena->used = end;
    if (!arena->base) {
        return NULL;
    }
    if (arena->guarded) {
        takt_unpoison(arena->base + start, bytes);
    }
    return arena->base + start;
}

void *takt_arena_array(takt_arena *arena, takt_purpose purpose, uint64_t count, size_t item_bytes)
{
    uint64_t bytes = takt_size_multiply(count, item_bytes);
    void *block = takt_arena_take(arena, purpose, bytes, TAKT_CACHE_LINE);
    return block ? memset(block, 0, bytes) : NULL;
}

void takt_arena_rewind(takt_arena *arena, uint64_t used)
{
    assert(!arena->sealed && used <= arena->used);
    arena->used = used;
}

void takt_arena_explain(const takt_arena *arena, takt_error *error)
{
    takt_error_set(error, TAKT_NO_SPACE,
                   "%" PRIu64 " bytes of working memory are not enough, at least %" PRIu64
                   " are needed; hand takt a larger block",
                   arena->capacity, arena->peak);
}

takt_status takt_arena_check(const takt_arena *arena, takt_error *error)
{
    return arena->peak > arena->capacity ? takt_scratch_exhausted(arena, error) : TAKT_OK;
}

void takt_arena_seal(takt_arena *arena)
{
    arena->sealed = true;
}

void takt_usage_append(const takt_usage *usage, takt_error *error)
{
    for (unsigned purpose = 0; takt_purpose_name(purpose); purpose++) {
        uint64_t bytes = usage->purpose_bytes[purpose];
        if (bytes > 0) {
            takt_error_append(error, "\n  %-17s %14" PRIu64 "  %11s", takt_purpose_name(purpose),
                              bytes, takt_words_bytes(bytes).text);
        }
    }
}
