/* Text and conversations as training data. Preparing turns them into a file of tokens, once, and
 * takt_rows.h packs that into a run's rows. docs/data.md has the formats. Public. */
#ifndef TAKT_EXAMPLES_H
#define TAKT_EXAMPLES_H

#include <stddef.h>

#include "takt_file_data.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Which turns of a conversation are learnt. */
typedef enum takt_learn {
    TAKT_LEARN_ASSISTANT = 0,
    TAKT_LEARN_LAST = 1,
    TAKT_LEARN_ALL = 2
} takt_learn;

/* A token of an example is its id and these marks. */
#define TAKT_TOKEN_ID 0x01FFFFFFU
#define TAKT_TOKEN_LEARNT 0x80000000U    /* predicted and counted; never an example's first */
#define TAKT_TOKEN_ENDS_TURN 0x40000000U /* a conversation may be cut after it */
#define TAKT_TOKEN_DOCUMENT 0x20000000U  /* of a document, which may go on in another row */
#define TAKT_TOKEN_LAST 0x10000000U      /* of its example */
#define TAKT_TOKEN_PROMPT 0x08000000U    /* of the first message of a user, or of a `prompt` */
#define TAKT_TOKEN_ANCHORED 0x04000000U  /* learnt partly as the frozen model predicts it */
#define TAKT_TOKEN_TEMPLATE 0x02000000U  /* written by the template, and not by users */

/* What it points to must last until the examples are closed. */
typedef struct takt_examples_settings {
    /* The files, as for takt_file_data_open. Its `path`, `parts`, `part_count`, `format`,
     * `vocabulary`, `filesystem`, `flag` and `progress` count. */
    takt_file_data_settings files;
    const char *model;         /* the folder or GGUF file that has the tokenizer */
    const char *chat_template; /* a file, or null for the model's own */
    takt_learn learn;
    /* What takt_examples_save once wrote, used as far as it still holds. May be null or missing. */
    const char *earlier;
    const char *folder; /* where the result lies, without a name; null for TMPDIR or /var/tmp */

    /* The files are logs that a server writes. A broken example is then skipped, and named in
     * `log`, and it is no failure if there is none to learn from. */
    bool are_logs;
    takt_log log;
    uint32_t day; /* the date for templates, in days from 1970; 0 for today */
    /* May be null. Once it is true, logs are prepared no further, and `earlier` can go on. */
    bool (*should_stop)(void *context, uint64_t new_count);
    void *context;
} takt_examples_settings;

/* Read only. Threads and forked processes may share it. */
typedef struct takt_examples {
    uint64_t count; /* each has a learnt token */
    uint64_t token_count, learnt_count;
    uint64_t empty_count;      /* left out, since they have nothing to learn */
    uint64_t new_count;        /* of `count`, those that this call had to prepare */
    uint64_t checksum;         /* of the tokens and their marks */
    uint64_t unfinished_count; /* of files whose last line is still being written */
    bool is_new;               /* and neither `earlier` nor the one file that was given */
    uint64_t stamp;            /* of the result's times, when it last had that checksum */
    const char *name;
    const struct takt_filesystem *filesystem;
    int file;
    uint64_t shortened_count; /* of turns to learn whose tool calls or text the template drops */
    uint64_t skipped_count;   /* of logs: the broken examples */
    bool is_partial;          /* should_stop has left some out */
    bool has_anchors;
} takt_examples;

/* Enough for the largest tokenizers and examples. Only what is needed is touched. */
#define TAKT_EXAMPLES_SCRATCH_BYTES ((size_t)512 << 20)

/* Whether the files are for takt_examples_prepare, and not for takt_file_data_open. */
takt_status takt_examples_recognize(const takt_examples_settings *settings, bool *are_examples,
                                    takt_error *error);

/* Checks and tokenizes the files, and opens the result. Files that are results themselves need no
 * model. Scratch memory does not grow with the files, and is free again afterwards. TAKT_INVALID
 * names the file and the line. A failure leaves nothing open. */
takt_status takt_examples_prepare(takt_examples *examples, const takt_examples_settings *settings,
                                  void *scratch, size_t scratch_bytes, takt_error *error);

/* Copies the result to a file that only its owner may read, atomically and durably, by way of
 * "<path>.partial". It replaces no file but an earlier result. */
takt_status takt_examples_save(const takt_examples *examples, const char *path, takt_error *error);

/* What takt_examples_save would say of the path, before the work of preparing. */
takt_status takt_examples_check_path(const struct takt_filesystem *filesystem, const char *path,
                                     takt_error *error);

/* Gives notice of shortened turns, if there are any. `name` is what it calls the data. */
void takt_examples_note_shortened(const takt_examples *examples, const char *name,
                                  const takt_log *log);

/* Where example `index` lies among all tokens. Both this and the next block for a read. */
takt_status takt_examples_locate(const takt_examples *examples, uint64_t index, uint64_t *first,
                                 uint64_t *count, takt_error *error);
takt_status takt_examples_read(const takt_examples *examples, uint64_t first, uint64_t count,
                               uint32_t *tokens, takt_error *error);

typedef enum takt_examples_view {
    TAKT_VIEW_BRACKETS = 0, /* their text, with what is learnt between double brackets */
    TAKT_VIEW_COLOUR = 1,   /* or in a terminal's colour */
    TAKT_VIEW_JSON = 2      /* a line for each: {"tokens": [...], "learn": [...]} */
} takt_examples_view;

/* Writes all examples. Their text needs the model's tokenizer, and scratch memory for it. */
takt_status takt_examples_write(const takt_examples *examples, takt_examples_view view,
                                const char *model, const takt_sink *sink, void *scratch,
                                size_t scratch_bytes, takt_error *error);

void takt_examples_close(takt_examples *examples);

#ifdef __cplusplus
}
#endif
#endif
