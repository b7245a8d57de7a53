/* Hugging Face folders, as people have them and as they break. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#include "io/tensors/model_folder.h"
#include "takt_llama.h"
#include "test/support/saving.h"
#include "test/support/test.h"

#define SIZES                                                                                      \
    "\"vocab_size\": 256, \"hidden_size\": 64, \"intermediate_size\": 176, "                       \
    "\"num_hidden_layers\": 4, \"num_attention_heads\": 4"
#define TIED "\"num_key_value_heads\": 2, \"tie_word_embeddings\": true"
#define LLAMA3                                                                                     \
    "\"factor\": 32.0, \"low_freq_factor\": 1.0, \"high_freq_factor\": 4, "                        \
    "\"original_max_position_embeddings\": 8192"
#define WEIGHTS "model.safetensors"
#define INDEX "model.safetensors.index.json"

typedef struct model {
    const char *folder;
    void *scratch;
    takt_llama_shape shape;
    takt_error error;
} model;

static model *empty_model(void)
{
    model *self = test_memory(sizeof *self);
    self->folder = test_folder();
    self->scratch = test_memory(TAKT_FILE_SCRATCH_BYTES);
    return self;
}

static void put_text(const model *self, const char *name, const char *text)
{
    saving_write_file(saving_path(self->folder, name), text, strlen(text));
}

static void put_link(const model *self, const char *name, const char *target)
{
    const char *path = saving_path(self->folder, name);
    (void)unlink(path);
    REQUIRE(symlink(realpath(target, test_memory(TAKT_PATH_BYTES)), path) == 0);
}

/* The data's bytes count up from 0. */
static void put_tensors(const model *self, const char *name, const char *header, size_t data_bytes)
{
    uint64_t length = strlen(header);
    char *bytes = test_memory(8 + length + data_bytes + 1);
    memcpy(bytes, &length, 8);
    char *data = stpcpy(bytes + 8, header);
    for (size_t i = 0; i < data_bytes; i++) {
        data[i] = (char)i;
    }
    saving_write_file(saving_path(self->folder, name), bytes, 8 + length + data_bytes);
}

/* Later keys win, so `more` can override the sizes. */
static const char *config_with(const char *more)
{
    char *text = test_memory(sizeof SIZES + strlen(more) + 4);
    (void)sprintf(text, "{" SIZES "%s%s}", more[0] ? ", " : "", more);
    return text;
}

static takt_status parse(model *self, const char *text)
{
    return takt_llama_shape_parse(text, self->scratch, TAKT_FILE_SCRATCH_BYTES, &self->shape,
                                  &self->error);
}

static takt_status read_with(model *self, const char *more)
{
    put_text(self, "config.json", config_with(more));
    return takt_llama_shape_read(self->folder, self->scratch, TAKT_FILE_SCRATCH_BYTES, &self->shape,
                                 &self->error);
}

/* Opens the folder, and reads the tensor if one is named. */
static takt_status load(model *self, const char *name, takt_tensor_shape shape, float *values)
{
    takt_arena scratch = takt_arena_over(self->scratch, TAKT_FILE_SCRATCH_BYTES);
    takt_source *source = NULL;
    const takt_stored_tensor *tensor = NULL;
    takt_rectangle whole = takt_rectangle_whole(shape);
    takt_status status =
        takt_source_open_model(&source, NULL, self->folder, &scratch, &self->error);
    if (status == TAKT_OK && name) {
        status = takt_source_find(source, name, TAKT_PLANE_WEIGHT, shape, &tensor, &self->error);
    }
    if (tensor) {
        status = takt_source_read(source, tensor, TAKT_PLANE_WEIGHT, whole, 0,
                                  takt_rectangle_elements(whole), values, &self->error);
    }
    takt_source_close(source);
    return status;
}

