/* Decoding and the sequence operations, judged by the logits that follow. */
#include <fenv.h>
#include <glob.h>
#include <math.h>
#include <unistd.h>

#include "api/rig.h"

static row cold(size_t count) {
    reprise_context *context = new_context(N_IDS, 1);
    const row logits = feed(context, 0, ids, count);
    reprise_context_free(context);
    return logits;
}

/* Relative to the length of the first. */
static double distance(row a, row b) {
    double apart = 0, length = 0;
    for (int i = 0; i < VOCABULARY; i++) {
        apart += (a.values[i] - b.values[i]) * (a.values[i] - b.values[i]);
        length += a.values[i] * a.values[i];
    }
    return sqrt(apart / length);
}

TEST(a_batch_gives_the_bits_of_its_sequences_alone) {
    const reprise_batch_item items[] = {
        {2, ids, 130, 70}, {0, ids + 200, 1, 1}, {3, ids + 300, 13, 0}, {1, ids + 400, 50, 2}};
    reprise_context *together = new_context(256, 4), *alone = new_context(256, 1);
    succeeds(reprise_decode(together, items, RP_COUNT(items)));
    size_t index = 0;
    for (const reprise_batch_item *item = items; item < items + RP_COUNT(items); item++) {
        succeeds(reprise_kv_clear(alone));
        for (size_t i = 0; i < item->n_tokens; i++) {
            const row want = feed(alone, 0, item->tokens + i, 1);
            if (i < item->n_tokens - item->n_logits) continue;
            assert_true(same_bits(read_row(together, index++), want));
        }
    }
    assert_null(reprise_logits(together, index));
    reprise_context_free(together);
    reprise_context_free(alone);
}

TEST(a_copied_prefix_and_a_cut_tail_give_the_bits_of_a_cold_run) {
    const row want = cold(150);
    reprise_context *context = new_context(512, 4);
    feed(context, 0, ids, 100);
    succeeds(reprise_seq_copy(context, 0, 1, -1, -1));
    succeeds(reprise_seq_copy(context, 0, 2, 0, 70));
    /* Three sequences go on from one page in one step, the first with other tokens. */
    const reprise_batch_item items[] = {
        {0, ids + 500, 5, 0}, {1, ids + 100, 50, 1}, {2, ids + 70, 80, 1}};
    succeeds(reprise_decode(context, items, RP_COUNT(items)));
    assert_true(same_bits(read_row(context, 0), want));
    assert_true(same_bits(read_row(context, 1), want));

    succeeds(reprise_seq_keep(context, 0));
    assert_int_equal(reprise_seq_pos_max(context, 1), -1);
    succeeds(reprise_seq_remove(context, 0, 90, -1));
    assert_true(same_bits(feed(context, 0, ids + 90, 60), want));
    reprise_context_free(context);
}

TEST(a_negative_id_removes_from_every_sequence) {
    reprise_context *context = new_context(256, 3);
    feed(context, 0, ids, 30);
    feed(context, 2, ids, 10);
    succeeds(reprise_seq_remove(context, -7, 20, -1));
    succeeds(reprise_seq_remove(context, -1, -1, 5));
    static const int32_t want[][2] = {{5, 19}, {-1, -1}, {5, 9}};
    for (int32_t seq = 0; seq < 3; seq++) {
        assert_int_equal(reprise_seq_pos_min(context, seq), want[seq][0]);
        assert_int_equal(reprise_seq_pos_max(context, seq), want[seq][1]);
    }
    succeeds(reprise_seq_remove(context, -1, -1, -1));
    assert_int_equal(reprise_seq_pos_max(context, 0), -1);
    assert_true(same_bits(feed(context, 2, ids, 20), cold(20)));
    reprise_context_free(context);
}

TEST(only_distances_between_tokens_matter_and_shifts_add_no_error) {
    reprise_context *context = new_context(1024, 4);
    feed(context, 0, ids, 100);
    for (int32_t seq = 1; seq < 4; seq++) succeeds(reprise_seq_copy(context, 0, seq, -1, -1));
    succeeds(reprise_seq_shift(context, 1, -1, -1, 1600));
    for (int i = 0; i < 200; i++) succeeds(reprise_seq_shift(context, 2, -1, -1, 8));
    succeeds(reprise_seq_shift(context, 3, 50, -1, 1600));
    assert_int_equal(reprise_seq_pos_min(context, 2), 1600);

    row after[4];
    for (int32_t seq = 3; seq >= 0; seq--) after[seq] = feed(context, seq, ids + 100, 40);
    assert_true(same_bits(after[0], cold(140)));
    assert_true(same_bits(after[1], after[2]));
    check_near(distance(after[0], after[1]), 0, 0.03);
    assert_true(distance(after[0], after[3]) > 0.1);
    reprise_context_free(context);
}

