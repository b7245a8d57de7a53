/* Stacks, and the tensors that hold their blocks. Either way only extents are made, and no byte is
 * moved. */
#include "io/tensors/source.h"

static uint32_t stack_count(const takt_stacking *how)
{
    return how->stacks[1] ? 2 : 1;
}

/* Gives `to` so many of the rows of `from`. */
static takt_status graft(takt_catalog *catalog, takt_stored_tensor *to, uint32_t to_row,
                         const takt_stored_tensor *from, takt_rectangle rows, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (const takt_extent *extent = from->planes[TAKT_PLANE_WEIGHT]; status == TAKT_OK && extent;
         extent = extent->next) {
        takt_extent part = *extent;
        part.rectangle = takt_rectangle_overlap(rows, extent->rectangle);
        if (part.rectangle.rows > 0) {
            part.offset +=
                (part.rectangle.row - extent->rectangle.row) *
                takt_stored_row_bytes((takt_stored){.type = extent->type}, part.rectangle.columns);
            part.rectangle.row = to_row + (part.rectangle.row - rows.row);
            status = takt_catalog_add(catalog, to->name, to->shape, TAKT_PLANE_WEIGHT, part, error);
        }
    }
    return status;
}

/* From the last block to the first, since a new extent goes before the others. */
static takt_status graft_blocks(takt_catalog *catalog, takt_stored_tensor *holder,
                                const takt_stacking *how, bool unstacks, takt_error *error)
{
    const uint32_t stacks = stack_count(how);
    takt_status status = TAKT_OK;
    holder->stack_row = how->first * how->rows;
    holder->block_rows = how->rows;
    for (uint32_t turn = how->count * stacks; status == TAKT_OK && turn-- > 0;) {
        takt_stored_tensor *stack = takt_catalog_find(catalog, how->stacks[turn % stacks]);
        takt_rectangle held = {turn * how->rows, how->rows, 0, how->columns};
        takt_rectangle stacked = held;
        stacked.row = (how->first + turn / stacks) * how->rows;
        holder->stacks[turn % stacks] = stack;
        status = unstacks ? graft(catalog, holder, held.row, stack, stacked, error)
                          : graft(catalog, stack, stacked.row, holder, held, error);
    }
    return status;
}

static takt_tensor_shape stack_shape(const takt_stacking *how)
{
    return (takt_tensor_shape){2, how->total * how->rows, how->columns};
}

static takt_status refuse_both(const takt_source *source, const char *one, const char *other,
                               takt_error *error)
{
    return takt_fail(error, TAKT_INVALID, "%s has both %s and %s; save the model again",
                     source->folder, one, other);
}

takt_status takt_source_stack(takt_source *source, const takt_stacking *how, takt_error *error)
{
    takt_catalog *catalog = &source->catalog;
    takt_status status = takt_source_claim(
        source, how->holder, how->count * stack_count(how) * how->rows, how->columns, error);
    for (uint32_t i = 0; status == TAKT_OK && i < stack_count(how); i++) {
        takt_stored_tensor *stack = takt_catalog_find(catalog, how->stacks[i]);
        if (stack && !stack->is_stack) {
            return refuse_both(source, how->holder, how->stacks[i], error);
        }
        if (!stack && !takt_catalog_add_stack(catalog, how->stacks[i], stack_shape(how))) {
            return takt_scratch_exhausted(catalog->scratch, error);
        }
    }
    if (status != TAKT_OK) {
        return status;
    }
    takt_stored_tensor *holder = takt_catalog_find(catalog, how->holder);
    return holder->stacks[0] ? TAKT_OK : graft_blocks(catalog, holder, how, false, error);
}

takt_status takt_source_unstack(takt_source *source, const takt_stacking *how, takt_error *error)
{
    takt_catalog *catalog = &source->catalog;
    for (uint32_t i = 0; i < stack_count(how); i++) {
        takt_tensor_shape shape = stack_shape(how);
        takt_status status =
            takt_source_claim(source, how->stacks[i], shape.rows, shape.columns, error);
        if (status != TAKT_OK) {
            return status;
        }
        takt_catalog_make_stack(catalog, takt_catalog_find(catalog, how->stacks[i]));
    }
    if (takt_source_has(source, how->holder)) {
        return refuse_both(source, how->holder, how->stacks[0], error);
    }
    takt_tensor_shape shape = {2, how->count * stack_count(how) * how->rows, how->columns};
    takt_stored_tensor *holder = takt_catalog_add_tensor(catalog, how->holder, shape);
    if (!holder) {
        return takt_scratch_exhausted(catalog->scratch, error);
    }
    holder->depth = how->is_deep ? how->count : 0;
    takt_status status = graft_blocks(catalog, holder, how, true, error);
    return status == TAKT_OK ? takt_catalog_sort(catalog, holder, error) : status;
}

takt_stacked_rows takt_stacked_rows_of(const takt_stored_tensor *tensor, uint32_t row)
{
    if (!tensor->stacks[0]) {
        return (takt_stacked_rows){tensor, row, tensor->shape.rows - row};
    }
    uint32_t stacks = tensor->stacks[1] ? 2 : 1;
    uint32_t turn = row / tensor->block_rows;
    uint32_t within = row % tensor->block_rows;
    return (takt_stacked_rows){tensor->stacks[turn % stacks],
                               tensor->stack_row + turn / stacks * tensor->block_rows + within,
                               tensor->block_rows - within};
}