#define EXPECT_REFUSED(call, text) EXPECT_ERROR((call), TAKT_INVALID, &self->error, (text))
#define EXPECT_UNOPENED(text) EXPECT_REFUSED(load(self, NULL, (takt_tensor_shape){0}, NULL), (text))

TEST(the_fixtures_are_read)
{
    model *self = empty_model();
    takt_llama_shape *shape = &self->shape;
    for (int tied = 0; tied < 2; tied++) {
        REQUIRE_OK(
            takt_llama_shape_read(tied ? "test/data/fixture/tied/" : "test/data/fixture/untied",
                                  self->scratch, 2 << 20, shape, &self->error),
            &self->error);
        CU_ASSERT_EQUAL(shape->tied, tied);
    }
    CU_ASSERT(shape->layers == 4 && shape->hidden == 64 && shape->heads == 4 &&
              shape->kv_heads == 2 && shape->head_width == 16 && shape->ffn == 176 &&
              shape->vocab == 256 && shape->norm_epsilon == 1e-5 && !shape->has_padding);
}

TEST(missing_and_null_values_take_their_defaults)
{
    model *self = empty_model();
    const takt_llama_shape *shape = &self->shape;
    for (int nulls = 0; nulls < 2; nulls++) {
        const char *more =
            "\"num_key_value_heads\": null, \"head_dim\": null, \"rope_theta\": null,"
            "\"rope_scaling\": null, \"tie_word_embeddings\": null, "
            "\"rms_norm_eps\": null, \"mlp_bias\": null, \"bos_token_id\": null, "
            "\"unknown\": {\"hidden_size\": 1}";
        REQUIRE_OK(parse(self, config_with(nulls ? more : "")), &self->error);
        CU_ASSERT(shape->hidden == 64 && shape->kv_heads == 4 && shape->head_width == 16 &&
                  shape->norm_epsilon == 1e-6 && shape->rope_theta == 10000 && !shape->tied &&
                  shape->rope_factor == 0 && shape->has_begin == !nulls);
    }
    REQUIRE_OK(parse(self, config_with("\"pad_token_id\": -1, \"vocab_size\": 256.0")),
               &self->error);
    CU_ASSERT(shape->has_padding && shape->padding_token == 255);
}

TEST(each_family_has_its_own_defaults_which_survive_writing)
{
    static const struct {
        char keys[96];
        uint32_t kv_heads, head_width, positions, window;
        bool has_begin;
    } cases[] = {
        {"\"model_type\": \"llama\", \"sliding_window\": 8", 32, 2, 2048, 0, true},
        {"\"model_type\": \"mistral\"", 8, 2, 131072, 4096, true},
        {"\"model_type\": \"mistral\", \"sliding_window\": null, \"num_key_value_heads\": null", 32,
         2, 131072, 0, true},
        {"\"model_type\": \"qwen3\", \"sliding_window\": 8", 32, 128, 32768, 0, false},
    };
    model *self = empty_model();
    const takt_llama_shape *shape = &self->shape;
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        char text[TAKT_LLAMA_CONFIG_BYTES];
        (void)sprintf(text, "{" SIZES ", \"num_attention_heads\": 32, %.95s}", cases[i].keys);
        for (int pass = 0; pass < 2; pass++) {
            REQUIRE_OK(parse(self, text), &self->error);
            CU_ASSERT(
                shape->kv_heads == cases[i].kv_heads && shape->head_width == cases[i].head_width &&
                shape->max_positions == cases[i].positions &&
                shape->sliding_window == cases[i].window && shape->has_begin == cases[i].has_begin);
            takt_llama_shape_write(shape, text);
        }
    }
}

