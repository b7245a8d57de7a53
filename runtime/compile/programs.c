#include "runtime/compile/programs.h"

#include <string.h>

#include "runtime/model/config.h"

static uint32_t count_programs(const takt_config *config)
{
    return 1U + (TAKT_WITH_EVALUATION && config->evaluation.read && !config->evaluates_only);
}

/* Each program is the model under some configuration. The one after the step evaluates. */
static takt_config config_of(const takt_config *local, uint32_t program)
{
    takt_config config = *local;
    if (program > 0) {
        config.evaluates_only = true;
        /* The estimated costs order the transfers, and must not differ between ranks. */
        config.threads = 1;
    }
    return config;
}

takt_status takt_programs_scratch_bytes(const takt_config *local, uint64_t *bytes,
                                        takt_error *error)
{
    *bytes = count_programs(local) * sizeof(takt_plan_program) + TAKT_BLOCK_OVERHEAD;
    for (uint32_t i = 1; i < count_programs(local); i++) {
        takt_config config = config_of(local, i);
        takt_graph counts;
        takt_status status = takt_describe_count(&counts, &config, error);
        if (status != TAKT_OK) {
            return status;
        }
        *bytes += sizeof(takt_description) + sizeof(takt_step_plan) + config.pp * sizeof(uint64_t) +
                  3 * TAKT_BLOCK_OVERHEAD + takt_describe_scratch_bytes(&counts) +
                  takt_plan_scratch_bytes(&counts, config.pp, config.microbatch_count,
                                          takt_config_may_move(&config));
    }
    return TAKT_OK;
}

static bool has_same_weights(const takt_description *own, const takt_description *step)
{
    bool same = own->graph.weight_count == step->graph.weight_count;
    for (uint32_t i = 0; same && i < own->graph.weight_count; i++) {
        same = strcmp(own->weights[i].name, step->weights[i].name) == 0 &&
               memcmp(&own->weights[i].part, &step->weights[i].part, sizeof(takt_rectangle)) == 0 &&
               own->weights[i].type == step->weights[i].type &&
               own->graph.weights[i].layer == step->graph.weights[i].layer;
    }
    return same;
}

/* Gives the constants the step's numbers. False if the step lacks one. */
static bool share_constants(takt_description *own, const takt_description *step)
{
    for (uint32_t i = 0; i < own->graph.tensor_count; i++) {
        takt_graph_tensor *tensor = &own->graph.tensors[i];
        if (tensor->role != TAKT_ROLE_CONSTANT) {
            continue;
        }
        const char *name = own->constants[tensor->index].name;
        uint32_t index = 0;
        while (index < step->graph.constant_count &&
               strcmp(step->constants[index].name, name) != 0) {
            index++;
        }
        if (index == step->graph.constant_count || step->constants[index].bytes != tensor->bytes) {
            return false;
        }
        tensor->index = index;
    }
    own->constants = step->constants;
    own->graph.constant_count = step->graph.constant_count;
    return true;
}

static takt_status describe(takt_plan *plan, uint32_t index, takt_error *error)
{
    takt_arena *scratch = &plan->scratch;
    takt_plan_program *program = &plan->programs[index];
    program->description = index ? TAKT_SCRATCH(scratch, takt_description, 1) : &plan->description;
    program->step = index ? TAKT_SCRATCH(scratch, takt_step_plan, 1) : &plan->step;
    if (!program->description || !program->step) {
        return takt_scratch_exhausted(scratch, error);
    }
    takt_config config = config_of(&plan->config, index);
    takt_status status = takt_describe(program->description, &config, scratch, error);
    if (status == TAKT_OK) {
        status = takt_describe_check_ranks(program->description, &config, scratch, error);
    }
    if (status == TAKT_OK && index > 0 &&
        !(has_same_weights(program->description, &plan->description) &&
          share_constants(program->description, &plan->description))) {
        return takt_fail(error, TAKT_INVALID,
                         "without dropout, as it is evaluated, the model has other weights or more "
                         "constants; declare the same ones whatever the dropout is");
    }
    return status;
}

takt_status takt_programs_describe(takt_plan *plan, takt_error *error)
{
    plan->program_count = count_programs(&plan->config);
    plan->programs = TAKT_SCRATCH(&plan->scratch, takt_plan_program, plan->program_count);
    takt_status status = plan->programs ? TAKT_OK : takt_scratch_exhausted(&plan->scratch, error);
    for (uint32_t i = 0; status == TAKT_OK && i < count_programs(&plan->config); i++) {
        status = describe(plan, i, error);
    }
    return status;
}
