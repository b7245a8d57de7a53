#include "io/checkpoint/export_gguf.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

#include "arena/blocks.h"
#include "io/checkpoint/export_folder.h"
#include "io/format/gguf_write.h"
#include "io/tensors/gguf_source.h"

#define FILE_TYPE_KEY "general.file_type"

enum {
    DERIVED_VECTORS = 2
};

/* One tensor of the file. */
typedef struct entry {
    takt_gguf_name stored;
    takt_tensor_shape shape;
    takt_weight_type type;
    const takt_stored_tensor *tensor; /* null for a derived vector */
    bool is_copied;
    const float *derived;
    takt_peft_pair pair; /* if it is the B of experts */
    /* It is one of two halves of the adapter of a joint, and without a tensor all zero. */
    bool is_half, is_b;
} entry;

typedef struct plan {
    const takt_gguf_export *export;
    takt_words architecture;
    takt_gguf *keys; /* null for adapters alone */
    entry *entries;
    uint32_t count;
    bool has_new_type; /* most matrices have */
    float *derived;

    uint64_t run_values; /* at least any row's */
    float *values;       /* of one run */
    char *narrowed;      /* of two */
} plan;

/* What goes into the file. */

static void add(plan *self, takt_gguf_name stored, const takt_stored_tensor *tensor, bool is_copied)
{
    takt_weight_type type = is_copied ? tensor->planes[TAKT_PLANE_WEIGHT]->type
                            : tensor->shape.dimensions == 1 || stored.is_fp32
                                ? TAKT_WEIGHT_FP32
                                : takt_element_type(self->export->element);
    self->entries[self->count++] =
        (entry){stored, tensor->shape, type, tensor, .is_copied = is_copied};
    self->run_values = takt_max(self->run_values, tensor->shape.columns);
}

static takt_status refuse_name(const char *name, takt_error *error)
{
    return takt_fail(error, TAKT_INVALID, "GGUF has no name for %s; use --format safetensors",
                     name);
}

/* Where the model's file joins two matrices, llama.cpp takes one adapter for both. That has twice
 * the rank: one A lies below the other, and each B has its own half of the columns. */
static void add_to_joint(plan *self, takt_gguf_name base, takt_peft_pair pair)
{
    const uint32_t rank = pair.a->shape.rows;
    takt_gguf_name names[2] = {{.joint = base.joint}, {.joint = base.joint}};
    (void)snprintf(names[0].name.text, sizeof names[0].name.text, "%.56s.lora_a",
                   base.joint.name.text);
    (void)snprintf(names[1].name.text, sizeof names[1].name.text, "%.56s.lora_b",
                   base.joint.name.text);
    entry *four = self->entries;
    while (four < self->entries + self->count &&
           strcmp(four->stored.name.text, names[0].name.text) != 0) {
        four++;
    }
    for (uint32_t i = 0; i < 4 && four + i == self->entries + self->count; i++) {
        const bool is_b = i >= 2;
        names[is_b].joint.part = i % 2;
        add(self, names[is_b], pair.a, false);
        four[i].tensor = NULL;
        four[i].is_half = true;
        four[i].is_b = is_b;
        four[i].shape = is_b ? (takt_tensor_shape){2, base.joint.rows[i % 2], rank} : pair.a->shape;
    }
    four[base.joint.part].tensor = pair.a;
    four[base.joint.part + 2].tensor = pair.b;
    four[base.joint.part + 2].stored.tiled_rows = base.tiled_rows;
}

