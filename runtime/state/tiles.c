#include "runtime/state/tiles.h"

#include <inttypes.h>
#include <string.h>

#include "arena/mix.h"

static_assert((int)TAKT_STATE_VALUE == TAKT_PLANE_WEIGHT &&
                  (int)TAKT_STATE_PLANES == TAKT_PLANE_COUNT,
              "plans and files number the planes alike");

typedef struct tile {
    const takt_weight_entry *weight;
    takt_plane plane;
    uint64_t first;  /* among the elements of the weight's part */
    uint64_t count;  /* the rest of its place is padding, which stays zero */
    bool is_unsaved; /* here: it is frozen, or another rank saves it */
    bool is_narrow;  /* its place holds bf16; the buffer always holds fp32 */
    takt_operand place;
    takt_region region;
} tile;

void takt_tiles_reserve(takt_tiles *tiles, takt_arena *arena, const takt_plan *plan,
                        const takt_rank_plan *rank)
{
    uint64_t buffer_bytes = 0;
    uint32_t piece_count = 0;
    for (uint32_t tick = 0; tick < rank->job_count; tick++) {
        const takt_job *job = &rank->jobs[tick];
        if (job->kind == TAKT_JOB_STORE) {
            buffer_bytes = takt_max(
                buffer_bytes, takt_weight_saved_bytes(&plan->description.weights[job->subject],
                                                      rank->touches[job->first_touch].bytes));
            piece_count += job->part == 0;
        }
    }
    for (uint32_t i = 0; i < plan->description.graph.constant_count; i++) {
        buffer_bytes = takt_max(buffer_bytes, plan->description.constants[i].bytes);
    }
    takt_purpose purpose = TAKT_PURPOSE_CHECKPOINT;
    tiles->buffer = takt_arena_take(arena, purpose, buffer_bytes, TAKT_DISK_ALIGNMENT);
    if (TAKT_WITH_CHECKPOINTS && plan->config.checkpoint_folder) {
        tiles->shard = takt_arena_array(arena, purpose, 1, sizeof(takt_shard));
        tiles->pieces = takt_arena_array(arena, purpose, piece_count, sizeof(takt_piece));
    }
}

static uint32_t tile_count(const takt_tiles *tiles)
{
    return takt_program_count(tiles->program, TAKT_LANE_STORE);
}

static tile tile_at(const takt_tiles *tiles, uint32_t index)
{
    const takt_bound_job *bound = takt_program_job(tiles->program, TAKT_LANE_STORE, index);
    takt_operand place = tiles->program->operands[bound->job.first_touch];
    const takt_weight_entry *weight = &tiles->program->weights[bound->job.subject];
    uint64_t elements = takt_rectangle_elements(weight->part);
    uint32_t element_bytes = takt_weight_element_bytes(weight);
    uint64_t first = bound->job.part * (TAKT_TILE_BYTES / element_bytes);
    return (tile){
        .weight = weight,
        .plane = (takt_plane)bound->job.pass,
        .first = first,
        .count = takt_min(place.bytes / element_bytes, elements - takt_min(first, elements)),
        .is_unsaved = weight->frozen || (tiles->program->has_copies && !weight->split),
        .is_narrow = weight->type == TAKT_WEIGHT_BF16,
        .place = place,
        .region = (takt_region)bound->region,
    };
}

takt_status takt_tiles_pulse(void *context, takt_error *error)
{
    takt_tiles *tiles = context;
    atomic_fetch_add(&tiles->moved, 1);
    return atomic_load(tiles->cancel) ? takt_fail(error, TAKT_STOPPED, "the runtime is closing")
                                      : TAKT_OK;
}

