#include <math.h>
#include <stdio.h>
#include <string.h>

#include "arch/family.h"
#include "arch/rope.h"
#include "base/alloc.h"
#include "format/inputs.h"
#include "support/check.h"

#define LLAMA3 "'factor':8.0,'low_freq_factor':1,'high_freq_factor':4"
#define GEMMA "'model_type':'gemma3_text',"
#define QWEN3_5 "'model_type':'qwen3_5_text',"
#define GRANITE4 "'model_type':'granitemoehybrid',"
#define NEMOTRON "'model_type':'nemotron_h',"
#define LFM "'model_type':'lfm2',"
#define YARN(more) "'rope_scaling':{'type':'yarn','original_max_position_embeddings':512," more "}"

/* `members` follow the model's type in config.json; `generation` is a whole file, or NULL. */
static rp_status try_read(const char *members, const char *generation, rp_config *out) {
    const rp_path folder = scratch_create();
    char model[1024];
    snprintf(model, sizeof model, "\xEF\xBB\xBF{\r\n'model_type':'llama'%s%s}\r\n",
             members[0] ? "," : "", members);
    write_json(&folder, "config.json", model);
    if (generation) write_json(&folder, "generation_config.json", generation);
    const rp_status status = rp_config_read(folder.text, out, &check_error);
    scratch_remove(&folder);
    return status;
}

static rp_config read_config(const char *members, const char *generation) {
    rp_config config;
    check_ok(try_read(members, generation, &config));
    return config;
}

static void check_turns(const rp_config *c, int kind, double theta, double factor) {
    for (int32_t i = 0; i < c->spec.attention[0].head_size / 2; i++) {
        const double want =
            pow(theta, -2.0 * i / c->spec.attention[0].head_size) / factor / (2 * M_PI);
        check_near(c->spec.attention[kind].rope_turns[i] / want, 1, 1e-12);
    }
}

TEST(absent_fields_have_the_defaults_of_transformers) {
    const rp_config c = read_config("'head_dim':null,'rope_scaling':null", NULL);
    assert_string_equal(c.family->model_type, "llama");
    assert_true(c.spec.n_layers == 32 && c.spec.hidden_size == 4096 &&
                c.spec.layers[0].ffn.size == 11008);
    assert_true(c.spec.attention[0].n_heads == 32 && c.spec.attention[0].n_kv_heads == 32 &&
                c.spec.attention[0].head_size == 128);
    assert_true(c.spec.vocabulary_size == 32000 && c.context_size == 2048 &&
                c.spec.norm_epsilon == 1e-6F);
    assert_false(c.tied_embeddings || c.spec.heads_bias || c.spec.output_bias || c.spec.ffn_bias);
    check_turns(&c, 0, 1e4, 1);
    assert_true(c.n_end_tokens == 1 && c.end_tokens[0] == 2);
}

TEST(given_fields_are_read) {
    const rp_config c =
        read_config("'num_hidden_layers':3,'hidden_size':96,'intermediate_size':5,'vocab_size':7,"
                    "'num_attention_heads':6,'num_key_value_heads':2,'head_dim':64,"
                    "'max_position_embeddings':9,'rms_norm_eps':1e-5,'tie_word_embeddings':true,"
                    "'attention_bias':true,'mlp_bias':true,'unknown':NaN",
                    NULL);
    assert_true(c.spec.n_layers == 3 && c.spec.hidden_size == 96 && c.spec.layers[0].ffn.size == 5);
    assert_true(c.spec.attention[0].n_heads == 6 && c.spec.attention[0].n_kv_heads == 2 &&
                c.spec.attention[0].head_size == 64);
    assert_true(c.spec.vocabulary_size == 7 && c.context_size == 9 && c.spec.norm_epsilon == 1e-5F);
    assert_true(c.tied_embeddings && c.spec.heads_bias && c.spec.output_bias && c.spec.ffn_bias);
}