/* Of the weight whose name is the start and the leaf. */
static takt_status list_adapter(plan *self, takt_lora_name start, const char *leaf,
                                takt_error *error)
{
    const takt_gguf_terms *terms = self->export->terms;
    char weight[TAKT_TENSOR_NAME_BYTES + 32];
    (void)snprintf(weight, sizeof weight, "%.*s%s.weight", (int)start.length, start.text, leaf);
    takt_gguf_name base = {0};
    takt_peft_pair pair = takt_peft_find(self->export->weights, weight);
    if (!terms->name(terms->context, weight, &base) || !pair.a) {
        return refuse_name(weight, error);
    }
    if (base.is_tied) {
        return takt_fail(error, TAKT_INVALID,
                         "llama.cpp cannot apply an adapter to %s, which is tied to the "
                         "embedding; use --merge",
                         weight);
    }
    if (self->export->base && takt_source_has(self->export->base, base.joint.name.text)) {
        add_to_joint(self, base, pair);
        return TAKT_OK;
    }
    takt_gguf_name a = {.depth = base.depth, .tiled_columns = base.tiled_columns};
    takt_gguf_name b = base;
    b.tiled_columns = (takt_tiling){0};
    (void)snprintf(a.name.text, sizeof a.name.text, "%.56s.lora_a", base.name.text);
    (void)snprintf(b.name.text, sizeof b.name.text, "%.56s.lora_b", base.name.text);
    add(self, a, pair.a, false);
    add(self, b, pair.b, false);
    if (base.depth > 0) {
        entry *last = &self->entries[self->count - 1];
        last->shape =
            (takt_tensor_shape){2, base.depth * pair.outputs, pair.b->shape.columns / base.depth};
        last->pair = pair;
    }
    return TAKT_OK;
}

static takt_status list_adapters(plan *self, takt_error *error)
{
    takt_status status = TAKT_OK;
    for (takt_peft_pair pair = {0};
         status == TAKT_OK && takt_peft_next(self->export->weights, &pair);) {
        takt_lora_name experts = takt_lora_parent(pair.module);
        if (takt_peft_is_shared(pair)) {
            status = list_adapter(self, experts, "." TAKT_LORA_GATE, error);
            status =
                status == TAKT_OK ? list_adapter(self, experts, "." TAKT_LORA_UP, error) : status;
        } else {
            status = list_adapter(self, pair.module, "", error);
        }
    }
    return status;
}

/* A merge keeps the model's own tensors as they are, but for those with adapters. */
static takt_status list_weights(plan *self, takt_error *error)
{
    const takt_gguf_export *export = self->export;
    const takt_gguf_terms *terms = export->terms;
    uint64_t values[2] = {0}; /* written anew, and copied */
    for (const takt_stored_tensor *tensor = export->weights->catalog.first; tensor;
         tensor = tensor->next) {
        bool is_copied =
            export->adapted && !takt_peft_find(export->adapted->adapter, tensor->name).a;
        takt_gguf_name stored = {0};
        if (!terms->name(terms->context, tensor->name, &stored)) {
            if (!is_copied) {
                return refuse_name(tensor->name, error);
            }
            (void)snprintf(stored.name.text, sizeof stored.name.text, "%.63s", tensor->name);
        }
        add(self, stored, tensor, is_copied);
        values[is_copied] += takt_rectangle_elements(takt_rectangle_whole(tensor->shape));
    }
    self->has_new_type = values[0] > values[1];
    for (uint32_t i = 0; !export->adapted && i < DERIVED_VECTORS; i++) {
        entry *last = &self->entries[self->count];
        float *derived = self->derived + (size_t)i * TAKT_GGUF_DERIVED_VALUES;
        last->shape = (takt_tensor_shape){
            1, 1, terms->derive(terms->context, i, &last->stored.name, derived)};
        last->derived = derived;
        self->count += last->shape.columns > 0;
    }
    return TAKT_OK;
}

