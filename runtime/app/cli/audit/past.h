/* What a run's folder says about the steps that led to one of its checkpoints. */
#ifndef TAKT_CLI_AUDIT_PAST_H
#define TAKT_CLI_AUDIT_PAST_H

#include <limits.h>

#include "takt_checkpoint.h"

enum {
    PAST_MOST_DATA = 64
};

typedef struct past_step {
    bool is_known;
    double loss, grad_norm;
} past_step;

typedef struct past_data {
    uint64_t first_step;
    char name[256], identity[128];
} past_data;

typedef struct run_past {
    const char *folder;
    takt_checkpoint_info last; /* the checkpoint */

    /* From the history. A text that it does not have is empty. */
    char model[PATH_MAX], adapter[PATH_MAX]; /* that training began with */
    char isa[32];
    bool knows_epochs, has_epochs; /* with --epochs, no step lies in two of them */
    bool is_abandoned;  /* the run went back from the checkpoint, so its history is another's */
    uint64_t since;     /* all steps after this one had the same settings, */
    const char *change; /* and this is what changed there */
    past_data data[PAST_MOST_DATA]; /* the latest; never none */
    uint32_t data_count;

    uint64_t from;    /* the checkpoint that a replay starts at; 0 for the start of training */
    past_step *steps; /* those after it */
} run_past;

#define PAST_CHOOSE UINT64_MAX

/* `to` is by default the newest checkpoint, and `from` the one before it. Refuses steps that one
 * run cannot repeat. */
takt_status past_read(run_past *self, const char *folder, uint64_t from, uint64_t to,
                      takt_error *error);

/* The folder's own copy of the checkpoint's examples, which a log that has grown since no longer
 * is. Null if there is none. */
const char *past_find_tokens(const run_past *self);

/* Kernels that give the same bits have the same name here. */
const char *arithmetic_of(const char *isa);

#endif
