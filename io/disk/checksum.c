#include "io/disk/checksum.h"

#include <string.h>

#include "arena/size.h"
#include "io/disk/checksum_variant.h"
#include "takt_features.h"

_Static_assert(sizeof(XXH3_state_t) <= sizeof(takt_checksum), "xxHash's state has grown");

/* Small enough that the second pass over a piece finds it in the nearest cache. */
enum {
    PIECE_BYTES = 16384
};

void takt_checksum_start(takt_checksum *checksum)
{
    memset(checksum, 0, sizeof *checksum);
    (void)XXH3_64bits_reset((XXH3_state_t *)checksum);
}

void takt_checksum_add(takt_checksum *checksum, const void *data, size_t bytes)
{
    if (bytes == 0) {
        return;
    }
#ifdef __x86_64__
    if (TAKT_WITH_AVX2 && __builtin_cpu_supports("avx2")) {
        takt_checksum_add_avx2(checksum, data, bytes);
        return;
    }
#endif
    (void)XXH3_64bits_update((XXH3_state_t *)checksum, data, bytes);
}

void takt_checksum_copy(takt_checksum *checksum, void *to, const void *from, size_t bytes)
{
    for (size_t at = 0; at < bytes; at += PIECE_BYTES) {
        size_t count = takt_min(PIECE_BYTES, bytes - at);
        memcpy((char *)to + at, (const char *)from + at, count);
        takt_checksum_add(checksum, (char *)to + at, count);
    }
}

uint64_t takt_checksum_value(const takt_checksum *checksum)
{
    return XXH3_64bits_digest((const XXH3_state_t *)checksum);
}

uint64_t takt_checksum_of(const void *data, size_t bytes)
{
    takt_checksum checksum;
    takt_checksum_start(&checksum);
    takt_checksum_add(&checksum, data, bytes);
    return takt_checksum_value(&checksum);
}
