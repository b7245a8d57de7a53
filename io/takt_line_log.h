/* A log on a descriptor that many ranks share. Each line goes out in one write of under PIPE_BUF
 * bytes, so lines never interleave on a pipe, a terminal or a file opened for appending, and no
 * lock is needed that a dying rank could hold. Public. */
#ifndef TAKT_LINE_LOG_H
#define TAKT_LINE_LOG_H

#include <stdint.h>

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* With its prefix and newline. A longer line is cut, and ends in "...". */
#define TAKT_LINE_LOG_BYTES 2048

typedef struct takt_line_log {
    int descriptor;             /* the caller's */
    takt_log_level least_level; /* lower levels are dropped */
    const char *prefix;         /* of every line, written as it is; may be null */
    uint64_t reserved[4];       /* zero */
} takt_line_log;

/* *log must last as long as the result is used, which any thread may do. Control characters in a
 * line, such as a file's name may bring, become '?'. A line that cannot be written is lost. */
takt_log takt_line_log_over(takt_line_log *log);

#ifdef __cplusplus
}
#endif
#endif
