/* Describing, verifying and exporting checkpoints, also while a run is saving and pruning them.
 * Public. Calls block, may come from any thread, and work in TAKT_FILE_SCRATCH_BYTES of the
 * caller's memory, which is the caller's again on return. docs/checkpoints.md has the format. */
#ifndef TAKT_CHECKPOINT_H
#define TAKT_CHECKPOINT_H

#include "takt_llama_shape.h"
#include "takt_manifest.h"

#ifdef __cplusplus
extern "C" {
#endif

/* One step's folder, or a model folder. It and all that it points to last only for the call. */
typedef struct takt_inspection {
    const char *path;
    bool is_model;
    takt_checkpoint_state state;
    uint64_t step;
    const char *problem; /* unless whole: what is wrong, naming the file; else null */

    /* The rest is null or zero unless it is whole. */
    const takt_checkpoint_info *info; /* null for a model */
    const takt_llama_shape *shape;    /* null for a model of no known family */
    const char *dtype;                /* "fp32", "bf16", "fp16" or "mixed" */
    uint32_t files;                   /* of tensors */
    uint64_t bytes;                   /* in those files */
    uint32_t tensors;
    uint64_t parameters;
} takt_inspection;

typedef void takt_inspection_visitor(void *context, const takt_inspection *inspection);

/* `path` is a checkpoint folder, one step's folder or a model folder. Reads every byte and calls
 * `visit` for each checkpoint, newest first, then for each unfinished one. A model has no
 * checksums; its structure is checked, and that its weights are finite.
 * Afterwards returns TAKT_DAMAGED if anything was damaged, else the failure of one that is
 * unreadable, else TAKT_INVALID if one is newer or none is whole. */
takt_status takt_checkpoint_inspect(const char *path, void *scratch, size_t scratch_bytes,
                                    takt_inspection_visitor *visit, void *context,
                                    takt_error *error);

/* Reads only a manifest: that of `step`, or with 0 the newest that can be read. `path` is as above;
 * a model folder is TAKT_END. `shape` may be null, and else the model must be of a known family. */
takt_status takt_checkpoint_peek(const char *path, uint64_t step, void *scratch,
                                 size_t scratch_bytes, takt_checkpoint_info *info,
                                 takt_llama_shape *shape, takt_error *error);

/* Verifies a checkpoint in `path`, a checkpoint folder or one step's, and writes its weights to
 * `out_folder` as model.safetensors, with the model's own config.json and other files. The folder
 * is created if need be, and refused if it holds a model. The weights appear last and at once, so a
 * power cut leaves either a whole model or a folder that can be exported to again. Adapters become
 * a PEFT folder in the same way, unless they are merged. For GGUF, `out_folder` is a new file.
 * `result` may be null. */
takt_status takt_checkpoint_export(const char *path, const char *out_folder,
                                   const takt_export_settings *settings, void *scratch,
                                   size_t scratch_bytes, takt_export_result *result,
                                   takt_error *error);

#ifdef __cplusplus
}
#endif
#endif