/* The text model of gemma-3-4b-it states only what differs from the defaults. */
TEST(a_wrapped_model_is_read_from_its_text_config) {
    const rp_config c = read_config(
        "'model_type':'gemma3','eos_token_id':[1,106],'text_config':{'hidden_size':2560,"
        "'num_hidden_layers':34,'rope_scaling':{'factor':8.0,'rope_type':'linear'},"
        "'sliding_window':1024}",
        NULL);
    assert_true(c.is_wrapped && c.tied_embeddings && c.n_end_tokens == 2);
    assert_true(c.spec.hidden_size == 2560 && c.spec.attention[1].window == 1024);
    assert_true(c.spec.attention[0].n_heads == 8 && c.spec.attention[0].n_kv_heads == 4 &&
                c.spec.attention[0].head_size == 256);
    assert_true(c.spec.attention[0].score_scale == 1.0F / 16);
    check_turns(&c, 0, 1e6, 8);
    check_turns(&c, 1, 1e4, 1);
    for (int i = 0; i < 34; i++) assert_int_equal(c.spec.layers[i].attention, i % 6 != 5);
}

/* Each layer as a letter, as Nemotron writes them; D is DeltaNet, and C a short convolution. */
static void check_layers(const rp_config *c, const char *want) {
    char got[RP_MAX_LAYERS + 1] = "";
    for (int32_t i = 0; i < c->spec.n_layers; i++) {
        const rp_layer_spec *layer = &c->spec.layers[i];
        got[i] = "*-DMC"[layer->mixer];
        if (layer->mixer == RP_MIXER_NONE && layer->ffn.n_experts > 0) got[i] = 'E';
    }
    assert_string_equal(got, want);
}

TEST(qwen3_5_is_read_from_within_its_wrapper) {
    const rp_config c = read_config(
        "'model_type':'qwen3_5_moe','vision_config':{},'text_config':{'num_hidden_layers':8,"
        "'model_type':'qwen3_5_moe_text','mlp_only_layers':[],'output_gate_type':'swish',"
        "'mtp_num_hidden_layers':1,'rope_parameters':{'mrope_section':[11,11,10],'rope_theta':1e7}"
        "}",
        NULL);
    check_layers(&c, "DDD*DDD*");
    assert_true(c.is_wrapped && c.rotary_size == 64 && c.spec.attention[0].has_gate);
    assert_true(c.spec.attention[0].rope_turns[31] > 0 && c.spec.attention[0].rope_turns[32] == 0);
    const rp_ffn_spec *ffn = &c.spec.layers[7].ffn;
    assert_true(ffn->n_experts == 256 && ffn->n_used == 8 && ffn->shared_size == 512);
    assert_true(c.spec.recurrence.n_heads == 32 && c.spec.recurrence.n_key_heads == 16);
}

TEST(nemotron_has_as_many_layers_as_it_lists_in_any_spelling) {
    static const char *const spellings[] = {
        NEMOTRON "'hybrid_override_pattern':'M-*EM','time_step_limit':[0.0,Infinity]",
        NEMOTRON "'layers_block_type':['mamba','mlp','attention','moe','mamba'],"
                 "'time_step_limit':[0.0,1e308]",
        NEMOTRON "'num_hidden_layers':2,'time_step_limit':[0,{'__float__':'Infinity'}],"
                 "'layer_types':['linear_attention','mlp','full_attention','moe','mamba']",
    };
    for (size_t i = 0; i < RP_COUNT(spellings); i++) {
        const rp_config c = read_config(spellings[i], NULL);
        check_layers(&c, "M-*EM");
        assert_true(c.spec.layers[1].ffn.size == 21504 && c.spec.layers[4].ffn.kind == RP_FFN_NONE);
    }
}

/* The settings are those of LFM2-1.2B and LFM2-350M. */
TEST(lfm2_derives_the_size_of_its_feed_forward) {
    const rp_config c = read_config(LFM "'block_ff_dim':12288,'num_hidden_layers':6,"
                                        "'full_attn_idxs':[2,5]",
                                    NULL);
    check_layers(&c, "CC*CC*");
    assert_int_equal(c.spec.layers[5].ffn.size, 8192);
    assert_int_equal(read_config(LFM "'block_ff_dim':6656", NULL).spec.layers[0].ffn.size, 4608);
}

static int32_t window_of(const char *members) {
    const rp_config config = read_config(members, NULL);
    return rp_spec_window(&config.spec);
}