TEST(llama3_scaling_is_read_in_every_spelling_and_survives_writing)
{
    static const char spellings[][240] = {
        "\"rope_theta\": 500000, \"rope_scaling\": {\"rope_type\": \"llama3\", " LLAMA3 "}",
        "\"rope_theta\": 5e5, \"rope_scaling\": {\"type\": \"llama3\", " LLAMA3 "}",
        "\"rope_parameters\": {\"rope_theta\": 500000.0, \"rope_type\": \"llama3\", " LLAMA3 "}, "
        "\"eos_token_id\": [7, 8, 9], \"pad_token_id\": 0, \"head_dim\": 24"};
    model *self = empty_model();
    const takt_llama_shape *shape = &self->shape;
    char written[2][TAKT_LLAMA_CONFIG_BYTES];
    for (size_t i = 0; i < TAKT_COUNT_OF(spellings); i++) {
        for (int pass = 0; pass < 2; pass++) {
            REQUIRE_OK(parse(self, pass ? written[0] : config_with(spellings[i])), &self->error);
            CU_ASSERT(shape->rope_theta == 500000 && shape->rope_factor == 32 &&
                      shape->rope_low_frequency_factor == 1 &&
                      shape->rope_high_frequency_factor == 4 &&
                      shape->rope_original_positions == 8192);
            takt_llama_shape_write(shape, written[pass]);
        }
        CU_ASSERT_STRING_EQUAL(written[0], written[1]);
    }
    CU_ASSERT(shape->end_token_count == 3 && shape->end_tokens[2] == 9 && shape->has_padding &&
              shape->head_width == 24);
}

TEST(rotary_keys_overrule_each_other_as_in_transformers)
{
    static const struct {
        char keys[240];
        double theta;
        uint32_t positions;
    } cases[] = {
        {"\"rope_scaling\": {}, \"rope_parameters\": {\"rope_theta\": 5}", 5, 0},
        {"\"rope_theta\": 7, \"rope_parameters\": {\"rope_theta\": 5}", 5, 0},
        {"\"rope_scaling\": {\"type\": \"default\"}, \"rope_parameters\": {\"rope_theta\": 5}",
         10000, 0},
        {"\"original_max_position_embeddings\": 9, \"rope_scaling\": {\"type\": \"llama3\", " LLAMA3
         "}",
         10000, 9},
        {"\"rope_scaling\": {\"type\": \"llama3\", \"factor\": 2, \"low_freq_factor\": 1, "
         "\"high_freq_factor\": 4}",
         10000, 2048},
    };
    model *self = empty_model();
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        REQUIRE_OK(parse(self, config_with(cases[i].keys)), &self->error);
        CU_ASSERT_EQUAL(self->shape.rope_theta, cases[i].theta);
        CU_ASSERT_EQUAL(self->shape.rope_original_positions, cases[i].positions);
    }
}