static takt_status make_plan(plan *self, takt_arena *scratch, takt_error *error)
{
    const takt_gguf_export *export = self->export;
    takt_json keys = {0};
    takt_status status = TAKT_OK;
    if (!export->lora) {
        status = takt_gguf_open(&self->keys, export->disk, export->keys, scratch, error);
        status = status == TAKT_OK ? takt_gguf_as_json(self->keys, scratch, &keys, error) : status;
    }
    if (status == TAKT_OK) {
        status = export->terms->begin(export->terms->context, export->config, keys,
                                      &self->architecture, error);
        status = self->keys ? takt_input_blame(&self->keys->input, status, error) : status;
    }
    if (status != TAKT_OK) {
        return status;
    }
    uint64_t most = DERIVED_VECTORS;
    for (const takt_stored_tensor *at = export->weights->catalog.first; at; at = at->next) {
        most += export->lora ? 2 : 1;
    }
    self->entries = TAKT_SCRATCH(scratch, entry, most);
    self->derived =
        TAKT_SCRATCH(scratch, float, (uint64_t)DERIVED_VECTORS *TAKT_GGUF_DERIVED_VALUES);
    if (!self->entries || !self->derived) {
        return takt_scratch_exhausted(scratch, error);
    }
    status = export->lora ? list_adapters(self, error) : list_weights(self, error);
    self->values = TAKT_SCRATCH(scratch, float, self->run_values);
    self->narrowed = TAKT_SCRATCH(scratch, char, 2 * self->run_values * sizeof(float));
    if (status == TAKT_OK && (!self->values || !self->narrowed)) {
        return takt_scratch_exhausted(scratch, error);
    }
    return status;
}

/* The file's bytes. */

static void copy(const plan *self, takt_gguf_output *output, const takt_input *input,
                 uint64_t offset, uint64_t bytes)
{
    takt_gguf_copy(output, input, offset, bytes, self->narrowed,
                   2 * self->run_values * sizeof(float));
}

static bool is_kept(const plan *self, const takt_gguf_value *value)
{
    return strncmp(value->key, "split.", strlen("split.")) != 0 &&
           !(self->has_new_type && strcmp(value->key, FILE_TYPE_KEY) == 0);
}

static void put_model_keys(const plan *self, takt_gguf_output *output)
{
    static const uint8_t file_types[] = {
        [TAKT_ELEMENT_F32] = 0, [TAKT_ELEMENT_F16] = 1, [TAKT_ELEMENT_BF16] = 32};
    const takt_gguf_value *const end = self->keys->values + self->keys->value_count;
    uint64_t count = self->has_new_type;
    for (const takt_gguf_value *value = self->keys->values; value < end; value++) {
        count += is_kept(self, value);
    }
    takt_gguf_put_start(output, self->count, count);
    for (const takt_gguf_value *value = self->keys->values; value < end; value++) {
        if (is_kept(self, value)) {
            copy(self, output, &self->keys->input, value->start, value->end - value->start);
        }
    }
    if (self->has_new_type) {
        takt_gguf_put_unsigned(output, FILE_TYPE_KEY, file_types[self->export->element]);
    }
}

static void put_adapter_keys(const plan *self, takt_gguf_output *output)
{
    const takt_lora *lora = self->export->lora;
    uint32_t halves = 0;
    for (uint32_t i = 0; i < self->count; i++) {
        halves += self->entries[i].is_half;
    }
    takt_gguf_put_start(output, self->count - halves / 2, 4);
    takt_gguf_put_string(output, "general.architecture", self->architecture.text);
    takt_gguf_put_string(output, "general.type", "adapter");
    takt_gguf_put_string(output, "adapter.type", "lora");
    /* llama.cpp divides this by the rank, also for an adapter that is rank-stabilised. */
    takt_gguf_put_float(output, "adapter.lora.alpha", (float)(takt_lora_scale(lora) * lora->rank));
}

static void put_header(const plan *self, takt_gguf_output *output)
{
    output->alignment = self->keys ? self->keys->alignment : TAKT_GGUF_ALIGNMENT;
    (self->keys ? put_model_keys : put_adapter_keys)(self, output);
    for (const entry *each = self->entries; each < self->entries + self->count; each++) {
        takt_tensor_shape shape = each->shape;
        if (each->is_half) {
            shape.rows += (++each)->shape.rows;
            shape.columns *= each->is_b ? 2 : 1;
        }
        takt_gguf_list_tensor(output, each->stored.name.text, shape, each->stored.depth,
                              each->type);
    }
    takt_gguf_pad(output);
}

