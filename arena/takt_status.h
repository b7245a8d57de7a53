/* How every takt function reports its outcome, and where it sends its notices. Public. */
#ifndef TAKT_STATUS_H
#define TAKT_STATUS_H

/* Arenas are sized to the byte on one machine for another, and files are read as they lie. */
#if defined(__SIZEOF_POINTER__) &&                                                                 \
    (__SIZEOF_POINTER__ != 8 || __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__)
#error "takt needs a 64-bit little-endian CPU; use a compiler for one, such as x86-64 or aarch64"
#endif

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Values are never renumbered; later releases may add more failures. */
typedef enum takt_status {
    TAKT_OK = 0,
    TAKT_PENDING = 1, /* not finished yet; ask again */
    TAKT_END = 2,     /* there is no more data */
    TAKT_STOPPED = 3, /* a rank called takt_stop() */

    /* Failures, which fill a takt_error. */
    TAKT_INVALID = 16,    /* bad input: a setting, a layout, a model or data file */
    TAKT_NO_SPACE = 17,   /* the memory given, or a compile-time capacity, is too small */
    TAKT_IO = 18,         /* a disk failed or is full */
    TAKT_DAMAGED = 19,    /* bytes that takt wrote did not come back as written */
    TAKT_TIMEOUT = 20,    /* a disk or a rank stayed silent */
    TAKT_PEER = 21,       /* another rank died or left */
    TAKT_NOT_FINITE = 22, /* a loss, a gradient norm or a weight is infinite or NaN */
    TAKT_SYSTEM = 23,     /* the system refused a thread, a descriptor or something required */
    TAKT_INTERNAL = 24    /* one of takt's checks on itself failed; please report it */
} takt_status;

#define TAKT_MESSAGE_BYTES 1024

/* The caller owns it. A failed call writes a message that names the cause and the remedy;
 * any other outcome leaves it alone. */
typedef struct takt_error {
    takt_status status;
    char message[TAKT_MESSAGE_BYTES];
} takt_error;

typedef enum takt_naming {
    TAKT_NAMING_FIELDS = 0, /* config.recipe.learning_rate */
    TAKT_NAMING_FLAGS = 1,  /* --lr */
    TAKT_NAMING_MACROS = 2  /* TAKT_LR */
} takt_naming;

/* How messages name settings: by their fields, unless the program defines this function itself. */
takt_naming takt_program_naming(void);

/* `text`, which names settings by their flags, as this program names them. The result is `named`,
 * or `text` itself if nothing changes or there is no room. Give it a format, and not a finished
 * message, so that users' paths stay as they are. */
const char *takt_name_settings(char *named, size_t bytes, const char *text)
    __attribute__((format_arg(3)));

/* A constant word for the status, such as "damaged". */
const char *takt_status_name(takt_status status);

/* A short text by value, for use as an argument: `takt_json_number(x).text`. */
typedef struct takt_words {
    char text[64];
} takt_words;

typedef enum takt_log_level {
    TAKT_LOG_INFO = 0,  /* something expected happened, such as a save */
    TAKT_LOG_NOTICE = 1 /* takt went on without something, or passed over something */
} takt_log_level;

/* `line` has no newline and lasts only for the call. A null `write` discards messages. */
typedef struct takt_log {
    void (*write)(void *context, takt_log_level level, const char *line);
    void *context;
} takt_log;

/* Where text goes, a part at a time. */
typedef struct takt_sink {
    void (*write)(void *context, const char *bytes, size_t count);
    void *context;
} takt_sink;

/* Told now and then how far a long call has come; `total` may be an estimate. `what` is a constant
 * word, such as "planning". The library reads no clock for it, so showing it is up to `report`. */
typedef struct takt_progress {
    void (*report)(void *context, const char *what, uint64_t done, uint64_t total);
    void *context;
} takt_progress;

#ifdef __cplusplus
}
#endif
#endif