TEST(a_window_counts_only_where_the_family_uses_it) {
    assert_int_equal(window_of("'sliding_window':8"), 0);
    assert_int_equal(window_of("'model_type':'qwen2','sliding_window':8"), 0);
    assert_int_equal(window_of("'model_type':'mistral','sliding_window':null"), 0);
    assert_int_equal(window_of("'model_type':'mistral'"), 4096);
}

static void check_rope(const char *members, rp_rope want) {
    char text[1024];
    snprintf(text, sizeof text, "{%s}", members);
    const rp_path folder = scratch_create();
    write_json(&folder, "config.json", text);
    rp_json *json;
    check_ok(rp_json_load(folder.text, "config.json", &json, &check_error));
    rp_config config = read_config("", NULL);
    rp_rope got = {.theta = 1e4};
    check_ok(rp_json_field_int(json, "max_position_embeddings", 1, 4096, &config.context_size,
                               &check_error));
    check_ok(rp_rope_read(&(rp_settings){.json = json, .err = &check_error}, &config, &got));
    rp_json_free(&json);
    scratch_remove(&folder);
    assert_true(got.type == want.type && got.theta == want.theta && got.factor == want.factor);
    assert_true(got.slow_turns == want.slow_turns && got.fast_turns == want.fast_turns);
    assert_int_equal(got.original_context, want.original_context);
    assert_int_equal(got.whole_pairs, want.whole_pairs);
    check_near(got.attention_factor, want.attention_factor, 1e-12);
}

TEST(rope_settings_are_the_same_wherever_they_are_written) {
    const rp_rope plain = {.type = RP_ROPE_DEFAULT, .theta = 5e5},
                  linear = {.type = RP_ROPE_LINEAR, .theta = 5e5, .factor = 8},
                  llama3 = {RP_ROPE_LLAMA3, 5e5, 8, 1, 4, 512, false, 0, {0}, 0};
    check_rope("'rope_theta':500000,'partial_rotary_factor':1.0", plain);
    check_rope("'rope_parameters':{'rope_theta':5e5}", plain);
    check_rope("'rope_theta':5e5,'rope_scaling':{'type':'default'," LLAMA3 "}", plain);
    check_rope("'rope_theta':5e5,'rope_scaling':{'type':'linear'," LLAMA3 "}", linear);
    check_rope("'rope_theta':5e5,'rope_scaling':{'rope_type':'linear','factor':8}", linear);
    check_rope("'rope_theta':7,'rope_scaling':null,"
               "'rope_parameters':{'rope_theta':5e5,'rope_type':'linear','factor':8}",
               linear);
    check_rope("'rope_theta':5e5,'rope_scaling':{'rope_type':'llama3'," LLAMA3
               ",'original_max_position_embeddings':512}",
               llama3);
    check_rope("'max_position_embeddings':512,"
               "'rope_parameters':{'rope_theta':5e5,'rope_type':'llama3'," LLAMA3 "}",
               llama3);
}

TEST(yarn_is_resolved_as_in_transformers) {
    const double usual = 1 + 0.1 * log(8);
    const struct {
        const char *members;
        rp_rope want;
    } cases[] = {
        {YARN("'factor':8"), {RP_ROPE_YARN, 1e4, 8, 1, 32, 512, true, usual, {0}, 0}},
        {YARN("'factor':8,'beta_fast':0,'beta_slow':null,'mscale':3,'truncate':null"),
         {RP_ROPE_YARN, 1e4, 8, 1, 32, 512, false, usual, {0}, 0}},
        {YARN("'factor':8,'beta_fast':9,'beta_slow':2,'mscale':1,'mscale_all_dim':2"),
         {RP_ROPE_YARN, 1e4, 8, 2, 9, 512, true, usual / (2 * usual - 1), {0}, 0}},
        {YARN("'factor':null,'attention_factor':0.5,'truncate':false"),
         {RP_ROPE_YARN, 1e4, 4, 1, 32, 512, false, 0.5, {0}, 0}},
        {"'rope_parameters':{'rope_type':'yarn','factor':0.5,'truncate':true}",
         {RP_ROPE_YARN, 1e4, 0.5, 1, 32, 2048, true, 1, {0}, 0}},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) check_rope(cases[i].members, cases[i].want);
}