/* llama.cpp has one alpha, which it divides by each adapter's own rank. So B makes up for that. */
static takt_status read_experts_b(const plan *self, const entry *each, uint64_t row, uint64_t rows,
                                  takt_error *error)
{
    const takt_lora *lora = self->export->lora;
    const takt_lora own = takt_lora_of_module(*lora, each->pair.module);
    const uint32_t outputs = each->pair.outputs;
    takt_status status = TAKT_OK;
    for (uint64_t done = 0; status == TAKT_OK && done < rows;) {
        takt_rectangle part = {(uint32_t)((row + done) % outputs), .columns = each->shape.columns};
        part.rows = (uint32_t)takt_min(outputs - part.row, rows - done);
        status = takt_peft_read_b(self->export->weights, each->pair, each->stored.depth,
                                  (uint32_t)((row + done) / outputs), part,
                                  self->values + done * part.columns, error);
        done += part.rows;
    }
    float factor = (float)(takt_lora_scale(&own) * own.rank / (takt_lora_scale(lora) * lora->rank));
    for (uint64_t at = 0; at < rows * each->shape.columns; at++) {
        self->values[at] *= factor;
    }
    return status;
}

/* Rows in the model's order, merged and narrowed. */
static takt_status make_rows(const plan *self, const entry *each, uint64_t row, uint64_t rows,
                             void *narrowed, takt_error *error)
{
    const takt_gguf_export *export = self->export;
    const uint64_t first = row * each->shape.columns;
    const uint64_t count = rows * each->shape.columns;
    takt_status status = each->pair.b
                             ? read_experts_b(self, each, row, rows, error)
                             : takt_source_read(export->weights, each->tensor, TAKT_PLANE_WEIGHT,
                                                takt_rectangle_whole(each->shape), first, count,
                                                self->values, error);
    if (status == TAKT_OK && export->adapted) {
        status = takt_adapted_add(export->adapted, each->tensor, first, count, self->values, error);
    }
    /* llama.cpp divides alpha by the joint's rank. */
    for (uint64_t at = 0; each->is_b && at < count; at++) {
        self->values[at] *= 2;
    }
    if (status == TAKT_OK && !takt_element_narrow((takt_element)each->type, self->values, narrowed,
                                                  count, each->tensor->name, first)) {
        return takt_fail(error, TAKT_INVALID,
                         "tensor %s holds a value too large for %s; use --dtype fp32",
                         each->tensor->name, takt_element_flag(export->element));
    }
    return status;
}

/* Paired rows come from the two halves of their group in turn. */
static void put_matrix(const plan *self, const entry *each, takt_gguf_output *output)
{
    const uint64_t halves = each->stored.paired_rows ? 2 : 1;
    const uint64_t half_rows = halves == 2 ? each->stored.paired_rows / 2 : each->shape.rows;
    const uint64_t row_bytes =
        (uint64_t)each->shape.columns * takt_element_bytes((takt_element)each->type);
    for (uint64_t done = 0; output->status == TAKT_OK && done < each->shape.rows / halves;) {
        uint64_t within = done % half_rows;
        uint64_t rows = takt_min(half_rows - within, self->run_values / each->shape.columns);
        for (uint64_t half = 0; output->status == TAKT_OK && half < halves; half++) {
            output->status =
                make_rows(self, each, (done - within) * halves + half * half_rows + within, rows,
                          self->narrowed + half * rows * row_bytes, output->error);
        }
        for (uint64_t at = 0; at < rows * halves; at++) {
            takt_gguf_put(output, self->narrowed + (at % halves * rows + at / halves) * row_bytes,
                          row_bytes);
        }
        done += rows;
    }
}

