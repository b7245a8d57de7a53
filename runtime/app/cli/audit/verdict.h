/* Comparing a replay with what the run recorded, and saying what came of it. */
#ifndef TAKT_CLI_AUDIT_VERDICT_H
#define TAKT_CLI_AUDIT_VERDICT_H

#include "runtime/app/cli/audit/past.h"
#include "runtime/app/run/loop.h"

/* Of the latest step: "loss" or "grad_norm", or null if both have the bits of the record. */
const char *verdict_of_step(const run_past *past, const takt_statistics *replayed);

/* `replay` has ended at a step that differs, or with the digests of the last. `tokens` may be null.
 * TAKT_DAMAGED if anything differs. */
takt_status verdict_print(const run_past *past, const rank_report *replay, const char *tokens,
                          bool json, takt_error *error);

#endif
