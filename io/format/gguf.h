/* GGUF files of versions 2 and 3. Opening one reads and checks its whole header, but keeps only
 * where each value lies, so a large vocabulary costs no memory. One thread uses a file at a time,
 * and calls block. What is wrong with a file is TAKT_INVALID, and the message names it. */
#ifndef TAKT_IO_FORMAT_GGUF_H
#define TAKT_IO_FORMAT_GGUF_H

#include "io/disk/access.h"
#include "io/format/tensor.h"
#include "takt_stored.h"

#define TAKT_GGUF_MAGIC "GGUF"
#define TAKT_GGUF_TOKENS_KEY "tokenizer.ggml.tokens"

/* How a file begins. */
typedef struct takt_gguf_start {
    char magic[4];
    uint32_t version;
    uint64_t tensor_count, value_count;
} takt_gguf_start;

enum {
    TAKT_GGUF_ALIGNMENT = 32, /* of tensors, unless a key says otherwise */
    TAKT_GGUF_MAX_KEYS = 4096,
    TAKT_GGUF_MAX_TENSORS = 8192,
    TAKT_GGUF_MAX_HEADER_BYTES = 100000000,
    TAKT_GGUF_KEY_BYTES = 256,        /* with the NUL */
    TAKT_GGUF_NAME_BYTES = 64,        /* of a tensor, likewise */
    TAKT_GGUF_WINDOW_BYTES = 64 << 10 /* bounds a string in an array that is walked */
};

/* Numbered as in the file. */
typedef enum takt_gguf_kind {
    TAKT_GGUF_UINT8,
    TAKT_GGUF_INT8,
    TAKT_GGUF_UINT16,
    TAKT_GGUF_INT16,
    TAKT_GGUF_UINT32,
    TAKT_GGUF_INT32,
    TAKT_GGUF_FLOAT32,
    TAKT_GGUF_BOOL,
    TAKT_GGUF_STRING,
    TAKT_GGUF_ARRAY,
    TAKT_GGUF_UINT64,
    TAKT_GGUF_INT64,
    TAKT_GGUF_FLOAT64,
    TAKT_GGUF_KIND_COUNT
} takt_gguf_kind;

typedef struct takt_gguf_value {
    const char *key;
    takt_gguf_kind kind; /* of the items, for an array */
    bool is_array;
    uint64_t count;      /* an array's items, or a string's bytes */
    double number;       /* a single one; false and true are 0 and 1 */
    uint64_t start, end; /* of the key and the value together, in the file */
    uint64_t offset;     /* of the first item or byte */
} takt_gguf_value;

typedef struct takt_gguf_tensor {
    char name[TAKT_GGUF_NAME_BYTES];
    takt_tensor_shape shape; /* with more than 2 dimensions, the outer ones count as rows */
    uint32_t depth;          /* as in tensor.h */
    uint32_t type_number;    /* as in the file */
    takt_weight_type type;   /* TAKT_WEIGHT_TYPE_COUNT for one that takt cannot read */
    uint64_t offset;         /* in the file */
    uint64_t bytes;          /* 0 for such a type */
} takt_gguf_tensor;

typedef struct takt_gguf {
    takt_input input;
    char path[TAKT_PATH_BYTES];
    takt_gguf_value *values;
    takt_gguf_tensor *tensors; /* in the order of their bytes */
    uint32_t value_count, tensor_count;
    uint32_t alignment;
} takt_gguf;

/* The file lives in `scratch`, and takes 70 KiB of it and about 100 bytes for each key and tensor.
 * `disk` is as in io/disk/access.h. A failure leaves *file null and `scratch` as it was. */
takt_status takt_gguf_open(takt_gguf **file, takt_disk *disk, const char *path, takt_arena *scratch,
                           takt_error *error);

/* Accepts null. */
void takt_gguf_close(takt_gguf *file);

/* Without scratch memory: where an open file's keys and values end, and whether they hold a
 * vocabulary. */
typedef struct takt_gguf_outline {
    uint64_t metadata_end;
    bool has_tokens;
} takt_gguf_outline;
takt_status takt_gguf_skim(const takt_input *input, takt_gguf_outline *outline, takt_error *error);

/* Null if there is none. */
const takt_gguf_value *takt_gguf_find(const takt_gguf *file, const char *key);
const takt_gguf_tensor *takt_gguf_find_tensor(const takt_gguf *file, const char *name);

/* These leave the result alone if the key is missing, and refuse a value of another kind. */
takt_status takt_gguf_unsigned(const takt_gguf *file, const char *key, uint32_t *number,
                               takt_error *error);
takt_status takt_gguf_number(const takt_gguf *file, const char *key, double *number,
                             takt_error *error);
takt_status takt_gguf_boolean(const takt_gguf *file, const char *key, bool *flag,
                              takt_error *error);
/* The text lies in `scratch`, with a NUL after it. `bytes` may be null. */
takt_status takt_gguf_string(const takt_gguf *file, const char *key, takt_arena *scratch,
                             const char **text, size_t *bytes, takt_error *error);
/* A name such as "llama", of printable ASCII. */
takt_status takt_gguf_word(const takt_gguf *file, const char *key, takt_words *word,
                           takt_error *error);

/* A pass over an array. Each has a window of its own, so several can go side by side. */
typedef struct takt_gguf_walk {
    uint32_t count; /* of all items */
    uint64_t bytes; /* of all its strings together */

    const takt_input *input;
    const takt_gguf_value *value;
    uint32_t done;
    char *window;
    uint32_t window_bytes;
    uint64_t offset;   /* of the next byte, in the file */
    uint32_t at, left; /* where that is in the window, and how many follow */
} takt_gguf_walk;

/* Each takes TAKT_GGUF_WINDOW_BYTES of `scratch`. A missing key is an array without items. */
takt_status takt_gguf_walk_strings(takt_gguf_walk *walk, const takt_gguf *file, const char *key,
                                   takt_arena *scratch, takt_error *error);
takt_status takt_gguf_walk_numbers(takt_gguf_walk *walk, const takt_gguf *file, const char *key,
                                   takt_arena *scratch, takt_error *error);

/* TAKT_END after the last item. A string has no NUL after it, may hold any bytes, and lasts until
 * the walk's next call. */
takt_status takt_gguf_next_string(takt_gguf_walk *walk, const char **text, size_t *bytes,
                                  takt_error *error);
takt_status takt_gguf_next_number(takt_gguf_walk *walk, double *number, takt_error *error);

/* "IQ2_XXS", or "number 99". */
takt_words takt_gguf_type_words(uint32_t type_number);
uint32_t takt_gguf_type_number(takt_weight_type type);

#endif