static takt_status copy_tile(takt_tiles *tiles, const tile *t, bool writes, takt_error *error)
{
    if (takt_tiles_pulse(tiles, error) != TAKT_OK) {
        return error->status;
    }
    if (TAKT_WITH_SWAP && t->region == TAKT_REGION_DISK) {
        return writes
                   ? takt_disk_lane_write(tiles->disk_lane, t->place.address, tiles->buffer, error)
                   : takt_disk_lane_read(tiles->disk_lane, t->place.address, tiles->buffer, error);
    }
    if (t->region == TAKT_REGION_HOST) {
        unsigned char *slot = tiles->program->host_slots + t->place.address;
        memcpy(writes ? slot : tiles->buffer, writes ? tiles->buffer : slot, t->place.bytes);
        return TAKT_OK;
    }
    unsigned char *home = takt_board_block(tiles->board) + t->place.address;
    return writes ? takt_board_write(tiles->board, home, tiles->buffer, t->place.bytes, error)
                  : takt_board_read(tiles->board, tiles->buffer, home, t->place.bytes, error);
}

static uint32_t bits_at(const takt_tiles *tiles, uint64_t index)
{
    uint32_t bits = 0;
    memcpy(&bits, (const float *)tiles->buffer + index, sizeof bits);
    return bits;
}

/* To the nearest value of bf16, and a tie to the even one. */
static void round_tile(takt_tiles *tiles, const tile *t)
{
    for (uint64_t i = 0; i < t->count; i++) {
        uint32_t bits = bits_at(tiles, i);
        bool is_nan = (bits & INT32_MAX) > 0x7f800000U;
        bits = is_nan ? bits : (bits + 0x7fff + (bits >> 16 & 1)) & 0xffff0000U;
        memcpy((float *)tiles->buffer + i, &bits, sizeof bits);
    }
}

static takt_status write_tile(takt_tiles *tiles, const tile *t, takt_error *error)
{
    for (uint64_t i = 0; t->is_narrow && i < t->place.bytes / sizeof(uint16_t); i++) {
        uint16_t half = (uint16_t)(bits_at(tiles, i) >> 16);
        memcpy((uint16_t *)tiles->buffer + i, &half, sizeof half);
    }
    return copy_tile(tiles, t, true, error);
}

static takt_status read_tile(takt_tiles *tiles, const tile *t, takt_error *error)
{
    takt_status status = copy_tile(tiles, t, false, error);
    for (uint64_t i = t->is_narrow ? t->count : 0; i-- > 0;) {
        uint16_t half = 0;
        memcpy(&half, (const uint16_t *)tiles->buffer + i, sizeof half);
        uint32_t bits = (uint32_t)half << 16;
        memcpy((float *)tiles->buffer + i, &bits, sizeof bits);
    }
    return status;
}

/* The elements from the tile's `at`th on that are neighbours in the whole tensor too; *index gets
 * the first one's place there. */
static uint64_t run_at(const tile *t, uint64_t at, uint64_t *index)
{
    takt_rectangle part = t->weight->part;
    uint64_t row = (t->first + at) / part.columns;
    uint64_t column = (t->first + at) % part.columns;
    *index = (part.row + row) * t->weight->shape.columns + part.column + column;
    return takt_min(t->count - at, part.columns - column);
}

/* Adds the tile to the digests. False if it holds a value that is not finite. */
static bool add_to_digests(takt_tiles *tiles, const tile *t)
{
    enum {
        EXPONENT_STEP = 1 << 23
    };
    uint64_t key = takt_mix_text(t->plane, t->weight->name);
    uint64_t sum = 0;
    uint32_t carries = 0;
    for (uint64_t at = 0; at < t->count;) {
        uint64_t index = 0;
        for (uint64_t end = at + run_at(t, at, &index); at < end; at++, index++) {
            uint32_t bits = bits_at(tiles, at);
            sum += takt_mix_at(key + bits, index);
            carries |= (bits & INT32_MAX) + EXPONENT_STEP;
        }
    }
    sum = t->is_unsaved ? 0 : sum;
    tiles->digests.weights += t->plane == TAKT_PLANE_WEIGHT ? sum : 0;
    tiles->digests.state += sum;
    return carries >> 31 == 0;
}