/* A row at a time, for a matrix that is tiled or half of a joint's adapter. */
static void put_rearranged(const plan *self, const entry *each, takt_gguf_output *output)
{
    const takt_tiling rows = takt_tiling_undone(each->stored.tiled_rows);
    const takt_tiling columns = takt_tiling_undone(each->stored.tiled_columns);
    const uint64_t bytes = takt_element_bytes((takt_element)each->type);
    const uint64_t width = each->shape.columns;
    char *zeros = memset(self->narrowed + width * bytes, 0, width * bytes);
    const char *values = each->tensor ? self->narrowed : zeros;
    for (uint64_t row = 0; output->status == TAKT_OK && row < each->shape.rows; row++) {
        if (each->tensor) {
            output->status = make_rows(self, each, takt_tiled_place(rows, row), 1, self->narrowed,
                                       output->error);
        }
        takt_gguf_put(output, zeros,
                      each->is_b && each->stored.joint.part == 1 ? width * bytes : 0);
        for (uint64_t done = 0, run = 0; done < width; done += run) {
            run = takt_tiled_run(columns, done, width - done);
            takt_gguf_put(output, values + takt_tiled_place(columns, done) * bytes, run * bytes);
        }
        takt_gguf_put(output, zeros,
                      each->is_b && each->stored.joint.part == 0 ? width * bytes : 0);
    }
}

static void put_vector(const plan *self, const entry *each, takt_gguf_output *output)
{
    const takt_stored order = {.paired_rows = each->stored.paired_rows,
                               .tiled_rows = each->stored.tiled_rows};
    float *stored = (float *)(void *)self->narrowed;
    output->status = takt_source_read(self->export->weights, each->tensor, TAKT_PLANE_WEIGHT,
                                      takt_rectangle_whole(each->shape), 0, each->shape.columns,
                                      self->values, output->error);
    for (uint32_t i = 0; i < each->shape.columns; i++) {
        stored[takt_vector_place(i, order)] =
            each->stored.map ? each->stored.map->to_file(self->values[i]) : self->values[i];
    }
    takt_gguf_put(output, stored, each->shape.columns * sizeof(float));
}

static void put_tensor(const plan *self, const entry *each, takt_gguf_output *output)
{
    takt_source *source = self->export->weights;
    if (each->derived) {
        takt_gguf_put(output, each->derived, each->shape.columns * sizeof(float));
    } else if (each->is_copied) {
        takt_tensor_place place = takt_source_place(each->tensor);
        output->status = takt_source_use_file(source, place.file, output->error);
        copy(self, output, &source->files[place.file], place.offset, place.bytes);
    } else if (each->shape.dimensions == 1) {
        put_vector(self, each, output);
    } else if (each->is_half || each->stored.tiled_rows.size || each->stored.tiled_columns.size) {
        put_rearranged(self, each, output);
    } else {
        put_matrix(self, each, output);
    }
    if (!each->is_half || each->stored.joint.part == 1) {
        takt_gguf_pad(output);
    }
}

/* Putting it in place. */

typedef struct destination {
    char folder[TAKT_PATH_BYTES];
    char partial[TAKT_PATH_BYTES];
} destination;

static takt_status refuse_existing(const takt_gguf_export *export, takt_error *error)
{
    bool exists = false;
    takt_status status = takt_access_exists(export->disk, "", export->path, &exists, error);
    if (exists) {
        return takt_fail(error, TAKT_INVALID,
                         "%s exists, and this export is one GGUF file; name a new file, or remove "
                         "that first",
                         export->path);
    }
    return status;
}

/* The lock on the unfinished file keeps two exports from sharing it. *lock is a handle, or less
 * than 0. */
static takt_status lock_partial(const takt_gguf_export *export, const destination *place, int *lock,
                                takt_error *error)
{
    *lock = TAKT_ACCESS(export->disk, open, place->partial, 0);
    if (*lock < 0 || TAKT_ACCESS(export->disk, lock, *lock) != -EWOULDBLOCK) {
        return TAKT_OK;
    }
    return takt_fail(error, TAKT_INVALID,
                     "another export is writing %s; wait for it, or name another file",
                     export->path);
}

static void unlock(const takt_gguf_export *export, int lock)
{
    if (lock >= 0) {
        (void)TAKT_ACCESS(export->disk, close, lock);
    }
}

