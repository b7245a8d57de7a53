/* All that a page says, read from a folder before any of it is written. */
#ifndef TAKT_IO_PAGE_FACTS_H
#define TAKT_IO_PAGE_FACTS_H

#include "io/page/chart.h"
#include "takt_history.h"
#include "takt_manifest.h"
#include "takt_page.h"

enum {
    TAKT_SHOWN_NIGHTS = 30,
    TAKT_NIGHT_LINE_BYTES = 96 << 10
};

typedef struct takt_page_facts {
    const char *folder;

    /* Lines of the file of nights, newest first; none for a plain run. */
    takt_json nights[TAKT_SHOWN_NIGHTS];
    uint32_t shown_count;
    uint64_t night_count;
    takt_json trained; /* the latest night that trained; may be absent */
    bool is_ahead;     /* the history is of a night that has no line yet */

    /* Of the history. A record that it lacks is all zero. */
    takt_json start; /* the latest; may be absent */
    uint64_t start_count;
    takt_history_record first, last, all; /* of the steps; `all` has them merged */
    uint64_t failed_steps;
    /* Of the evaluations on the same data as the last. */
    takt_history_record first_held_out, best_held_out, last_held_out;
    double time; /* of the latest record; NaN without one */
    takt_curve loss, held_out, rate, speed;

    bool has_checkpoint;
    takt_checkpoint_info checkpoint; /* the newest of a plain run */
} takt_page_facts;

/* *facts lies in `scratch`. */
takt_status takt_page_gather(takt_page_facts **facts, const takt_page *page, takt_arena *scratch,
                             takt_error *error);

#endif
