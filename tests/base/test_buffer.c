#include <string.h>

#include "base/alloc.h"
#include "base/buffer.h"
#include "support/check.h"

TEST(a_buffer_follows_a_plain_array) {
    static char want[1 << 16];
    size_t size = 0;
    uint64_t seed = 1;
    rp_buffer buffer = {0};
    assert_string_equal(rp_buffer_string(&buffer), "");
    rp_buffer_truncate(&buffer, 0);
    for (int step = 0; step < 1000; step++) {
        const int count = random_below(&seed, 60), action = random_below(&seed, 20);
        if (action == 0) {
            const size_t kept = (size_t)random_below(&seed, (int32_t)size + 100);
            rp_buffer_truncate(&buffer, kept);
            if (kept < size) size = kept;
        } else {
            memset(want + size, 'a' + step % 26, (size_t)count);
            if (action % 2) rp_buffer_append(&buffer, want + size, (size_t)count);
            if (action % 2 == 0) rp_buffer_printf(&buffer, "%.*s", count, want + size);
            size += (size_t)count;
        }
        want[size] = '\0';
        assert_int_equal(buffer.size, size);
        assert_string_equal(rp_buffer_string(&buffer), want);
    }
    rp_buffer_free(&buffer);
    assert_null(buffer.data);
}

TEST(a_failure_keeps_the_contents_and_stops_later_appends) {
    rp_buffer buffer = {0};
    rp_buffer_text(&buffer, "kept");
    rp_alloc_fail_after(0);
    rp_buffer_printf(&buffer, "%100d", 1);
    rp_buffer_byte(&buffer, 'x');
    assert_true(buffer.failed);
    assert_string_equal(buffer.data, "kept");
    rp_buffer_free(&buffer);
    assert_false(buffer.failed);
}

TEST(sizes_that_overflow_fail) {
    rp_buffer buffer = {0};
    rp_buffer_byte(&buffer, 'x');
    assert_null(rp_buffer_extend(&buffer, SIZE_MAX - 1));
    assert_true(buffer.failed && buffer.size == 1);
    rp_buffer_free(&buffer);
    assert_null(rp_alloc(SIZE_MAX / 2 + 2, 2));
    assert_null(rp_realloc(NULL, SIZE_MAX / 2 + 2, 2));
}

TEST(tokens_grow_and_fail_like_bytes) {
    rp_tokens tokens = {0};
    rp_tokens_append(&tokens, NULL, 0);
    for (int32_t i = 0; i < 1000; i++) rp_tokens_push(&tokens, i);
    static const int32_t more[2000];
    rp_alloc_fail_after(0);
    rp_tokens_append(&tokens, more, RP_COUNT(more));
    rp_tokens_push(&tokens, 1);
    assert_true(tokens.failed);
    assert_int_equal(tokens.count, 1000);
    for (int32_t i = 0; i < 1000; i++) assert_int_equal(tokens.ids[i], i);
    rp_tokens_free(&tokens);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_buffer_follows_a_plain_array),
        cmocka_unit_test(a_failure_keeps_the_contents_and_stops_later_appends),
        cmocka_unit_test(sizes_that_overflow_fail),
        cmocka_unit_test(tokens_grow_and_fail_like_bytes),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
