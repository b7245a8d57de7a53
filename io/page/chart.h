/* Curves over steps, in the same memory for any number of steps. */
#ifndef TAKT_IO_PAGE_CHART_H
#define TAKT_IO_PAGE_CHART_H

#include "io/page/html.h"

enum {
    TAKT_CURVE_BINS = 400
};

typedef struct takt_bin {
    double weight, steps, sum, least, most; /* of the finite values; `steps` is a sum too */
    bool has_failed;                        /* some value was not finite */
} takt_bin;

/* Set the two steps, and zero the rest. */
typedef struct takt_curve {
    uint64_t first_step, last_step;
    takt_bin bins[TAKT_CURVE_BINS];
} takt_curve;

/* `value` is the mean of `count` steps, up to `step`. */
void takt_curve_add(takt_curve *curve, uint64_t step, uint32_t count, double value);

typedef struct takt_chart {
    const char *title, *unit;
    const takt_curve *line;
    const takt_curve *dots; /* over the same steps; may be null */
    bool smooths, starts_at_zero;
} takt_chart;

void takt_chart_write(takt_text *text, const takt_chart *chart);

/* A line from one value to another, on a scale from 0 to `most`. */
void takt_chart_move(takt_text *text, double from, double to, double most);

#endif
