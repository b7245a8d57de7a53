/* A night of which no process is unsealed when the site's data is first opened. */
#ifndef TAKT_RUN_NIGHT_SEALED_H
#define TAKT_RUN_NIGHT_SEALED_H

#include "runtime/app/run/night.h"
#include "takt_seal.h"

typedef struct night_sealing {
    takt_seal_settings settings; /* the parts, the profile and the log */
    bool is_init;                /* this process is /init */
    uint32_t timeout_ms;         /* as for supervisor_open */
    /* As a supervision's, with the night as its context. May be null. */
    takt_status (*watch)(void *context, bool has_failed, takt_error *error);
} night_sealing;

/* From night_open to night_conclude. The seal lets no process start, so every rank is forked
 * before it; the first then gathers and concludes, and this process only watches. */
takt_status night_pass_sealed(night_run *night, const night_sealing *sealing, takt_error *error);

#endif
