/* A run's data from its files, whatever they hold: examples are prepared and packed, and token
 * files and bytes are opened. The command line and the firmware both go through it. Public. */
#ifndef TAKT_DATASET_H
#define TAKT_DATASET_H

#include "takt_rows.h"
#include "takt_runtime.h"

#ifdef __cplusplus
extern "C" {
#endif

/* What it points to must last until the dataset is closed. */
typedef struct takt_dataset_settings {
    /* The files for config.data and for config.evaluation; a null `path` is none. Their length,
     * seed, vocabulary, filesystem and progress are taken from the configuration. Those of the
     * evaluation are read once, and never shuffled. */
    takt_file_data_settings training, held_out;
    takt_learn learn;
    const char *chat_template;

    /* As in takt_start. Without a model that is there, a resume has the run's copy of the
     * tokenizer. */
    const char *model;
    bool resume;

    /* Where files without a name lie. Null is the checkpoints' disk, or else TMPDIR's. */
    const char *folder;

    uint32_t context_length; /* the longest row to choose; 0 for no limit */
    bool chooses_epochs;     /* examples are passed over once, in place of config.last_step */
} takt_dataset_settings;

typedef struct takt_dataset_part {
    bool is_open;
    bool has_examples;       /* so `examples` and `rows` hold, and not `file` */
    uint64_t sequence_count; /* of an epoch, or of a whole evaluation */
    takt_file_data file;
    takt_examples examples;
    takt_rows rows;
} takt_dataset_part;

/* Read only. It must stay in place until the runtime is closed. */
typedef struct takt_dataset {
    takt_dataset_part training, held_out;
    char model[4096], folder[4096], earlier[2][4096];
} takt_dataset;

/* Looks at the files' heads, and sets only `has_examples`. Without examples, opening needs no
 * scratch memory. */
takt_status takt_dataset_recognize(takt_dataset *dataset, const takt_dataset_settings *settings,
                                   const takt_config *config, takt_error *error);

/* Call it once *config has all but its data, and before takt_compile. It sets config->data and
 * config->evaluation, and with epochs clears last_step. Where sequence_length, microbatch_size or
 * microbatch_count is 0, it chooses one from the examples, or gives token files the default.
 * config->log is told of all that is cut or left out.
 *
 * No name appears on any disk, so ranks may each call it. The load then keeps the examples' tokens
 * in the checkpoint folder, where the next call finds them. A failure leaves nothing open. */
takt_status takt_dataset_open(takt_dataset *dataset, const takt_dataset_settings *settings,
                              takt_config *config, void *scratch, size_t scratch_bytes,
                              takt_error *error);

void takt_dataset_close(takt_dataset *dataset);

#ifdef __cplusplus
}
#endif
#endif
