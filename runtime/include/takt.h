/* takt: pipeline training in one block of memory whose size is known before it starts.
 *
 *     takt_config config = takt_config_default();     then set the model, the batch, the data
 *     takt_compile(&plan, &config, scratch, ...);     once, the same on every rank
 *     takt_measure(plan, rank, &usage);               the exact size
 *     takt_init(&runtime, plan, &place, &error);      nothing is allocated after this
 *     takt_load, takt_step ..., takt_save, takt_close
 *
 * The library never allocates, forks, exits, prints or handles a signal, and has no globals.
 * One thread uses a runtime at a time, and callbacks run on that thread, inside takt's calls,
 * unless takt_data.h says otherwise.
 * Each header below says who owns what, and what a failure leaves behind.
 * Structs grow at the end, so start them from takt_config_default() or from zero. */
#ifndef TAKT_H
#define TAKT_H

#include "takt_checkpoint.h"
#include "takt_dataset.h"
#include "takt_experts.h"
#include "takt_frozen.h"
#include "takt_history.h"
#include "takt_line_log.h"
#include "takt_llama.h"
#include "takt_math.h"
#include "takt_meeting.h"
#include "takt_memory.h"
#include "takt_page.h"
#include "takt_report.h"
#include "takt_runtime.h"
#include "takt_seal.h"
#include "takt_tune.h"
#include "takt_weight_map.h"

#endif
