/* The bf16 kernels, compiled over the pseudocode of Intel's manual. What would fault on the real
 * CPU aborts here. Denormals are flushed by the mode of takt's threads. */
#include "test/board/bf16_emulation.h"

#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

#include "board/host/bf16/bf16.h"
#include "runtime/app/cli/bench/peak_loops.h"
#include "test/board/avx512_intrinsics.h"

typedef uint16_t __m512bh __attribute__((vector_size(64)));
typedef double doubles __attribute__((vector_size(128)));

static void demand(bool condition, const char *what)
{
    if (!condition) {
        (void)fprintf(stderr, "the emulated CPU faults: %s\n", what);
        abort();
    }
}

static uint16_t narrow(float value)
{
    uint32_t bits = 0;
    memcpy(&bits, &value, sizeof bits);
    if ((bits & 0x7f800000) == 0) {
        return (uint16_t)(bits >> 16 & 0x8000);
    }
    if (isnan(value)) {
        return (uint16_t)(bits >> 16 | 0x40);
    }
    return (uint16_t)((bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

/* The second operand fills the lower half. */
__attribute__((noinline)) static __m512bh _mm512_cvtne2ps_pbh(__m512 a, __m512 b)
{
    __m512bh result = {0};
    for (int i = 0; i < 32; i++) {
        result[i] = narrow(i < 16 ? b[i] : a[i - 16]);
    }
    return result;
}

__attribute__((noinline)) static __m512i _mm512_permutexvar_epi16(__m512i places, __m512i a)
{
    __m512bh result = {0};
    for (int i = 0; i < 32; i++) {
        result[i] = ((__m512bh)a)[((__m512bh)places)[i] & 31];
    }
    return (__m512i)result;
}

/* Two bits choose each quarter: the lower two from a, and the upper two from b. */
__attribute__((noinline)) static __m512 _mm512_shuffle_f32x4(__m512 a, __m512 b, int choice)
{
    LANE_BY_LANE((i < 8 ? a : b)[(choice >> (i / 4 * 2) & 3) * 4 + i % 4]);
}

/* Adds the product of each word's lower or upper halves, and rounds once: the product has 16 bits,
 * so going through a double changes nothing. */
INLINE __m512 add_halves(__m512 sum, __m512i a, __m512i b, bool upper)
{
    doubles left = __builtin_convertvector((__m512)(upper ? a & 0xffff0000 : a << 16), doubles);
    doubles right = __builtin_convertvector((__m512)(upper ? b & 0xffff0000 : b << 16), doubles);
    return __builtin_convertvector(__builtin_convertvector(sum, doubles) + left * right, __m512);
}

/* The upper halves come first. */
INLINE __m512 _mm512_dpbf16_ps(__m512 sum, __m512bh a, __m512bh b)
{
    return add_halves(add_halves(sum, (__m512i)a, (__m512i)b, true), (__m512i)a, (__m512i)b, false);
}

static void _mm256_zeroupper(void)
{
}

typedef struct tile_register {
    size_t rows, row_bytes;
    __m512i lines[16];
} tile_register;

static atomic_uint requests;
static atomic_bool permitted;
static _Thread_local bool configured;
static _Thread_local tile_register tiles[8];

/* Loading a second configuration is legal, but shows that a thread kept its tiles. */
static void _tile_loadconfig(const void *configuration)
{
    const uint8_t *bytes = configuration;
    demand(!configured, "the tiles were not released");
    demand(bytes[0] == 1, "the palette is not 1");
    for (size_t i = 1; i < 16; i++) {
        demand(bytes[i] == 0, "start_row or a reserved byte is not zero");
    }
    for (size_t i = 0; i < 16; i++) {
        tile_register tile = {bytes[48 + i], bytes[16 + 2 * i] + 256U * bytes[17 + 2 * i], {{0}}};
        demand(tile.rows <= 16 && tile.row_bytes <= 64, "a tile is too large");
        demand((tile.rows == 0) == (tile.row_bytes == 0), "a tile is half empty");
        demand(i < 8 || tile.rows == 0, "there are eight tiles");
        if (i < 8) {
            tiles[i] = tile;
        }
    }
    configured = true;
}

static void _tile_release(void)
{
    configured = false;
}

static tile_register *tile_at(size_t number)
{
    demand(atomic_load(&permitted), "Linux has not permitted AMX");
    demand(configured, "this thread has no configuration");
    demand(number < 8 && tiles[number].rows > 0, "the tile is not configured");
    demand(tiles[number].row_bytes % 4 == 0, "a row is not of whole words");
    return &tiles[number];
}

static void _tile_zero(size_t number)
{
    memset(tile_at(number)->lines, 0, sizeof tiles[0].lines);
}

static void _tile_loadd(size_t number, const void *from, size_t stride)
{
    _tile_zero(number);
    tile_register *tile = tile_at(number);
    for (size_t row = 0; row < tile->rows; row++) {
        memcpy(&tile->lines[row], (const char *)from + row * stride, tile->row_bytes);
    }
}

/* Misalignment is legal, but would double the cost of a packed operand. */
static void _tile_stream_loadd(size_t number, const void *from, size_t stride)
{
    demand((uintptr_t)from % 64 == 0 && stride == 64, "a packed tile is not in whole lines");
    _tile_loadd(number, from, stride);
}

static void _tile_stored(size_t number, void *to, size_t stride)
{
    const tile_register *tile = tile_at(number);
    for (size_t row = 0; row < tile->rows; row++) {
        memcpy((char *)to + row * stride, &tile->lines[row], tile->row_bytes);
    }
}

/* Even and odd terms are summed apart, from zero, and only then join the result. */
static void _tile_dpbf16ps(size_t result, size_t left, size_t right)
{
    tile_register *c = tile_at(result);
    const tile_register *a = tile_at(left);
    const tile_register *b = tile_at(right);
    demand(c != a && c != b && a != b, "a tile is named twice");
    demand(c->rows == a->rows && c->row_bytes == b->row_bytes && a->row_bytes / 4 == b->rows,
           "the shapes do not fit");
    for (size_t row = 0; row < c->rows; row++) {
        __m512 even = {0};
        __m512 odd = {0};
        for (size_t k = 0; k < b->rows; k++) {
            __m512i pair = (__m512i){0} + a->lines[row][k];
            even = add_halves(even, pair, b->lines[k], false);
            odd = add_halves(odd, pair, b->lines[k], true);
        }
        c->lines[row] = (__m512i)((__m512)c->lines[row] + (even + odd));
    }
}

#include "board/host/bf16/run.h"

static void run_amx(const takt_work *work)
{
    run_products(work, true);
    demand(!configured, "the tiles were not released");
}

static void run_avx512bf16(const takt_work *work)
{
    run_products(work, false);
}

takt_bf16_offer test_real_offer(void);
bool test_real_request(void);
#define takt_bf16_offer_here test_real_offer
#define takt_bf16_ask_for_amx test_real_request
#include "board/host/bf16/offer.c" /* NOLINT(bugprone-suspicious-include) */
#undef takt_bf16_offer_here
#undef takt_bf16_ask_for_amx

static bool cpu_is(const char *name)
{
    const char *chosen = getenv(TEST_CPU);
    return strcmp(chosen ? chosen : "amx", name) == 0;
}

takt_bf16_offer takt_bf16_offer_here(void)
{
    return cpu_is("real")
               ? test_real_offer()
               : (takt_bf16_offer){cpu_is("zen") ? NULL : run_amx, run_avx512bf16, cpu_is("zen")};
}

/* The real loops would run the instructions that are only emulated here. */
const peak_loop *peak_loop_for(const char *isa, takt_dtype dtype)
{
    (void)isa;
    (void)dtype;
    return NULL;
}

bool takt_bf16_ask_for_amx(void)
{
    atomic_fetch_add(&requests, 1);
    atomic_store(&permitted, cpu_is("amx"));
    return cpu_is("real") ? test_real_request() : cpu_is("amx");
}

unsigned test_amx_requests(void)
{
    return atomic_load(&requests);
}