TEST(yarn_raises_the_length_and_never_lowers_it) {
    assert_int_equal(read_config(YARN("'factor':8"), NULL).context_size, 4096);
    assert_int_equal(read_config(YARN("'factor':2"), NULL).context_size, 2048);
    assert_int_equal(read_config(YARN("'factor':1e9"), NULL).context_size, 1 << 30);
}

TEST(queries_grow_by_the_original_length_that_yarn_takes) {
    rp_config config;
    check_ok(try_read("'model_type':'ministral3','original_max_position_embeddings':256," YARN(
                          "'factor':4,'llama_4_scaling_beta':0.1"),
                      NULL, &config));
    assert_int_equal(config.spec.attention[0].query_period, 256);
}

TEST(what_cannot_be_honoured_is_refused_by_name) {
    const struct {
        const char *members;
        rp_status status;
        const char *words;
    } cases[] = {
        {"'rope_scaling':{'type':'su'}", RP_UNSUPPORTED, "rope_scaling: the RoPE type 'su'"},
        {"'model_type':'mistral3','text_config':{'model_type':'mistral4'}", RP_UNSUPPORTED,
         "text_config: the architecture 'mistral4' is not supported"},
        {"'model_type':'whisper'", RP_UNSUPPORTED, "give it as the speech model"},
        {"'rope_scaling':{'type':'yarn'}", RP_INVALID, "'factor' is missing"},
        {YARN("'factor':4,'beta_slow':33"), RP_INVALID, "'beta_fast' must not be below"},
        {YARN("'factor':4,'attention_factor':0"), RP_INVALID, "'attention_factor'"},
        {YARN("'factor':4,'truncate':'no'"), RP_INVALID, "'truncate'"},
        {YARN("'factor':4,'rope_theta':1"), RP_INVALID, "'rope_theta' above 1"},
        {"'rope_parameters':{'rope_type':'dynamic'}", RP_UNSUPPORTED, "'dynamic'"},
        {"'rope_parameters':{'full_attention':{}}", RP_UNSUPPORTED, "'full_attention'"},
        {"'partial_rotary_factor':0.5", RP_UNSUPPORTED, "'partial_rotary_factor' of 0.5"},
        {"'rope_parameters':{'partial_rotary_factor':0.5}", RP_UNSUPPORTED, "partial_rotary"},
        {"'quantization_config':{'quant_method':'hqq'}", RP_UNSUPPORTED, "quant_method 'hqq'"},
        {"'rope_scaling':{'type':'linear'}", RP_INVALID, "'factor' is missing"},
        {"'rope_scaling':{'type':'llama3'," LLAMA3 ",'low_freq_factor':4}", RP_INVALID, "above"},
        {"'rope_scaling':'linear'", RP_INVALID, "'rope_scaling' must be an object"},
        {"'rope_theta':NaN", RP_INVALID, "config.json: 'rope_theta'"},
        {"'num_attention_heads':0", RP_INVALID, "'num_attention_heads'"},
        {"'num_key_value_heads':5", RP_INVALID, "multiple of 'num_key_value_heads' (5)"},
        {"'hidden_size':'4096'", RP_INVALID, "'hidden_size'"},
        {"'vocab_size':4294967297", RP_INVALID, "'vocab_size'"},
        {"'hidden_size':8", RP_INVALID, "'head_dim'"},
        {"'head_dim':63", RP_INVALID, "'head_dim'"},
        {"'head_dim':16777216", RP_UNSUPPORTED, "the most is 4096 of size 512"},
        {"'hidden_act':'silu\\u0000x'", RP_INVALID, "'hidden_act'"},
        {"'hidden_act':'gelu'", RP_UNSUPPORTED, "activation 'gelu'"},
        {GEMMA "'final_logit_softcapping':30.0", RP_UNSUPPORTED, "'final_logit_softcapping'"},
        {GEMMA "'use_bidirectional_attention':true", RP_UNSUPPORTED, "'use_bidirectional"},
        {GEMMA "'sliding_window':null", RP_INVALID, "no 'sliding_window'"},
        {GEMMA "'layer_types':['full_attention']", RP_INVALID, "1 entries for 26 layers"},
        {GEMMA "'num_hidden_layers':1,'layer_types':['conv']", RP_UNSUPPORTED, "'conv'"},
        {"'num_hidden_layers':513", RP_INVALID, "512"},
        {GEMMA "'rope_parameters':{'rope_theta':5}", RP_INVALID, "'full_attention' or"},
        {"'model_type':'smollm3','use_sliding_window':true", RP_UNSUPPORTED,
         "'use_sliding_window'"},
        {"'model_type':'smollm3','num_hidden_layers':1,'sliding_window':8,"
         "'layer_types':['sliding_attention']",
         RP_INVALID, "layer 0 slides"},
        {"'model_type':'smollm3','no_rope_layers':[1,0]", RP_INVALID, "2 entries for 36 layers"},
        {"'model_type':'granite','residual_multiplier':0", RP_INVALID, "'residual_multiplier'"},
        {"'model_type':'phi3','partial_rotary_factor':0.02", RP_UNSUPPORTED, "of 0.02"},
        {"'model_type':'phi3','rope_scaling':{'type':'su','short_factor':[1]}", RP_INVALID,
         "'short_factor' must list 48 positive numbers"},
        {"'model_type':'ministral3'", RP_INVALID, "'llama_4_scaling_beta' is missing"},
        {"'model_type':'granitemoe','num_experts_per_tok':9", RP_INVALID, "only 8 experts"},
        {"'model_type':'qwen3_moe','norm_topk_prob':false", RP_UNSUPPORTED, "'norm_topk_prob'"},
        {QWEN3_5 "'output_gate_type':'sigmoid'", RP_UNSUPPORTED, "'output_gate_type' is 'sigmoid'"},
        {QWEN3_5 "'attn_output_gate':false", RP_UNSUPPORTED, "'attn_output_gate'"},
        {QWEN3_5 "'num_hidden_layers':1,'layer_types':['sliding_attention']", RP_UNSUPPORTED,
         "'layer_types' has 'sliding_attention'"},
        {QWEN3_5 "'linear_key_head_dim':40", RP_UNSUPPORTED, "'linear_key_head_dim' gives"},
        {QWEN3_5 "'linear_value_head_dim':8", RP_UNSUPPORTED, "only multiples of 16"},
        {QWEN3_5 "'linear_num_key_heads':5", RP_INVALID, "'linear_num_key_heads' (5) must divide"},
        {QWEN3_5 "'linear_conv_kernel_dim':9", RP_INVALID, "from 2 to 8"},
        {GRANITE4 "'position_embedding_type':'alibi'", RP_UNSUPPORTED, "is 'alibi'"},
        {GRANITE4 "'mamba_proj_bias':true", RP_UNSUPPORTED, "'mamba_proj_bias'"},
        {GRANITE4 "'mamba_n_heads':100", RP_INVALID, "8192 values cannot be shared among 100"},
        {GRANITE4 "'time_step_limit':[0,100]", RP_UNSUPPORTED, "'time_step_limit'"},
        {NEMOTRON "'num_hidden_layers':4", RP_INVALID, "'hybrid_override_pattern' must list"},
        {NEMOTRON "'hybrid_override_pattern':'M*G'", RP_UNSUPPORTED, "unknown block in layer 2"},
        {NEMOTRON "'hybrid_override_pattern':'--'", RP_INVALID, "no layer has attention"},
        {NEMOTRON "'hybrid_override_pattern':'ME','moe_latent_size':1024", RP_UNSUPPORTED,
         "'moe_latent_size'"},
        {NEMOTRON "'hybrid_override_pattern':'ME','n_group':8", RP_UNSUPPORTED, "'n_group'"},
        {NEMOTRON "'mlp_hidden_act':'silu'", RP_UNSUPPORTED, "'mlp_hidden_act' is 'silu'"},
        {LFM "'conv_bias':true", RP_UNSUPPORTED, "'conv_bias'"},
        {LFM "'block_ff_dim':1", RP_INVALID, "a size of 0"},
        {"'model_type':null", RP_INVALID, "'model_type' is missing"},
        {"'eos_token_id':[1,'2']", RP_INVALID, "'eos_token_id'"},
        {"'eos_token_id':[0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,"
         "27,28,29,30,31,32]",
         RP_UNSUPPORTED, "more than 32"},
    };
    rp_config config;
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        check_fails(try_read(cases[i].members, NULL, &config), cases[i].status, cases[i].words);
    }
    check_fails(try_read("", "{", &config), RP_INVALID, "generation_config.json: invalid JSON");
    check_fails(try_read("", "{'top_p':2}", &config), RP_INVALID,
                "generation_config.json: 'top_p'");
}