/* Each value is the sum of four uniform numbers, which is close to normal and ten times cheaper. */
static void draw_fresh(takt_tiles *tiles, const tile *t, uint64_t seed)
{
    const float mean_of_sum = 2 * 65535.0F;
    const float deviation_of_sum = 37837.227F;
    /* An adapter's are uniform, as PEFT's are: one of the four, taken four times. */
    bool is_uniform = t->weight->source == TAKT_WEIGHT_FROM_ADAPTER;
    float *values = tiles->buffer;
    float scale = t->weight->deviation / (is_uniform ? 2 * deviation_of_sum : deviation_of_sum);
    uint64_t key = takt_mix_text(seed, t->weight->name);
    for (uint64_t at = 0; at < t->count;) {
        uint64_t index = 0;
        for (uint64_t end = at + run_at(t, at, &index); at < end; at++, index++) {
            uint64_t bits = takt_mix_at(key, index);
            uint64_t pairs = (bits & 0x0000ffff0000ffffU) + (bits >> 16 & 0x0000ffff0000ffffU);
            int32_t sum =
                (int32_t)(uint32_t)(is_uniform ? 4 * (bits >> 48) : pairs + (pairs >> 32));
            values[at] = t->weight->mean + scale * ((float)sum - mean_of_sum);
        }
    }
}

static takt_status load_tile(takt_tiles *tiles, const tile *t, takt_source *source,
                             takt_error *error)
{
    const takt_weight_entry *weight = t->weight;
    const takt_stored_tensor *tensor = NULL;
    takt_status status =
        takt_source_find(source, weight->name, t->plane, weight->shape, &tensor, error);
    if (status != TAKT_OK && t->plane != TAKT_PLANE_WEIGHT) {
        return takt_fail(
            error, TAKT_INVALID,
            "%s was fixed when the checkpoint was saved, so it has no moments; to train it, "
            "export the checkpoint and start from that model",
            weight->name);
    }
    return status == TAKT_OK ? takt_source_read(source, tensor, t->plane, weight->part, t->first,
                                                t->count, tiles->buffer, error)
                             : status;
}

static takt_status produce_tile(takt_tiles *tiles, const tile *t, const takt_origin *origin,
                                takt_error *error)
{
    const takt_weight_entry *weight = t->weight;
    uint64_t produced =
        t->plane == TAKT_PLANE_WEIGHT || origin->has_moments ? t->count * sizeof(float) : 0;
    memset((char *)tiles->buffer + produced, 0,
           takt_weight_saved_bytes(weight, t->place.bytes) - produced);
    if (produced == 0) {
        return TAKT_OK;
    }
    takt_status status = TAKT_OK;
    if ((TAKT_WITH_CHECKPOINTS || TAKT_WITH_MODEL_FOLDERS) && origin->source &&
        (origin->has_moments || weight->source != TAKT_WEIGHT_FROM_SEED)) {
        status = load_tile(tiles, t, origin->source, error);
    } else {
        draw_fresh(tiles, t, origin->seed);
    }
    if (t->is_narrow) {
        round_tile(tiles, t);
    }
    if (status == TAKT_OK && !add_to_digests(tiles, t) && !origin->has_moments) {
        return takt_fail(error, TAKT_INVALID,
                         "the %s %s holds a value that is not finite; start from another copy",
                         weight->source == TAKT_WEIGHT_FROM_ADAPTER ? "adapter's" : "model's",
                         weight->name);
    }
    return status;
}

/* A checkpoint's digest covers the moments of a weight that was trained then and is fixed now. */
static takt_status digest_unused_moments(takt_tiles *tiles, tile t, takt_source *source,
                                         takt_error *error)
{
    takt_status status = TAKT_OK;
    const takt_stored_tensor *tensor = NULL;
    while (status == TAKT_OK && ++t.plane < TAKT_PLANE_COUNT &&
           takt_source_find(source, t.weight->name, t.plane, t.weight->shape, &tensor, error) ==
               TAKT_OK) {
        status = load_tile(tiles, &t, source, error);
        (void)add_to_digests(tiles, &t);
    }
    return status;
}