TEST(what_would_change_the_result_is_refused_by_name)
{
    static const char cases[][2][64] = {
        {"\"model_type\": \"falcon\"", "model_type is \"falcon\""},
        {"\"model_type\": 7", "knows only \"llama\", \"mistral\", \"qwen2\""},
        {"\"model_type\": \"phi3\", \"resid_pdrop\": 0.1", "resid_pdrop is 0.1"},
        {"\"model_type\": \"gemma2\", \"use_bidirectional_attention\": true", "bidirectional"},
        {"\"model_type\": \"gemma2\", \"sliding_window\": null", "give a sliding_window"},
        {"\"model_type\": \"gemma3\"", "text_config is missing"},
        {"\"model_type\": \"qwen3\", \"layer_types\": [1, 1, 1, 1]", "layer_types is 1"},
        {"\"model_type\": \"qwen3\", \"layer_types\": []", "an item for each layer"},
        {"\"model_type\": \"granite\", \"logits_scaling\": 1e40", "logits_scaling"},
        {"\"model_type\": \"mistral\", \"sliding_window\": 0", "sliding_window is 0"},
        {"\"hidden_act\": \"gelu\"", "hidden_act is \"gelu\""},
        {"\"attention_bias\": 3", "attention_bias"},
        {"\"attention_dropout\": 0.1", "attention_dropout"},
        {"\"partial_rotary_factor\": 0.5", "partial_rotary_factor"},
        {"\"quantization_config\": {}", "quantization_config"},
        {"\"rope_scaling\": {\"type\": \"dynamic\", \"factor\": 2}", "\"dynamic\""},
        {"\"rope_parameters\": {\"rope_type\": \"longrope\"}", "short_factor"},
        {"\"rope_scaling\": {\"factor\": 2}", "rope_type"},
        {"\"rope_scaling\": {\"type\": \"llama3\"}", "factor is missing"},
        {"\"rope_scaling\": 2", "rope_scaling is 2"},
        {"\"rope_parameters\": {\"full_attention\": {}}", "nested"},
        {"\"rope_theta\": Infinity", "rope_theta is Infinity"},
        {"\"rms_norm_eps\": NaN", "rms_norm_eps is NaN"},
        {"\"configuration_files\": [\"config.4.json\"]", "configuration_files"},
        {"\"transformers_weights\": \"b.safetensors\"", "transformers_weights"},
        {"\"per_layer_config\": {\"0\": {}}", "per_layer_config"},
        {"\"attribute_map\": {\"a\": \"b\"}", "attribute_map"},
        {"\"auto_map\": {\"AutoModelForCausalLM\": \"a.B\"}", "auto_map"},
        {"\"architectures\": [\"LlamaForSequenceClassification\"]", "architectures"},
        {"\"is_causal\": false", "is_causal"},
        {"\"hidden_size\": null", "hidden_size is null"},
        {"\"hidden_size\": \"64\"", "hidden_size is \"64\""},
        {"\"hidden_size\": 64.5", "hidden_size is 64.5"},
        {"\"hidden_size\": 66", "4 does not divide hidden_size 66"},
        {"\"vocab_size\": 4000000000", "vocab_size is 4000000000"},
        {"\"num_key_value_heads\": 0", "num_key_value_heads is 0"},
        {"\"num_key_value_heads\": 3", "num_key_value_heads 3 does not divide"},
        {"\"head_dim\": 15", "even"},
        {"\"rms_norm_eps\": -1e-5", "rms_norm_eps"},
        {"\"tie_word_embeddings\": \"true\"", "true or false"},
        {"\"pad_token_id\": 256", "pad_token_id 256"},
        {"\"pad_token_id\": -257", "pad_token_id"},
    };
    model *self = empty_model();
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        EXPECT_REFUSED(read_with(self, cases[i][0]), cases[i][1]);
        CU_ASSERT(strstr(self->error.message, "/config.json: ") && self->shape.layers == 0);
    }
    takt_llama_shape fresh = {.layers = 1, .hidden = 64, .heads = 8, .kv_heads = 3, .vocab = 2};
    EXPECT_REFUSED(takt_llama_shape_complete(&fresh, &self->error), "--ffn is 0");
    fresh.ffn = 1;
    EXPECT_REFUSED(takt_llama_shape_complete(&fresh, &self->error),
                   "--kv-heads 3 does not divide --heads 8");
}

TEST(weights_must_match_the_config)
{
    model *self = empty_model();
    put_link(self, WEIGHTS, "test/data/fixture/tied/" WEIGHTS);
    REQUIRE_OK(read_with(self, TIED), &self->error);
    EXPECT_REFUSED(read_with(self, "\"num_key_value_heads\": 2"), "lm_head.weight is missing");
    EXPECT_REFUSED(read_with(self, TIED ", \"num_hidden_layers\": 5"), "model.layers.4.");
    EXPECT_REFUSED(read_with(self, TIED ", \"num_hidden_layers\": 3"), "would be lost");
    EXPECT_REFUSED(
        read_with(self, TIED ", \"intermediate_size\": 128"),
        "gate_proj.weight has the shape [176, 64], but the model needs the shape [128, 64]");
}