TEST(a_full_context_refuses_the_whole_batch) {
    reprise_context *context = new_context(64, 2); /* seven pages */
    feed(context, 0, ids, 5 * 64 + 10);
    succeeds(reprise_seq_copy(context, 0, 1, -1, -1));
    const row before = read_row(context, 0);
    /* One page for the first to grow, and one for the second's copy. */
    reprise_batch_item items[] = {{0, ids + 330, 55, 1}, {1, ids + 330, 1, 1}};
    fails(reprise_decode(context, items, 2), REPRISE_TOO_LONG, "needs 2 pages");
    assert_int_equal(reprise_seq_pos_max(context, 0), 329);
    assert_true(same_bits(read_row(context, 0), before));
    items[0].n_tokens = 54;
    succeeds(reprise_decode(context, items, 2));
    assert_true(same_bits(read_row(context, 1), cold(331)));

    /* No page is free now, and none is needed to take a token back and go on. */
    succeeds(reprise_seq_remove(context, 1, 330, -1));
    assert_true(same_bits(feed(context, 1, ids + 330, 1), cold(331)));
    succeeds(reprise_seq_shift(context, 1, -1, -1, (1 << 30) - 331));
    fails(reprise_decode(context, &items[1], 1), REPRISE_TOO_LONG, "positions end");
    reprise_context_free(context);
}

TEST(a_rolling_context_never_fills_up) {
    reprise_context *context = new_context(128, 1);
    feed(context, 0, ids, 128);
    for (int32_t turn = 0; turn < 100; turn++) {
        const int32_t count = 1 + ids[turn] % 40;
        succeeds(reprise_seq_remove(context, 0, 4, 4 + count));
        succeeds(reprise_seq_shift(context, 0, 4 + count, -1, -count));
        feed(context, 0, ids + turn, (size_t)count);
        assert_int_equal(reprise_seq_pos_max(context, 0), 127);
    }
    reprise_context_free(context);
}

TEST(the_callers_rounding_mode_is_neither_used_nor_lost) {
    const row want = cold(70);
    assert_int_equal(fesetround(FE_UPWARD), 0);
    const row got = cold(70);
    const int mode = fegetround();
    fesetround(FE_TONEAREST);
    assert_int_equal(mode, FE_UPWARD);
    assert_true(same_bits(got, want));
}

TEST(contexts_of_one_model_share_a_pack_and_nothing_else) {
    const rp_path packs = scratch_create();
    const reprise_model_options options = {.size = sizeof options, .pack_folder = packs.text};
    reprise_model *packed;
    reprise_context *first, *second;
    succeeds(reprise_model_load(folder, &options, &packed));
    succeeds(reprise_context_create(packed, NULL, &first));
    succeeds(reprise_context_create(packed, NULL, &second));
    assert_int_equal(rmdir(packs.text), -1); /* the pack is in it */
    feed(first, 0, ids, 30);
    feed(second, 0, ids + 100, 30);
    assert_true(same_bits(feed(first, 0, ids + 30, 1), cold(31)));
    reprise_model_free(packed);
    reprise_context_free(first);
    reprise_context_free(second);
    scratch_remove(&packs);
}

TEST(a_pack_that_is_truncated_in_use_fails_its_context_and_is_packed_again) {
    const rp_path packs = scratch_create();
    const reprise_model_options options = {.size = sizeof options, .pack_folder = packs.text};
    reprise_model *packed;
    reprise_context *context;
    succeeds(reprise_model_load(folder, &options, &packed));
    succeeds(reprise_context_create(packed, NULL, &context));
    rp_path pattern;
    glob_t found;
    check_ok(rp_path_join(&pattern, packs.text, "*.pack", &check_error));
    assert_int_equal(glob(pattern.text, 0, NULL, &found), 0);
    assert_int_equal(truncate(found.gl_pathv[0], 0), 0);
    globfree(&found);
    fails(reprise_decode(context, &(reprise_batch_item){0, ids, 30, 1}, 1), REPRISE_IO,
          ".pack were truncated");
    assert_null(reprise_logits(context, 0));
    reprise_context_free(context);

    succeeds(reprise_context_create(packed, NULL, &context));
    assert_true(same_bits(feed(context, 0, ids, 30), cold(30)));
    reprise_context_free(context);
    reprise_model_free(packed);
    scratch_remove(&packs);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_batch_gives_the_bits_of_its_sequences_alone),
        cmocka_unit_test(a_copied_prefix_and_a_cut_tail_give_the_bits_of_a_cold_run),
        cmocka_unit_test(a_negative_id_removes_from_every_sequence),
        cmocka_unit_test(only_distances_between_tokens_matter_and_shifts_add_no_error),
        cmocka_unit_test(a_full_context_refuses_the_whole_batch),
        cmocka_unit_test(a_rolling_context_never_fills_up),
        cmocka_unit_test(the_callers_rounding_mode_is_neither_used_nor_lost),
        cmocka_unit_test(contexts_of_one_model_share_a_pack_and_nothing_else),
        cmocka_unit_test(a_pack_that_is_truncated_in_use_fails_its_context_and_is_packed_again),
    };
    const int failed = rig_open(argc, argv) ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
    reprise_model_free(model);
    return failed;
}
