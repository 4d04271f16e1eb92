/* What is inferred from the metadata of models that are too large to write in a test. */
#include <string.h>

#include "arch/config.h"
#include "base/buffer.h"
#include "support/check.h"

static void put_string(rp_buffer *out, const char *text) {
    const uint64_t size = strlen(text);
    rp_buffer_append(out, &size, sizeof size);
    rp_buffer_text(out, text);
}

static void put_key(rp_buffer *out, const char *key, uint32_t type) {
    put_string(out, key);
    rp_buffer_append(out, &type, sizeof type);
}

/* The window of a model with Mistral 7B's sizes. A negative `stated` leaves the key out. */
static int32_t window_of(uint32_t rope_base, uint32_t context, int32_t stated) {
    const struct {
        const char *key;
        uint32_t value;
    } numbers[] = {
        {"llama.block_count", 32},
        {"llama.embedding_length", 4096},
        {"llama.feed_forward_length", 14336},
        {"llama.attention.head_count", 32},
        {"llama.attention.head_count_kv", 8},
        {"llama.attention.layer_norm_rms_epsilon", 1},
        {"llama.rope.freq_base", rope_base},
        {"llama.context_length", context},
        {stated < 0 ? "unused" : "llama.attention.sliding_window", (uint32_t)stated},
    };
    const uint64_t counts[] = {0, RP_COUNT(numbers) + 2}, n_tokens = 1;
    rp_buffer bytes = {0};
    rp_buffer_append(&bytes, "GGUF\3\0\0\0", 8);
    rp_buffer_append(&bytes, counts, sizeof counts);
    for (size_t i = 0; i < RP_COUNT(numbers); i++) {
        put_key(&bytes, numbers[i].key, RP_GGUF_U32);
        rp_buffer_append(&bytes, &numbers[i].value, sizeof numbers[i].value);
    }
    put_key(&bytes, "general.architecture", RP_GGUF_STRING);
    put_string(&bytes, "llama");
    put_key(&bytes, "tokenizer.ggml.tokens", RP_GGUF_ARRAY);
    rp_buffer_append(&bytes, &(uint32_t){RP_GGUF_STRING}, sizeof(uint32_t));
    rp_buffer_append(&bytes, &n_tokens, sizeof n_tokens);
    put_string(&bytes, "a");

    rp_gguf file;
    rp_config config;
    check_ok(rp_gguf_parse(bytes.data, bytes.size, &file, &check_error));
    check_ok(rp_config_parse_gguf(&file, &config, &check_error));
    rp_gguf_close(&file);
    rp_buffer_free(&bytes);
    const int32_t window = rp_spec_window(&config.spec);
    for (int32_t i = 0; i < config.spec.n_layers; i++) {
        assert_int_equal(config.spec.attention[config.spec.layers[i].attention].window, window);
    }
    return window;
}

TEST(the_first_mistral_has_its_window_though_the_file_omits_it) {
    assert_int_equal(window_of(10000, 32768, -1), 4096);
    assert_int_equal(window_of(10000, 8192, -1), 4096);
}

TEST(later_mistrals_and_llama_3_have_no_window) {
    assert_int_equal(window_of(1000000, 32768, -1), 0);
    assert_int_equal(window_of(500000, 8192, -1), 0);
}

TEST(a_stated_window_wins) {
    assert_int_equal(window_of(10000, 32768, 0), 0);
    assert_int_equal(window_of(10000, 32768, 1024), 1024);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_first_mistral_has_its_window_though_the_file_omits_it),
        cmocka_unit_test(later_mistrals_and_llama_3_have_no_window),
        cmocka_unit_test(a_stated_window_wins),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
