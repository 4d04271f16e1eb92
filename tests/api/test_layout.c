/* A program built with an earlier header, as a later library will meet it. */
#include "api/call.h"
#include "support/check.h"

typedef struct {
    size_t size;
    int64_t first, added;
} grown;

static const rp_struct_layout LAYOUT = RP_LAYOUT(grown, first);

TEST(an_earlier_struct_is_neither_written_nor_read_past_its_end) {
    grown theirs = {0, 0, 77}, ours = {0, 5, 0};
    check_ok(rp_layout_write(&LAYOUT, &ours, &theirs, offsetof(grown, added), &check_error));
    assert_true(theirs.size == offsetof(grown, added) && theirs.first == 5 && theirs.added == 77);
    theirs.first = 6;
    check_ok(rp_layout_read(&LAYOUT, &theirs, &ours, &check_error));
    assert_true(ours.first == 6 && ours.added == 0);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(an_earlier_struct_is_neither_written_nor_read_past_its_end),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
