#include "io/checkpoint/adapted.h"

#include <errno.h>
#include <math.h>
#include <string.h>

#include "io/checkpoint/identity.h"

/* An update is made in blocks of this size, whatever the matrix and the rank. */
enum {
    BLOCK_ROWS = 256,
    BLOCK_COLUMNS = 2048,
    BLOCK_RANK = 32,
    LANES = 16
};

static takt_status check_identity(const takt_adapted *self, takt_arena scratch, takt_error *error)
{
    const takt_base_model *saved = &self->adapter->info->base;
    takt_status status = takt_identity_update(self->model, self->base, scratch, NULL, NULL, error);
    if (status == TAKT_OK && self->model->identity != saved->identity) {
        status = takt_identity_refuse(self->adapter, self->base->folder, error);
        takt_error_append(error, "; give that with --model");
    }
    return status;
}

static takt_status untie(takt_adapted *self, takt_error *error)
{
    takt_catalog *catalog = &self->base->catalog;
    const takt_language_names *names = takt_language_names_of(self->base);
    if (!names) {
        return TAKT_OK;
    }
    const takt_stored_tensor *head = takt_catalog_find(catalog, names->head);
    const takt_stored_tensor *embedding = takt_catalog_find(catalog, names->embedding);
    const takt_stored_tensor *stored = head ? head : embedding;
    self->unties = takt_peft_find(self->adapter, TAKT_HEAD_NAME).a != NULL;
    if (!self->unties || !stored || (head && embedding)) {
        return TAKT_OK;
    }
    return takt_catalog_add(catalog, head ? names->embedding : names->head, stored->shape,
                            TAKT_PLANE_WEIGHT, *stored->planes[TAKT_PLANE_WEIGHT], error);
}

static uint32_t experts_of(const takt_adapted *self, takt_peft_pair pair)
{
    return takt_lora_is_of_experts(pair.module)
               ? pair.a->shape.rows / takt_lora_of_module(self->lora, pair.module).rank
               : 1;
}

static bool has_pair(const takt_adapted *self, const takt_stored_tensor *weight)
{
    takt_peft_pair pair = takt_peft_find(self->adapter, weight->name);
    if (!pair.a || !takt_source_is_weight(weight)) {
        return false;
    }
    uint64_t experts = experts_of(self, pair);
    uint64_t ranks = experts * takt_lora_of_module(self->lora, pair.module).rank;
    return pair.a->shape.columns == weight->shape.columns && pair.a->shape.rows == ranks &&
           pair.b->shape.columns == ranks && experts * pair.outputs == weight->shape.rows;
}

/* A model of the caller's own may have named its modules apart from its weights. */
static takt_status check_pairs(const takt_adapted *self, takt_error *error)
{
    uint32_t left = 0;
    for (takt_peft_pair pair = {0}; takt_peft_next(self->adapter, &pair);) {
        left += takt_peft_is_shared(pair) ? 2 : 1;
    }
    for (const takt_stored_tensor *at = self->base->catalog.first; at; at = at->next) {
        left -= !at->stacks[0] && has_pair(self, at);
        for (size_t i = 0; i < 2 && at->stacks[i] && at->stack_row == 0; i++) {
            left -= has_pair(self, at->stacks[i]);
        }
    }
    return left == 0
               ? TAKT_OK
               : takt_fail(error, TAKT_INVALID,
                           "some adapters in %s fit no tensor of %s by name and shape; %s",
                           self->adapter->folder, self->base->folder,
                           takt_adapted_is_peft(self) ? "give the --model that they were trained on"
                                                      : "export them as a PEFT folder");
}

takt_status takt_adapted_open(takt_adapted *adapted, takt_source *checkpoint, const char *model,
                              bool needs_base, takt_arena *scratch, takt_error *error)
{
    const takt_base_model *saved = &checkpoint->info->base;
    *adapted = (takt_adapted){
        .adapter = checkpoint,
        .lora = takt_lora_of(&checkpoint->info->lora),
        .model = TAKT_SCRATCH(scratch, takt_base_model, 1),
        .a = TAKT_SCRATCH(scratch, float, (uint64_t)BLOCK_RANK *BLOCK_COLUMNS),
        .b = TAKT_SCRATCH(scratch, float, (uint64_t)BLOCK_ROWS *BLOCK_RANK),
    };
    if (!adapted->model || !adapted->a || !adapted->b) {
        return takt_scratch_exhausted(scratch, error);
    }
    *adapted->model = *saved;
    takt_file_facts facts;
    if (!model && TAKT_ACCESS(checkpoint->disk, describe_path, saved->path, &facts) == -ENOENT) {
        if (needs_base && saved->identity == 0) {
            return takt_fail(error, TAKT_INVALID,
                             "the adapters in %s were trained on a fresh model, which no file "
                             "holds; export them as a PEFT folder",
                             checkpoint->folder);
        }
        return needs_base ? takt_fail(error, TAKT_INVALID,
                                      "the model of the adapters in %s is no longer at %s; say "
                                      "where it is with --model",
                                      checkpoint->folder, saved->path)
                          : TAKT_OK;
    }
    takt_status status = takt_source_open_model(&adapted->base, checkpoint->disk,
                                                model ? model : saved->path, scratch, error);
    return status == TAKT_OK && !takt_adapted_is_peft(adapted)
               ? check_identity(adapted, *scratch, error)
               : status;
}