static takt_status check_model(model *self, const char *config)
{
    takt_llama llama;
    takt_model planned;
    REQUIRE_OK(parse(self, config), &self->error);
    REQUIRE_OK(takt_llama_model(&planned, &llama, &self->shape, &self->error), &self->error);
    takt_arena scratch = takt_arena_over(self->scratch, TAKT_FILE_SCRATCH_BYTES);
    takt_source *source = NULL;
    REQUIRE_OK(takt_source_open_model(&source, NULL, self->folder, &scratch, &self->error),
               &self->error);
    takt_status status =
        planned.accept_folder(planned.context, source, false, scratch.base + scratch.used,
                              scratch.capacity - scratch.used, &self->error);
    takt_source_close(source);
    return status;
}

TEST(weights_go_only_into_the_llama_that_their_folder_means)
{
    model *self = empty_model();
    const char *planned = config_with(TIED ", \"model_type\": \"llama\"");
    put_link(self, WEIGHTS, "test/data/fixture/tied/" WEIGHTS);
    REQUIRE_OK(check_model(self, planned), &self->error);
    put_text(self, "config.json", config_with(TIED ", \"eos_token_id\": 7"));
    REQUIRE_OK(check_model(self, planned), &self->error);
    put_text(self, "config.json", config_with(TIED ", \"rope_theta\": 7"));
    EXPECT_REFUSED(check_model(self, planned), "differ in rope_theta");
    put_text(self, "config.json", config_with(TIED ", \"hidden_act\": \"gelu\""));
    EXPECT_REFUSED(check_model(self, planned), "hidden_act");
    put_text(self, "config.json", config_with(TIED ", \"model_type\": \"mistral\""));
    EXPECT_REFUSED(check_model(self, planned), "differ in model_type");
}

TEST(a_head_of_its_own_unties_a_model_but_not_a_run_that_began_tied)
{
    model *self = empty_model();
    put_link(self, WEIGHTS, "test/data/fixture/untied/" WEIGHTS);
    const char *config = saving_read_file("test/data/fixture/untied/config.json", &(size_t){0});
    char *tied = test_memory(strlen(config) + 128);
    (void)sprintf(tied, "%.*s, \"tie_word_embeddings\": true}",
                  (int)(strrchr(config, '}') - config), config);
    put_text(self, "config.json", tied);
    EXPECT_REFUSED(check_model(self, tied), "untied by its own lm_head.weight");
    REQUIRE_OK(parse(self, tied), &self->error);
    takt_llama_shape trained = self->shape;
    for (int ties = 0; ties < 2; ties++) {
        trained.tied = ties;
        REQUIRE_OK(takt_llama_shape_reread(self->folder, &trained, self->scratch,
                                           TAKT_FILE_SCRATCH_BYTES, &self->shape, &self->error),
                   &self->error);
        CU_ASSERT_EQUAL(self->shape.tied, ties);
    }
}

TEST(a_run_of_the_first_release_resumes_with_the_keys_that_it_read)
{
    model *self = empty_model();
    put_link(self, WEIGHTS, "test/data/fixture/tied/" WEIGHTS);
    REQUIRE_OK(read_with(self, TIED), &self->error);
    takt_llama_shape trained = self->shape;
    EXPECT_REFUSED(read_with(self, TIED ", \"rope_scaling\": {}, \"is_causal\": false, "
                                        "\"rope_parameters\": {\"rope_theta\": 5}"),
                   "is_causal");
    REQUIRE_OK(takt_llama_shape_reread(self->folder, &trained, self->scratch,
                                       TAKT_FILE_SCRATCH_BYTES, &self->shape, &self->error),
               &self->error);
    CU_ASSERT_EQUAL(self->shape.rope_theta, 10000);
    trained.rope_theta = 6;
    EXPECT_REFUSED(takt_llama_shape_reread(self->folder, &trained, self->scratch,
                                           TAKT_FILE_SCRATCH_BYTES, &self->shape, &self->error),
                   "is_causal");
}

