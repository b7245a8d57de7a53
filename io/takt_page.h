/* A run or a night as one HTML page that needs no other file and no script. docs/report.md shows
 * it. Public. Calls block, take no lock, and may come from any thread. */
#ifndef TAKT_PAGE_H
#define TAKT_PAGE_H

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

#define TAKT_PAGE_NAME "report.html"
#define TAKT_NIGHTS_NAME "nights.jsonl"

/* Enough for a run of any length. Only what is needed is touched. */
#define TAKT_PAGE_SCRATCH_BYTES ((size_t)4 << 20)

/* Zero what is not used. */
typedef struct takt_page {
    const char *folder; /* of checkpoints, or of nights */
    const char *nights; /* the name of its file of nights; null for TAKT_NIGHTS_NAME */
    const struct takt_filesystem *filesystem; /* null for the system's */
    uint64_t reserved[4];
} takt_page;

/* TAKT_INVALID if the folder holds neither. After a failure nothing has been written. */
takt_status takt_page_write(const takt_page *page, const takt_sink *sink, void *scratch,
                            size_t scratch_bytes, takt_error *error);

/* Writes it to `path` atomically and durably, by way of "<path>.partial", and replaces no file but
 * an earlier page. A night's page quotes conversations, so only its owner may read it. */
takt_status takt_page_save(const takt_page *page, const char *path, void *scratch,
                           size_t scratch_bytes, takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