takt_status takt_tiles_fill(takt_tiles *tiles, const takt_origin *origin, takt_error *error)
{
    tiles->digests = (takt_digests){0};
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < tile_count(tiles); i++) {
        tile t = tile_at(tiles, i);
        status = produce_tile(tiles, &t, t.weight->frozen ? origin->frozen : origin, error);
        if (status == TAKT_OK) {
            status = write_tile(tiles, &t, error);
        }
        if (TAKT_WITH_CHECKPOINTS && status == TAKT_OK && origin->has_moments && t.weight->fixed &&
            !t.weight->frozen && !tiles->program->evaluates) {
            status = digest_unused_moments(tiles, t, origin->source, error);
        }
    }
    return status;
}

takt_status takt_tiles_digest(takt_tiles *tiles, const takt_origin *origin, takt_error *error)
{
    tiles->digests = (takt_digests){0};
    takt_status status = TAKT_OK;
    for (uint32_t i = 0; status == TAKT_OK && i < tile_count(tiles); i++) {
        tile t = tile_at(tiles, i);
        if (t.weight->frozen ||
            (t.plane != TAKT_PLANE_WEIGHT && (origin || !tiles->digests_moments))) {
            continue;
        }
        if (origin) {
            status = takt_tiles_pulse(tiles, error);
            status = status == TAKT_OK ? produce_tile(tiles, &t, origin, error) : status;
        } else {
            status = read_tile(tiles, &t, error);
            (void)add_to_digests(tiles, &t);
        }
    }
    return status;
}

#if TAKT_WITH_CHECKPOINTS
/* Whether the last piece takes in the next one: as more rows of its one plane, or as another plane
 * of the same part. */
static bool absorb(takt_piece *last, const takt_piece *next)
{
    if (strcmp(last->name, next->name) != 0) {
        return false;
    }
    if (last->planes == next->planes &&
        last->rectangle.row + last->rectangle.rows == next->rectangle.row) {
        last->rectangle.rows += next->rectangle.rows;
        return true;
    }
    if (memcmp(&last->rectangle, &next->rectangle, sizeof next->rectangle) == 0) {
        last->planes |= next->planes;
        return true;
    }
    return false;
}

static uint32_t list_pieces(takt_tiles *tiles)
{
    takt_piece *pieces = tiles->pieces;
    uint32_t count = 0;
    for (uint32_t i = 0; i < tile_count(tiles); i++) {
        tile t = tile_at(tiles, i);
        if (t.first > 0 || t.count == 0 || t.is_unsaved) {
            continue;
        }
        pieces[count++] =
            (takt_piece){t.weight->name, t.weight->shape, t.weight->part, TAKT_PLANE_BIT(t.plane)};
        while (count > 1 && absorb(&pieces[count - 2], &pieces[count - 1])) {
            count--;
        }
    }
    return count;
}

static takt_status save_tile(takt_tiles *tiles, const tile *t, uint64_t step, takt_error *error)
{
    takt_status status = t->weight->frozen ? TAKT_OK : read_tile(tiles, t, error);
    if (status != TAKT_OK) {
        return status;
    }
    /* The tile has been copied, so the step may now update it. */
    takt_counter_add(&tiles->stored, 1);
    if (!t->weight->frozen && !add_to_digests(tiles, t)) {
        return takt_fail(error, TAKT_NOT_FINITE,
                         "%s is no longer finite after step %" PRIu64
                         ", so that step is not saved; resume with a lower --lr",
                         t->weight->name, step);
    }
    return t->is_unsaved
               ? TAKT_OK
               : takt_shard_append(tiles->shard, tiles->buffer, t->count * sizeof(float), error);
}

takt_status takt_tiles_save(takt_tiles *tiles, const takt_store *store, uint64_t step,
                            takt_receipt *receipt, takt_error *error)
{
    tiles->digests = (takt_digests){0};
    takt_status status = takt_shard_begin(tiles->shard, store->disk, store->folder, step,
                                          tiles->place, tiles->pieces, list_pieces(tiles), error);
    for (uint32_t i = 0; status == TAKT_OK && i < tile_count(tiles); i++) {
        tile t = tile_at(tiles, i);
        status = save_tile(tiles, &t, step, error);
    }
    if (status == TAKT_OK) {
        return takt_shard_finish(tiles->shard, receipt, error);
    }
    takt_shard_abandon(tiles->shard);
    return status;
}
#endif
