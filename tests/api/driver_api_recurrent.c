/* Contexts and engines on a model with recurrent layers. */
#include "api/rig.h"

#define refused(call, words) fails(call, REPRISE_UNSUPPORTED, words)

static row cold(size_t count) {
    reprise_context *context = new_context(256, 1);
    row logits;
    for (size_t i = 0; i < count; i++) logits = feed(context, 0, ids + i, 1);
    reprise_context_free(context);
    return logits;
}

TEST(forks_and_emptied_sequences_give_the_bits_of_a_cold_run) {
    const row want = cold(150);
    reprise_context *context = new_context(512, 3);
    feed(context, 2, ids + 600, 20);
    succeeds(reprise_seq_remove(context, 2, 0, 20));
    feed(context, 0, ids, 100);
    succeeds(reprise_seq_copy(context, 0, 1, -1, -1));
    const reprise_batch_item items[] = {
        {0, ids + 500, 5, 0}, {1, ids + 100, 50, 1}, {2, ids, 150, 1}};
    succeeds(reprise_decode(context, items, RP_COUNT(items)));
    assert_true(same_bits(read_row(context, 0), want));
    assert_true(same_bits(read_row(context, 1), want));

    succeeds(reprise_seq_keep(context, 2));
    assert_true(same_bits(feed(context, 0, ids, 150), want));
    reprise_context_free(context);
}

TEST(an_edit_that_would_part_a_sequence_is_refused_and_changes_nothing) {
    reprise_context *context = new_context(256, 3);
    feed(context, 0, ids + 300, 10);
    feed(context, 1, ids, 100);
    refused(reprise_seq_remove(context, 1, 90, -1), "cannot remove a part of sequence 1");
    refused(reprise_seq_remove(context, -1, 0, 50), "cannot remove a part of sequence 1");
    refused(reprise_seq_copy(context, 1, 2, 0, 70), "cannot copy a part");
    refused(reprise_seq_shift(context, 1, -1, -1, 5), "cannot shift");
    invalid(reprise_seq_copy(context, 0, 1, -1, -1), "occupied");
    invalid(reprise_seq_remove(context, 1, 50, 40), "ends before");
    succeeds(reprise_seq_remove(context, 1, 100, -1));
    succeeds(reprise_seq_copy(context, 2, 1, -1, -1));
    assert_int_equal(reprise_seq_pos_max(context, 0), 9);
    assert_true(same_bits(feed(context, 1, ids + 100, 1), cold(101)));
    reprise_context_free(context);
}

TEST(an_engine_hits_and_refuses_what_is_approximate) {
    reprise_context *context;
    const reprise_context_options small = {sizeof small, 64, 2};
    starve(reprise_context_create(model, &small, &context));
    reprise_context_free(context);
    reprise_engine *engine;
    starve(reprise_engine_create(model, NULL, &engine));
    reprise_generate_options options;
    succeeds(reprise_generate_options_defaults(&options, sizeof options));
    options.max_tokens = 2;
    reprise_report report = {.size = sizeof report};
    for (int i = 0; i < 2; i++)
        succeeds(reprise_generate(engine, ids, 100, &options, NULL, NULL, &report));
    assert_int_equal(report.prefix_tokens, 99);
    options.kv_budget = 256;
    refused(reprise_generate(engine, ids, 100, &options, NULL, NULL, NULL), "token eviction");
    options.kv_budget = 0;
    options.reuse = REPRISE_REUSE_SHIFT;
    refused(reprise_generate(engine, ids, 100, &options, NULL, NULL, NULL), "shifted reuse");
    reprise_engine_free(engine);
}

int main(int argc, char **argv) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(forks_and_emptied_sequences_give_the_bits_of_a_cold_run),
        cmocka_unit_test(an_edit_that_would_part_a_sequence_is_refused_and_changes_nothing),
        cmocka_unit_test(an_engine_hits_and_refuses_what_is_approximate),
    };
    const int failed = rig_open(argc, argv) ? cmocka_run_group_tests(tests, NULL, NULL) : 2;
    reprise_model_free(model);
    return failed;
}