TEST(end_tokens_come_from_both_files) {
    rp_config c = read_config("'eos_token_id':7", "{'eos_token_id':[9,7,-1,32000,0]}");
    assert_int_equal(c.n_end_tokens, 3);
    assert_memory_equal(c.end_tokens, ((int32_t[]){7, 9, 0}), 3 * sizeof(int32_t));
    c = read_config("", "{'eos_token_id':9}");
    assert_true(c.n_end_tokens == 1 && c.end_tokens[0] == 9);
    assert_int_equal(read_config("'eos_token_id':null", NULL).n_end_tokens, 0);
}

TEST(sampling_defaults_come_from_the_generation_config) {
    const struct {
        const char *file;
        rp_generation_config want;
    } cases[] = {
        {NULL, {1, 1, 0, 1, 0}},
        {"{'top_k':-1,'temperature':null}", {1, 1, 0, 1, 0}},
        {"{'do_sample':false,'temperature':0.5}", {0, 1, 0, 1, 0}},
        {"{'do_sample':true,'temperature':0.6,'top_p':0.9,'min_p':0.1,'repetition_penalty':1.1,"
         "'top_k':20}",
         {0.6F, 0.9F, 0.1F, 1.1F, 20}},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        const rp_config config = read_config("", cases[i].file);
        assert_memory_equal(&config.generation, &cases[i].want, sizeof cases[i].want);
    }
}