/* A merge would leave out whatever else a PEFT folder holds. */
static takt_status check_strays(const takt_adapted *self, takt_error *error)
{
    takt_status status = takt_peft_claim_copies(self->adapter, self->base, error);
    for (const takt_stored_tensor *at = self->adapter->catalog.first; status == TAKT_OK && at;
         at = at->next) {
        if (!at->claimed && !takt_peft_is_paired(self->adapter, at)) {
            status = takt_fail(error, TAKT_INVALID,
                               "%s: tensor %s is no part of a linear map's adapter, and would be "
                               "lost; have PEFT merge it",
                               self->adapter->folder, at->name);
        }
    }
    return status;
}

takt_status takt_adapted_fit(takt_adapted *adapted, takt_error *error)
{
    takt_status status = takt_adapted_is_peft(adapted) ? check_strays(adapted, error) : TAKT_OK;
    status = status == TAKT_OK ? untie(adapted, error) : status;
    return status == TAKT_OK ? check_pairs(adapted, error) : status;
}

/* Adds scale x b a to `count` values, where a has `rank` rows that lie `stride` apart. */
static inline void add_lanes(float *values, uint32_t count, const float *b, const float *a,
                             uint32_t stride, uint32_t rank, float scale)
{
    float sums[LANES] = {0};
    for (size_t k = 0; k < rank; k++) {
        for (uint32_t i = 0; i < count; i++) {
            sums[i] += b[k] * a[k * stride + i];
        }
    }
    for (uint32_t i = 0; i < count; i++) {
        values[i] += scale * sums[i];
    }
}

static takt_status check_finite(const takt_adapted *self, const takt_stored_tensor *tensor,
                                const float *values, takt_rectangle part, takt_error *error)
{
    bool is_finite = true;
    for (uint64_t i = 0; i < takt_rectangle_elements(part); i++) {
        is_finite &= isfinite(values[i]) != 0;
    }
    return is_finite ? TAKT_OK
                     : takt_fail(error, TAKT_INVALID,
                                 "%s: tensor %s holds a value that is not finite; use an earlier "
                                 "adapter",
                                 self->adapter->folder, tensor->name);
}

/* The block's rows are one expert's, and lie a row of the matrix apart in `values`. */
static takt_status add_block(takt_adapted *self, takt_peft_pair pair, takt_rectangle block,
                             float *values, takt_error *error)
{
    const takt_lora lora = takt_lora_of_module(self->lora, pair.module);
    const uint32_t expert = block.row / pair.outputs;
    float scale = (float)takt_lora_scale(&lora);
    takt_status status = TAKT_OK;
    for (uint32_t k = 0; status == TAKT_OK && k < lora.rank; k += BLOCK_RANK) {
        uint32_t rank = takt_min32(BLOCK_RANK, lora.rank - k);
        takt_rectangle a = {expert * lora.rank + k, rank, block.column, block.columns};
        takt_rectangle b = {block.row % pair.outputs, block.rows, k, rank};
        status = takt_source_read(self->adapter, pair.a, TAKT_PLANE_WEIGHT, a, 0,
                                  takt_rectangle_elements(a), self->a, error);
        if (status == TAKT_OK) {
            status = takt_peft_read_b(self->adapter, pair, experts_of(self, pair), expert, b,
                                      self->b, error);
        }
        status = status == TAKT_OK ? check_finite(self, pair.a, self->a, a, error) : status;
        status = status == TAKT_OK ? check_finite(self, pair.b, self->b, b, error) : status;
        for (size_t row = 0; status == TAKT_OK && row < block.rows; row++) {
            float *to = values + row * pair.a->shape.columns;
            const float *factors = self->b + row * rank;
            uint32_t at = 0;
            for (; at + LANES <= a.columns; at += LANES) {
                add_lanes(to + at, LANES, factors, self->a + at, a.columns, rank, scale);
            }
            add_lanes(to + at, a.columns - at, factors, self->a + at, a.columns, rank, scale);
        }
    }
    return status;
}

takt_status takt_adapted_add(takt_adapted *adapted, const takt_stored_tensor *tensor,
                             uint64_t first, uint64_t count, float *values, takt_error *error)
{
    uint32_t width = tensor->shape.columns;
    takt_status status = TAKT_OK;
    /* The end of a row, whole rows, and the start of a row. */
    for (uint64_t done = 0; status == TAKT_OK && done < count;) {
        takt_stacked_rows own = takt_stacked_rows_of(tensor, (uint32_t)((first + done) / width));
        takt_peft_pair pair = takt_peft_find(adapted->adapter, own.tensor->name);
        uint32_t column = (uint32_t)((first + done) % width);
        uint32_t most =
            pair.a ? takt_min32(BLOCK_ROWS, pair.outputs - own.row % pair.outputs) : own.rows;
        uint64_t rows =
            column > 0 ? 1
                       : takt_max(1, takt_min((count - done) / width, takt_min32(most, own.rows)));
        uint32_t columns = (uint32_t)takt_min(width - column, count - done);
        for (uint32_t at = 0; pair.a && status == TAKT_OK && at < columns; at += BLOCK_COLUMNS) {
            takt_rectangle block = {own.row, (uint32_t)rows, column + at,
                                    takt_min32(BLOCK_COLUMNS, columns - at)};
            status = add_block(adapted, pair, block, values + done + at, error);
        }
        done += rows * columns;
    }
    return status;
}
