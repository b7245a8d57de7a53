/* The versions in a night's folder, and the link to the one being served. A version is whole before
 * it gets its number, and loses that before any of its files. */
#ifndef TAKT_RUNTIME_TUNE_VERSIONS_H
#define TAKT_RUNTIME_TUNE_VERSIONS_H

#include "runtime/tune/files.h"
#include "takt_lora.h"

#define TAKT_CURRENT_NAME "current"
#define TAKT_VERSIONS_NAME "versions"

/* Beside the files that a server reads. */
#define TAKT_VERSION_NAME "takt-version"   /* a takt_version */
#define TAKT_SEEN_NAME "takt-seen"         /* the hashes of the examples that it has had, rising */
#define TAKT_BASELINE_NAME "takt-baseline" /* takt_baseline, for each of the guard's examples */

typedef struct takt_version {
    uint64_t number; /* from 1; 0 stands for the model alone */
    uint64_t parent; /* that it was trained from */
    uint64_t model;  /* the identity of the model's tensors */
    takt_lora_record lora;
} takt_version;

typedef struct takt_baseline {
    uint64_t hash;
    double loss;
} takt_baseline;

/* All of these take the night's folder. This one makes it ready, once it is locked. */
takt_status takt_versions_open(const takt_folder *out, takt_error *error);

takt_folder takt_version_folder(const takt_folder *out, uint64_t number);

/* TAKT_END if there is no such version. */
takt_status takt_version_read(const takt_folder *out, uint64_t number, takt_arena scratch,
                              takt_version *version, takt_error *error);

/* All zero if none is. */
takt_status takt_version_read_served(const takt_folder *out, takt_arena scratch,
                                     takt_version *version, takt_error *error);

/* The highest number below `limit`, or 0. */
takt_status takt_versions_last(const takt_folder *out, uint64_t limit, uint64_t *number,
                               takt_error *error);

/* Gives an empty folder for the version's files, and makes that the version. */
takt_status takt_version_begin(const takt_folder *out, uint64_t number, takt_folder *draft,
                               takt_error *error);
takt_status takt_version_commit(const takt_folder *out, const takt_version *version,
                                takt_error *error);

/* Atomic and durable. With 0, none is served. */
takt_status takt_version_serve(const takt_folder *out, uint64_t number, takt_error *error);

/* Keeps `count`: the served one, its parent, and then the newest. */
takt_status takt_versions_prune(const takt_folder *out, const takt_version *served, uint32_t count,
                                takt_error *error);

#endif
