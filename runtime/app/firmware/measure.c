/* Run by make where the target's programs can run. It plans as the firmware will, so that what the
 * firmware would refuse at boot stops the build, and prints the arena's size as a header. */
#include <inttypes.h>
#include <stdio.h>
#include <unistd.h>

#include "runtime/app/firmware/firmware.h"

enum {
    REFUSED = 3 /* unlike a shell's status for a program that it cannot run */
};

/* Frozen weights stay as they are stored, so their plan needs the file, which may be only on the
 * target. */
static bool lacks_model(const firmware_run *run)
{
    const char *model = takt_start_from_header().model_folder;
    return model && takt_config_freezes_model(&run->config) && access(model, F_OK) != 0;
}

int main(void)
{
    static firmware_run run;
    takt_error error;
    /* A night is planned for whatever model and data it finds. */
    if (IS_NIGHT) {
        return 0;
    }
    takt_status status = run_configure(&run, &error);
    if (status == TAKT_OK && lacks_model(&run)) {
#ifdef TAKT_ARENA_BYTES
        log_line(TAKT_LOG_NOTICE,
                 "TAKT_MODEL_DIR is not on this machine, so the plan is first checked at boot");
        return 0;
#else
        status = refuse(
            &error, "the arena depends on how TAKT_MODEL_DIR stores its weights, and it is not on "
                    "this machine; set TAKT_ARENA_BYTES as 'takt plan --format header' does");
#endif
    }
    if (status != TAKT_OK || run_compile(&run, false, &error) != TAKT_OK) {
        log_failure(&error);
        return REFUSED;
    }
    printf("#ifndef TAKT_ARENA_BYTES\n#define TAKT_ARENA_BYTES %" PRIu64 "\n#endif\n",
           run.compiled.arena_bytes);
    return 0;
}