TEST(a_foreign_architecture_is_named_before_any_other_fault) {
    const rp_path folder = scratch_create();
    rp_config config;
    check_fails(rp_config_read(folder.text, &config, &check_error), RP_NOT_FOUND,
                "has no config.json");
    write_json(&folder, "mmproj-f16.gguf", "");
    check_fails(rp_config_read(folder.text, &config, &check_error), RP_UNSUPPORTED,
                "only mmproj-f16.gguf: that is an image encoder");
    write_json(&folder, "config.json", "{'model_type':'mamba','hidden_size':[]}");
    check_fails(rp_config_read(folder.text, &config, &check_error), RP_UNSUPPORTED,
                "'mamba' is not supported; reprise runs: llama, mistral");
    scratch_remove(&folder);
}

TEST(any_allocation_may_fail) {
    const rp_path folder = scratch_create();
    write_json(&folder, "config.json", "{'model_type':'llama'}");
    write_json(&folder, "generation_config.json", "{'top_k':5}");
    rp_config config;
    int failures = 0;
    for (rp_status status = RP_NO_MEMORY; status != RP_OK; failures++) {
        rp_alloc_fail_after(failures);
        status = rp_config_read(folder.text, &config, &check_error);
        rp_alloc_fail_after(-1);
        if (status != RP_OK) check_fails(status, RP_NO_MEMORY, "out of memory");
    }
    assert_true(failures > 2 && config.generation.top_k == 5);
    scratch_remove(&folder);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(absent_fields_have_the_defaults_of_transformers),
        cmocka_unit_test(given_fields_are_read),
        cmocka_unit_test(a_wrapped_model_is_read_from_its_text_config),
        cmocka_unit_test(qwen3_5_is_read_from_within_its_wrapper),
        cmocka_unit_test(nemotron_has_as_many_layers_as_it_lists_in_any_spelling),
        cmocka_unit_test(lfm2_derives_the_size_of_its_feed_forward),
        cmocka_unit_test(a_window_counts_only_where_the_family_uses_it),
        cmocka_unit_test(rope_settings_are_the_same_wherever_they_are_written),
        cmocka_unit_test(yarn_is_resolved_as_in_transformers),
        cmocka_unit_test(yarn_raises_the_length_and_never_lowers_it),
        cmocka_unit_test(queries_grow_by_the_original_length_that_yarn_takes),
        cmocka_unit_test(what_cannot_be_honoured_is_refused_by_name),
        cmocka_unit_test(end_tokens_come_from_both_files),
        cmocka_unit_test(sampling_defaults_come_from_the_generation_config),
        cmocka_unit_test(a_foreign_architecture_is_named_before_any_other_fault),
        cmocka_unit_test(any_allocation_may_fail),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
