/* driver_speech MODEL WHISPER SHORT LONG: tests of transcriptions that need a fixed order of
 * events. SHORT is a recording of one window, and LONG of several. */
#include "support/check.h"

#include "base/alloc.h"
#include "media/sound.h"
#include "speech/speech.h"

static rp_speech *speech;
static rp_engine *engine;
static rp_media *short_one, *long_one;
static const rp_speech_options options = {.prompt = "Sancho", .wants_times = true};

static rp_transcription *begin(rp_asker asker, const rp_media *recording) {
    rp_transcription *t;
    check_ok(rp_transcription_begin(speech, &asker, recording, &options, &t, &check_error));
    return t;
}

/* Frees it. Returns the windows that it computed. */
static int32_t finish(rp_transcription *t, const rp_transcript *want) {
    const rp_transcription_state *state = rp_transcription_read(t);
    while (!state->is_done) check_ok(rp_transcription_advance(t, &check_error));
    assert_string_equal(state->transcript.text.data, want->text.data);
    assert_int_equal(state->transcript.n_segments, want->n_segments);
    assert_memory_equal(state->transcript.segments, want->segments,
                        want->n_segments * sizeof(rp_segment));
    const int32_t n_computed = state->n_computed;
    rp_transcription_free(&t);
    return n_computed;
}

static rp_transcript alone(const rp_media *recording) {
    rp_transcript out;
    check_ok(rp_transcribe(speech, &(rp_asker){.engine = engine}, recording, &options, &out,
                           &check_error));
    assert_true(out.text.size > 0);
    return out;
}

static bool count_down(void *context) {
    return --*(int *)context > 0;
}

TEST(a_caller_goes_on_where_another_left) {
    rp_transcript want = alone(long_one);
    const rp_tenant tenant = {.salt = {{1}}};
    const uint64_t before = rp_engine_read_stats(engine).transcripts;
    int patience = INT32_MAX;
    rp_transcription *first =
        begin((rp_asker){engine, &tenant, count_down, &patience, NULL}, long_one);
    rp_transcription *second = begin((rp_asker){engine, &tenant, NULL, NULL, NULL}, long_one);
    rp_transcription *idle = begin((rp_asker){engine, &tenant, NULL, NULL, NULL}, long_one);
    check_ok(rp_transcription_advance(first, &check_error));
    check_ok(rp_transcription_advance(second, &check_error));
    assert_int_equal(rp_transcription_read(second)->n_computed, 0);
    patience = 3; /* until it has the listener */
    check_fails(rp_transcription_advance(first, &check_error), RP_CANCELLED, "cancelled");
    assert_true(finish(second, &want) > 0);
    assert_int_equal(finish(idle, &want), 0);
    assert_int_equal(rp_engine_read_stats(engine).transcripts, before + 1);
    rp_transcription_free(&first);
    rp_transcript_free(&want);
}

TEST(a_transcript_that_began_before_a_flush_is_not_kept) {
    rp_transcript want = alone(short_one);
    const rp_tenant tenant = {.key = {{9}}};
    const rp_asker asker = {.engine = engine, .tenant = &tenant};
    rp_transcription *early = begin(asker, short_one);
    int64_t n_tokens;
    check_ok(rp_engine_flush(engine, &tenant.key, &n_tokens, &check_error));
    assert_int_equal(finish(early, &want), 1);
    assert_int_equal(finish(begin(asker, short_one), &want), 1);
    assert_int_equal(finish(begin(asker, short_one), &want), 0);
    rp_transcript_free(&want);
}

/* The third time that a caller is asked, it has the listener. Another then has to wait. */
static bool let_another_wait(void *context) {
    if (++*(int *)context != 3) return true;
    int patience = 4;
    rp_transcript out;
    const rp_asker asker = {engine, NULL, count_down, &patience, NULL};
    check_fails(rp_transcribe(speech, &asker, long_one, &options, &out, &check_error), RP_CANCELLED,
                "cancelled");
    return true;
}

TEST(a_caller_can_leave_while_it_waits) {
    rp_transcript want = alone(short_one);
    int n_asked = 0;
    finish(begin((rp_asker){engine, NULL, let_another_wait, &n_asked, NULL}, short_one), &want);
    assert_true(n_asked >= 3);
    rp_transcript_free(&want);
}