TEST(rotary_tables_are_ignored_but_a_bias_or_a_bare_name_is_not)
{
    static const char extras[][48] = {"score.weight",
                                      "model.layers.0.self_attn.rotary_emb.inv_freq",
                                      "model.layers.0.self_attn.q_proj.bias",
                                      "lm_head.bias",
                                      "lm_head.weight",
                                      "norm.weight"};
    model *self = empty_model();
    put_link(self, "one", "test/data/fixture/tied/" WEIGHTS);
    put_text(self, INDEX,
             "\xef\xbb\xbf{\"weight_map\": {\"a\": \"one\",\r\n\"b\": \"two\", \"c\": \"one\"}}");
    for (size_t i = 0; i < TAKT_COUNT_OF(extras); i++) {
        char header[256];
        (void)sprintf(header, "{\"%s\":{\"dtype\":\"F32\",\"shape\":[1],\"data_offsets\":[0,4]}}",
                      extras[i]);
        put_tensors(self, "two", header, 4);
        if (i < 2) {
            REQUIRE_OK(read_with(self, TIED), &self->error);
        } else {
            EXPECT_REFUSED(read_with(self, TIED), extras[i]);
        }
    }
}

TEST(each_dtype_is_read_from_any_alignment_and_others_are_named)
{
    model *self = empty_model();
    put_tensors(self, WEIGHTS,
                "{\"__metadata__\":{\"a\":\"b\"},"
                "\"half\":{\"dtype\":\"F16\",\"shape\":[2],\"data_offsets\":[5,9]},"
                "\"byte\":{\"dtype\":\"U8\",\"shape\":[1],\"data_offsets\":[0,1]},"
                "\"none\":{\"dtype\":\"F32\",\"shape\":[0,3],\"data_offsets\":[1,1]},"
                "\"lm_head.weight\":{\"shape\":[1,1],\"data_offsets\":[1,5],\"dtype\":\"F32\"},"
                "\"cube\":{\"dtype\":\"F16\",\"shape\":[1,1,1],\"data_offsets\":[11,13]},"
                "\"brain@1\":{\"dtype\":\"BF16\",\"shape\":[1],\"data_offsets\":[9,11]}}  ",
                13);
    const takt_tensor_shape one = {1, 1, 1};
    float values[2] = {0};
    REQUIRE_OK(load(self, "half", (takt_tensor_shape){1, 1, 2}, values), &self->error);
    CU_ASSERT(values[0] == 0x1.814p-14F && values[1] == 0x1.01cp-13F);
    REQUIRE_OK(load(self, "brain@1", one, values), &self->error);
    CU_ASSERT_EQUAL(values[0], 0x1.12p-107F);
    REQUIRE_OK(load(self, "lm_head.weight", (takt_tensor_shape){2, 1, 1}, values), &self->error);
    CU_ASSERT_EQUAL(values[0], 0x1.060402p-119F);
    /* A tied model may keep only its head. */
    EXPECT_REFUSED(read_with(self, TIED), "model.embed_tokens.weight has the shape [1, 1]");
    EXPECT_REFUSED(read_with(self, ""), "model.embed_tokens.weight is missing");
    EXPECT_REFUSED(load(self, "byte", one, values), "not F32, BF16 or F16");
    EXPECT_REFUSED(load(self, "cube", one, values), "the shape [1, 1]");
}

#define ENTRY(name, shape, range)                                                                  \
    "\"" name "\":{\"dtype\":\"F32\",\"shape\":" shape ",\"data_offsets\":" range "}"