/* Also removes what an export that was killed has left. */
static takt_status check_place(const takt_gguf_export *export, destination *place, uint64_t bytes,
                               takt_error *error)
{
    const char *slash = strrchr(export->path, '/');
    const char *name = slash ? slash + 1 : export->path;
    int length = snprintf(place->partial, sizeof place->partial, "%s.partial", export->path);
    if (length < 0 || length >= TAKT_PATH_BYTES) {
        return takt_fs_fail(error, -ENAMETOOLONG, "export to", export->path);
    }
    if (!name[0] || takt_is_run_entry(name)) {
        return takt_fail(error, TAKT_INVALID,
                         "this export is one GGUF file, which cannot be named \"%s\"; use a name "
                         "such as model.gguf",
                         export->path);
    }
    (void)snprintf(place->folder, sizeof place->folder, "%.*s",
                   slash ? (int)takt_max(1, (uint64_t)(slash - export->path)) : 1,
                   slash ? export->path : ".");
    int lock = -1;
    takt_status status = refuse_existing(export, error);
    status = status == TAKT_OK ? lock_partial(export, place, &lock, error) : status;
    if (status == TAKT_OK && lock >= 0) {
        status = takt_access_remove(export->disk, "", place->partial, error);
    }
    unlock(export, lock);
    takt_export_folder folder = {
        .copier.disk = export->disk, .path = place->folder, .run = export->run};
    return status == TAKT_OK ? takt_export_folder_check(&folder, bytes, error) : status;
}

static takt_status write_file(const plan *self, const destination *place, uint64_t bytes,
                              takt_error *error)
{
    const takt_gguf_export *export = self->export;
    takt_writer writer = {0};
    takt_gguf_output output = {&writer, .error = error};
    int lock = -1;
    output.status = takt_writer_open(&writer, export->disk, place->partial, bytes, error);
    takt_error busy;
    if (lock_partial(export, place, &lock, &busy) != TAKT_OK) {
        takt_writer_abandon(&writer);
        unlock(export, lock);
        *error = busy;
        return busy.status;
    }
    put_header(self, &output);
    for (uint32_t index = 0; output.status == TAKT_OK && index < self->count; index++) {
        put_tensor(self, &self->entries[index], &output);
    }
    takt_status status =
        output.status == TAKT_OK ? takt_writer_finish(&writer, NULL, error) : output.status;
    takt_writer_abandon(&writer);
    status = status == TAKT_OK ? refuse_existing(export, error) : status;
    if (status == TAKT_OK) {
        status = takt_access_rename(export->disk, "", place->partial, export->path, error);
    }
    if (status != TAKT_OK) {
        (void)takt_access_remove(export->disk, "", place->partial, &busy);
    }
    unlock(export, lock);
    return status == TAKT_OK ? takt_access_sync_folder(export->disk, place->folder, error) : status;
}

static takt_status write_in_place(const plan *self, destination *place, uint64_t *bytes,
                                  takt_error *error)
{
    takt_disk *disk = self->export->disk;
    takt_gguf_output counted = {.error = error};
    put_header(self, &counted);
    *bytes = counted.bytes + counted.data_bytes;
    takt_status status = check_place(self->export, place, *bytes, error);
    if (status != TAKT_OK) {
        return status;
    }
    uint32_t existed = (uint32_t)TAKT_ACCESS(disk, existing_length, place->folder);
    int result = TAKT_ACCESS(disk, make_folders, place->folder);
    status = result < 0 ? takt_fs_fail(error, result, "create the folder", place->folder)
                        : write_file(self, place, *bytes, error);
    if (status != TAKT_OK) {
        takt_fs_unmake_folders(takt_access_begin(disk), place->folder, existed);
        (void)takt_access_end(disk, 0);
    }
    return status;
}

takt_status takt_gguf_export_write(const takt_gguf_export *export, takt_arena scratch,
                                   uint64_t *bytes, takt_error *error)
{
    plan self = {export, .run_values = TAKT_VISIT_VALUES};
    destination *place = TAKT_SCRATCH(&scratch, destination, 1);
    if (!place) {
        return takt_scratch_exhausted(&scratch, error);
    }
    takt_status status = make_plan(&self, &scratch, error);
    status = status == TAKT_OK ? write_in_place(&self, place, bytes, error) : status;
    takt_gguf_close(self.keys);
    return status;
}