static void check_bound(const rp_media *recording, int n_fitting) {
    static const rp_tenant other = {.key = {{1}}};
    const rp_asker asker = {.engine = engine}, newcomer = {.engine = engine, .tenant = &other};
    rp_transcription *open[RP_MAX_TRANSCRIPTIONS + 1], *refused;
    for (int i = 0; i < n_fitting; i++) open[i] = begin(asker, recording);
    check_fails(rp_transcription_begin(speech, &asker, recording, &options, &refused, &check_error),
                RP_BUSY, "try again");
    rp_transcription *uncached = begin((rp_asker){.engine = engine, .key = &other.key}, recording);
    rp_transcription_free(&uncached);
    open[n_fitting] = begin(newcomer, recording);
    check_fails(
        rp_transcription_begin(speech, &newcomer, long_one, &options, &refused, &check_error),
        RP_BUSY, "try again");
    for (int i = 0; i <= n_fitting; i++) rp_transcription_free(&open[i]);
}

TEST(waiting_is_bounded_but_not_for_a_keys_first) {
    check_bound(short_one, RP_MAX_TRANSCRIPTIONS);
    const rp_media longest = {.facts = {.n_samples = RP_MAX_SOUND_SECONDS * RP_SAMPLE_RATE}};
    check_bound(&longest, RP_MAX_TRANSCRIBED_HOURS * 3600 / RP_MAX_SOUND_SECONDS);
}

TEST(each_allocation_may_fail) {
    const rp_tenant tenant = {.salt = {{2}}};
    const rp_asker asker = {.engine = engine, .tenant = &tenant};
    rp_transcript want = alone(short_one), got;
    for (int round = 0; round < 2; round++) { /* the second finds a note */
        rp_status status = RP_NO_MEMORY;
        for (int64_t successes = 0; status == RP_NO_MEMORY; successes++) {
            rp_alloc_fail_after(successes);
            status = rp_transcribe(speech, &asker, short_one, &options, &got, &check_error);
            rp_alloc_fail_after(-1);
        }
        check_ok(status);
        assert_string_equal(got.text.data, want.text.data);
        rp_transcript_free(&got);
    }
    rp_transcript_free(&want);
}

static rp_media *load(const char *path) {
    rp_map file;
    rp_media_facts facts;
    check_ok(rp_map_open(path, &file, &check_error));
    check_ok(rp_media_inspect_sound((const uint8_t *)file.data, file.size, &facts, &check_error));
    rp_media *media =
        rp_media_create((const uint8_t *)file.data, file.size, &facts, RP_DETAIL_AUTO);
    rp_map_close(&file);
    return media;
}

int main(int argc, char **argv) {
    if (argc != 5) return 2;
    const rp_model_options settings = {
        .backend = {.isa = rp_isa_best(), .n_threads = 1, .max_batch_tokens = 64}};
    const rp_engine_options limits = {
        .cache_bytes = 64 << 20, .transcribes = true, .extra_end_token = -1};
    rp_model *model;
    rp_tokenizer *tokenizer;
    check_ok(rp_model_open(argv[1], &settings, &model, &check_error));
    check_ok(rp_tokenizer_open(argv[1], &tokenizer, &check_error));
    check_ok(rp_speech_open(argv[2], &settings, model, &speech, &check_error));
    check_ok(rp_engine_start(model, tokenizer, &limits, &engine, &check_error));
    short_one = load(argv[3]);
    long_one = load(argv[4]);

    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_caller_goes_on_where_another_left),
        cmocka_unit_test(a_transcript_that_began_before_a_flush_is_not_kept),
        cmocka_unit_test(a_caller_can_leave_while_it_waits),
        cmocka_unit_test(waiting_is_bounded_but_not_for_a_keys_first),
        cmocka_unit_test(each_allocation_may_fail),
    };
    const int n_failed = cmocka_run_group_tests(tests, NULL, NULL);
    rp_media_free(&short_one);
    rp_media_free(&long_one);
    rp_engine_free(&engine);
    rp_speech_free(&speech);
    rp_tokenizer_free(&tokenizer);
    rp_model_free(&model);
    return n_failed;
}