TEST(a_broken_weight_file_is_named_with_its_fault)
{
    static const struct {
        char header[200];
        size_t data_bytes;
        char fault[32];
    } cases[] = {
        {"{" ENTRY("a", "[2]", "[0,8]") "}", 7, "cut short"},
        {"{" ENTRY("a", "[2]", "[0,8]") "}", 9, "too long"},
        {"{" ENTRY("a", "[3]", "[0,8]") "}", 8, "does not fit its shape"},
        {"{" ENTRY("a", "[65536,65536,65536,16384]", "[0,0]") "}", 0, "does not fit its shape"},
        {"{" ENTRY("a", "[-1]", "[0,4]") "}", 4, "bad shape"},
        {"{" ENTRY("a", "[1]", "[4,0]") "}", 4, "data_offsets"},
        {"{" ENTRY("a", "[1]", "[4,8]") "}", 8, "hole"},
        {"{" ENTRY("a", "[1]", "[4,8]") "," ENTRY("b", "[1]", "[4,8]") "}", 8, "overlap"},
        {"{" ENTRY("a", "[1]", "[0,4]") "," ENTRY("a", "[1]", "[4,8]") "}", 8, "already in"},
        {"{" ENTRY("a", "[1]", "[0,4]"), 4, "bad JSON"},
        {"{\"a\":[]}", 0, "bad dtype"},
        {"", 0, "bad JSON"},
    };
    model *self = empty_model();
    for (size_t i = 0; i < TAKT_COUNT_OF(cases); i++) {
        put_tensors(self, WEIGHTS, cases[i].header, cases[i].data_bytes);
        EXPECT_UNOPENED(cases[i].fault);
        CU_ASSERT_PTR_NOT_NULL(strstr(self->error.message, "/" WEIGHTS ": "));
    }
    put_text(self, WEIGHTS, "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n");
    EXPECT_UNOPENED("git lfs pull");
    put_text(self, WEIGHTS, "<!DOCTYPE html>");
    EXPECT_UNOPENED("not a safetensors file");
    put_text(self, WEIGHTS, "");
    EXPECT_UNOPENED("cut short");
}

TEST(a_changed_header_byte_is_read_or_refused_but_never_overruns)
{
    model *self = empty_model();
    const char *path = saving_path(self->folder, WEIGHTS);
    const char *header = "{" ENTRY("a", "[1,2]", "[0,8]") "," ENTRY("b", "[1]", "[8,12]") "}";
    put_tensors(self, WEIGHTS, header, 12);
    for (uint64_t bit = 0; bit < 8 * (8 + strlen(header)); bit++) {
        float values[2] = {0};
        saving_flip(path, bit);
        takt_status status = load(self, "a", (takt_tensor_shape){2, 1, 2}, values);
        REQUIRE(status == TAKT_INVALID || (status == TAKT_OK && values[0] == 0x1.0402p-121F));
        saving_flip(path, bit);
    }
}

TEST(what_is_missing_from_a_folder_is_named)
{
    model *self = empty_model();
    static const char paths[][2][48] = {{"test/data/none", "No such file"},
                                        {"test/data/fixture/tied/config.json", "name the folder"},
                                        {"test/data", "holds no config.json"}};
    for (size_t i = 0; i < TAKT_COUNT_OF(paths); i++) {
        EXPECT_REFUSED(takt_llama_shape_read(paths[i][0], NULL, 0, &self->shape, &self->error),
                       paths[i][1]);
    }
    EXPECT_UNOPENED("holds neither");
    put_text(self, "pytorch_model.bin", "");
    EXPECT_UNOPENED("save_pretrained");
    put_text(self, INDEX, "{\"metadata\": {}}");
    EXPECT_UNOPENED("weight_map");
    put_text(self, INDEX, "{\"weight_map\": {\"a\": \"../other\"}}");
    EXPECT_UNOPENED("a file of this folder");
    put_text(self, INDEX, "{\"weight_map\": {\"a\": \"part-2\"}}");
    EXPECT_UNOPENED("part-2: No such file");
    REQUIRE(mkfifo(saving_path(self->folder, "part-2"), 0666) == 0);
    EXPECT_UNOPENED("not a regular file");
}
