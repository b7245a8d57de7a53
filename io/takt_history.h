/* A run's history: the file of JSON lines that it keeps beside its checkpoints. Public.
 * docs/report.md has the format. */
#ifndef TAKT_HISTORY_H
#define TAKT_HISTORY_H

#include "takt_json.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_HISTORY_STEM "takt-history"
#define TAKT_HISTORY_NAME TAKT_HISTORY_STEM ".jsonl"

typedef enum takt_history_kind {
    TAKT_HISTORY_START = 0, /* a run began, or resumed, after `step` */
    TAKT_HISTORY_STEP = 1,
    TAKT_HISTORY_EVALUATION = 2 /* of the weights after `step` */
} takt_history_kind;

/* A number that was not finite is NaN. */
typedef struct takt_history_record {
    takt_history_kind kind;
    /* Of a step. With 1, `loss` and `grad_norm` have their exact bits. Above 1 the record stands
     * for so many steps up to `step`: its counts and seconds are sums, and the rest are means. */
    uint32_t steps;
    uint64_t step;
    double time; /* in seconds since 1970 */
    double loss, grad_norm, learning_rate;
    double seconds;
    uint64_t tokens; /* of an evaluation, the learnt ones */
    uint64_t data;   /* of an evaluation: losses compare only where this is the same */
} takt_history_record;

/* `line` is the record as it is written, which for a start says what the run was given. Both last
 * only for the call. False ends the reading. */
typedef bool takt_history_visitor(void *context, const takt_history_record *record, takt_json line);

struct takt_filesystem;

/* Visits the records in `folder`, oldest first. It takes no lock and changes nothing, so the run
 * may be going on. Torn lines are passed over. TAKT_END if the folder has no history. Blocks, and
 * may be called on any thread. `filesystem` is null for the system's. */
takt_status takt_history_read(const struct takt_filesystem *filesystem, const char *folder,
                              takt_history_visitor *visit, void *context, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
