#include <string.h>

#include "support/check.h"
#include "tier/url.h"

TEST(every_part_is_read) {
    static const struct {
        const char *url, *given;
        rp_valkey_address want;
    } cases[] = {
        {"valkey://cache", NULL, {"cache", "", "", 6379, 0}},
        {"REDIS://10.0.0.1:7/", NULL, {"10.0.0.1", "", "", 7, 0}},
        {"redis://ann:a%3Ab@[::1]:65535/15", "no", {"::1", "ann", "a:b", 65535, 15}},
        {"redis://:a@b/c:d@host", NULL, {"host", "", "a@b/c:d", 6379, 0}},
        {"redis://word@host", NULL, {"host", "", "word", 6379, 0}},
        {"redis://word@host", "given", {"host", "word", "given", 6379, 0}},
        {"redis://ann:@host", "100%", {"host", "ann", "100%", 6379, 0}},
    };
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        rp_valkey_address got;
        check_ok(rp_valkey_url_parse(cases[i].url, cases[i].given, &got, &check_error));
        assert_memory_equal(&got, &cases[i].want, sizeof got);
    }
}

TEST(a_mistake_is_named_without_the_password) {
    static const char *const cases[][2] = {
        {"hunter2@host", "must start with"},
        {"redis://:hunter2@", "needs a host"},
        {"redis://:hunter2@[::1", "needs a host"},
        {"redis://ann:hunter2", "the port"},
        {"redis://:hunter2@host:65536", "the port"},
        {"redis://:hunter2%@host", "%25"},
        {"redis://:hunter2%00@host", "%25"},
        {"redis://host/hunter2", "database"},
        {"redis://host?password=hunter2", "may follow the host"},
    };
    rp_valkey_address got;
    for (size_t i = 0; i < RP_COUNT(cases); i++) {
        check_fails(rp_valkey_url_parse(cases[i][0], NULL, &got, &check_error), RP_INVALID,
                    cases[i][1]);
        assert_null(strstr(check_error.message, "hunter"));
    }
    char url[1100] = "redis://:";
    memset(url + 9, 'x', sizeof got.password);
    check_fails(rp_valkey_url_parse("redis://h", url, &got, &check_error), RP_INVALID, "too long");
    memcpy(url + 9 + sizeof got.password, "@h", 3);
    check_fails(rp_valkey_url_parse(url, NULL, &got, &check_error), RP_INVALID, "too long");
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_part_is_read),
        cmocka_unit_test(a_mistake_is_named_without_the_password),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
