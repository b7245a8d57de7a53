/* A PEFT folder. The input is adapter_config.json, and then adapter_model.safetensors. */
#include "io/tensors/peft.h"
#include "runtime/model/targets.h"
#include "test/fuzz/fuzz.h"

void fuzz_one(fuzz_bytes input)
{
    fuzz_write(fuzz_path(NULL, TAKT_ADAPTER_NAME), fuzz_next_part(&input));
    fuzz_write(fuzz_path(NULL, TAKT_ADAPTER_WEIGHTS_NAME), fuzz_as_safetensors(input));
    takt_source *source = NULL;
    takt_lora_record *record = fuzz_memory(sizeof *record);
    takt_error error = {0};
    takt_arena *arena = fuzz_arena();
    if (!fuzz_accepted(takt_source_open_peft(&source, NULL, fuzz_path(NULL, "."),
                                             input.count % 2 == 0, record, arena, &error),
                       &error)) {
        FUZZ_REQUIRE(!source && arena->used == 0);
        return;
    }
    /* What is accepted must be settings that a run takes. */
    takt_lora lora = takt_lora_of(record);
    FUZZ_REQUIRE(lora.rank > 0 && lora.rank <= TAKT_LORA_MAX_RANK && takt_lora_scale(&lora) > 0);
    FUZZ_REQUIRE(takt_targets_check_settings(&lora, &error) == TAKT_OK);
    takt_targets targets = {.lora = lora};
    for (takt_peft_pair pair = {0}; takt_peft_next(source, &pair);) {
        (void)takt_targets_take(&targets, pair.module, false);
    }
    (void)fuzz_accepted(takt_targets_check(&targets, &error), &error);
    (void)fuzz_accepted(takt_peft_claim_copies(source, source, &error), &error);
    fuzz_read_tensors(source);
    takt_source_close(source);
}
