/* How files speak of tensors: a global shape, a rectangle of it, and a plane. */
#ifndef TAKT_IO_FORMAT_TENSOR_H
#define TAKT_IO_FORMAT_TENSOR_H

#include <stdbool.h>
#include <stdint.h>

/* With the NUL. A name is UTF-8 without control characters. */
#define TAKT_TENSOR_NAME_BYTES 256

typedef enum takt_plane {
    TAKT_PLANE_WEIGHT,
    TAKT_PLANE_MOMENT1,
    TAKT_PLANE_MOMENT2,
    TAKT_PLANE_COUNT
} takt_plane;

#define TAKT_PLANE_BIT(plane) (1U << (plane))
#define TAKT_ALL_PLANES (TAKT_PLANE_BIT(TAKT_PLANE_COUNT) - 1)

static inline const char *takt_plane_name(takt_plane plane)
{
    static const char names[][8] = {"weight", "moment1", "moment2"};
    return names[plane];
}

/* A file's tensor [a, b, c] is the matrix [a b, c], with a `depth` of a. Others have a depth of 0.
 */
typedef struct takt_tensor_shape {
    uint32_t dimensions; /* 2, or 1 for a vector, which is one row */
    uint32_t rows;
    uint32_t columns;
} takt_tensor_shape;

/* Its elements are numbered row by row. */
typedef struct takt_rectangle {
    uint32_t row;
    uint32_t rows;
    uint32_t column;
    uint32_t columns;
} takt_rectangle;

/* A part of a global tensor that this rank saves. A tensor may have several in one shard. Over all
 * shards, the pieces of each plane must cover their tensor; they may be equal or apart, but must
 * not partly overlap. A piece without elements or planes is left out. */
typedef struct takt_piece {
    const char *name;
    takt_tensor_shape shape;
    takt_rectangle rectangle;
    unsigned planes; /* TAKT_PLANE_BITs */
} takt_piece;

static inline takt_rectangle takt_rectangle_whole(takt_tensor_shape shape)
{
    return (takt_rectangle){.rows = shape.rows, .columns = shape.columns};
}

static inline uint64_t takt_rectangle_elements(takt_rectangle rectangle)
{
    return (uint64_t)rectangle.rows * rectangle.columns;
}

static inline bool takt_rectangle_fits(takt_rectangle rectangle, takt_tensor_shape shape)
{
    return (uint64_t)rectangle.row + rectangle.rows <= shape.rows &&
           (uint64_t)rectangle.column + rectangle.columns <= shape.columns;
}

#endif
