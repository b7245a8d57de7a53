/* How takt reaches a disk, and what it measured there. Public. */
#ifndef TAKT_DISK_H
#define TAKT_DISK_H

#include <stdbool.h>
#include <stdint.h>

#include "takt_status.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Offsets, buffers and their sizes are multiples of this, whatever the disk would accept. */
#define TAKT_DISK_ALIGNMENT 4096

#define TAKT_DISK_MAX_BUFFERS 64
#define TAKT_DISK_MAX_BUFFER_BYTES (16U << 20)

/* The most that the kernel maps for one queue, on machines of up to 1000 processors. */
#define TAKT_DISK_RING_BYTES (256U << 10)

/* All zero gives the defaults. */
typedef struct takt_disk_settings {
    /* "io_uring", "io_uring-unregistered", "libaio" or "pwrite". Null, "" or "auto" takes the first
     * of these that works. */
    const char *engine;
    uint32_t timeout_ms; /* how long the disk may stay silent; 0 means a minute */
    bool require_direct; /* fail rather than write through the page cache */
    bool require_pinned; /* fail rather than use buffers that could be paged out */
    takt_log log;
    uint64_t reserved[4]; /* zero */
} takt_disk_settings;

typedef struct takt_disk_traffic {
    uint64_t bytes; /* padding included */
    uint64_t operations;
    /* Time with a transfer in flight, so bytes / busy_ns is the disk's rate. A transfer that ends
     * between two calls is timed by the rate seen so far. */
    uint64_t busy_ns;
} takt_disk_traffic;

typedef struct takt_disk_statistics {
    takt_disk_traffic written;
    takt_disk_traffic read;
    uint64_t waited_ns; /* time that callers spent blocked on the disk */
    /* How long the call in progress has been blocked with no answer; 0 if none is. A thread inside
     * pwrite or fsync cannot time itself out, so a watchdog on another thread should read this. */
    uint64_t silent_ns;
    const char *engine; /* a constant */
    bool direct;        /* false once a file had to be written through the page cache */
    bool pinned;
    uint64_t reserved[4];
} takt_disk_statistics;

#ifdef __cplusplus
}
#endif
#endif
