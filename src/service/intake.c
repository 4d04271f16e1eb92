/* The work goes from cheap to slow, so that a fault is found early:
 *
 *   1. read each part, and recall what is known of its file or read a picture's header
 *   2. decode the files that are new
 *   3. transcribe
 *
 * Before each slow step a draft is rendered, in which whatever is not known yet takes the fewest
 * tokens that it could. */
#include "service/intake.h"

#include <string.h>

#include "base/alloc.h"
#include "base/bounds.h"
#include "chat/prune.h"
#include "media/image.h"
#include "media/sound.h"
#include "service/media_part.h"

typedef struct {
    const rp_message_file *part;
    rp_media *media; /* ours alone until the last rendering, so its facts may still change */
    rp_digest name;  /* of the file */
    size_t original; /* the first item with the same file, which may be this one */
    bool is_known;   /* its facts are the file's */
    rp_transcript transcript;
} item;

typedef struct {
    const rp_intake *intake;
    rp_conversation conversation;
    rp_prompt *prompt;
    item *items;
    size_t count;
    rp_attachment *attachments;
    int64_t n_pixels, n_samples; /* so far */
    size_t most_added;           /* tokens, since the last draft */
    bool has_warned;             /* of slow work */
} reading;

#define TAKE_IT_OUT                                                                                \
    "Take it out of the history (in an agent, rewind to before it or start a new chat), or "

rp_status rp_intake_check_kind(const rp_intake *intake, rp_media_kind kind, rp_error *err) {
    static const char *const for_clients[] = {
        [RP_MEDIA_IMAGE] = TAKE_IT_OUT "use a model such as HuggingFaceTB/SmolVLM-256M-Instruct",
        [RP_MEDIA_SOUND] =
            TAKE_IT_OUT "have it transcribed with --speech-model openai/whisper-tiny",
    };
    const char *way_out = intake->ways_out[kind] ? intake->ways_out[kind] : for_clients[kind];
    if (rp_encoders_take(intake->encoders, kind)) return RP_OK;
    const bool is_sound = kind == RP_MEDIA_SOUND;
    if (is_sound && intake->speech) return RP_OK;
    const char *why = intake->encoders->why_absent[kind];
    return rp_fail(err, RP_UNSUPPORTED, "a %s, but this model cannot %s%s%s. %s",
                   is_sound ? "recording" : "picture", is_sound ? "hear" : "see",
                   why ? ", as " : "", why ? why : "", way_out);
}

rp_status rp_intake_check_length(const rp_intake *intake, const rp_media_facts *facts,
                                 rp_error *err) {
    const bool is_heard =
        facts->kind == RP_MEDIA_SOUND && rp_encoders_take(intake->encoders, RP_MEDIA_SOUND);
    if (!is_heard || facts->n_samples >= RP_LEAST_HEARD_SAMPLES) return RP_OK;
    return rp_fail(err, RP_INVALID, "%d ms, but the model needs at least %d ms",
                   facts->n_samples / (RP_SAMPLE_RATE / 1000),
                   RP_LEAST_HEARD_SAMPLES / (RP_SAMPLE_RATE / 1000));
}

static bool is_transcribed(const reading *r, const item *it) {
    return it->media->facts.kind == RP_MEDIA_SOUND &&
           !rp_encoders_take(r->intake->encoders, RP_MEDIA_SOUND);
}

/* Step 1. */

/* `room` is scratch. */
static rp_status read_item(const reading *r, item *it, rp_buffer *room, rp_error *err) {
    rp_slice file;
    const rp_status status = rp_media_part_read(it->part, room, &file, err);
    const uint8_t *bytes = (const uint8_t *)file.data;
    const bool is_image = rp_is_image(bytes, file.size);
    const bool is_sound = !is_image && rp_is_sound(bytes, file.size);
    const rp_media_kind kind = is_image   ? RP_MEDIA_IMAGE
                               : is_sound ? RP_MEDIA_SOUND
                                          : it->part->stated_kind;
    /* This fault comes first, since mending another would not help. */
    RP_TRY(rp_media_part_blame(it->part, "is", rp_intake_check_kind(r->intake, kind, err), err));
    RP_TRY(status);
    rp_media_facts facts = {.kind = kind, .n_samples = is_sound ? RP_LEAST_HEARD_SAMPLES : 0};
    if (!is_image && !is_sound) { /* which fails at once */
        RP_TRY(rp_media_part_blame(
            it->part, "cannot be used:", rp_media_inspect(bytes, file.size, &facts, err), err));
    }
    it->media = rp_media_create(bytes, file.size, &facts, it->part->detail);
    return it->media ? RP_OK : rp_no_memory(err);
}

static rp_status name_item(reading *r, size_t index, rp_error *err) {
    static const char purpose[] = "the facts of a file";
    item *it = &r->items[index];
    rp_hash hash;
    rp_hash_begin(&hash);
    rp_hash_field(&hash, purpose, sizeof purpose);
    rp_hash_bytes(&hash, it->media->bytes, it->media->size);
    RP_TRY(rp_hash_end(&hash, &it->name, err));
    while (memcmp(&r->items[it->original].name, &it->name, sizeof it->name) != 0) it->original++;
    return RP_OK;
}

static rp_status check_totals(const reading *r, rp_error *err) {
    if (r->n_pixels > RP_MAX_MEDIA_MEGAPIXELS * INT64_C(1000000)) {
        return rp_fail_field(err, RP_INVALID, "messages",
                             "hold more than the limit of %d megapixels in all; send smaller "
                             "pictures, or leave the oldest out",
                             RP_MAX_MEDIA_MEGAPIXELS);
    }
    if (r->n_samples <= RP_MAX_MEDIA_HOURS * INT64_C(3600) * RP_SAMPLE_RATE) return RP_OK;
    return rp_fail_field(err, RP_INVALID, "messages",
                         "hold more than the limit of %d hours of sound in all; leave the "
                         "oldest out",
                         RP_MAX_MEDIA_HOURS);
}

/* For an item that is the first with its file. */
static rp_status learn(reading *r, item *it, const rp_media_facts *facts, rp_error *err) {
    it->media->facts = *facts;
    it->is_known = true;
    r->n_samples += facts->n_samples;
    const rp_status status = rp_intake_check_length(r->intake, facts, err);
    RP_TRY(rp_media_part_blame(it->part, "lasts", status, err));
    return check_totals(r, err);
}

static rp_status recall(reading *r, item *it, rp_error *err) {
    const rp_asker *asker = &r->intake->asker;
    rp_media_facts facts;
    rp_buffer note = {0};
    const bool is_known = asker->tenant &&
                          rp_engine_recall(asker->engine, asker->tenant, &it->name, &note) &&
                          note.size == sizeof facts;
    if (is_known) memcpy(&facts, note.data, sizeof facts);
    rp_buffer_free(&note);
    return is_known ? learn(r, it, &facts, err) : RP_OK;
}

static void turn(rp_media_facts *facts) {
    const int32_t width = facts->width;
    facts->width = facts->height;
    facts->height = width;
}

/* By its header. Which way up it stands is not known yet, so it gets the way with fewer tokens; or
 * else the wide one, whose markup has fewer lines. */
static rp_status measure(const reading *r, item *it, rp_error *err) {
    int32_t width, height;
    const rp_status status =
        rp_image_measure(it->media->bytes, it->media->size, &width, &height, err);
    RP_TRY(rp_media_part_blame(it->part, "cannot be used:", status, err));
    rp_media_facts *facts = &it->media->facts;
    facts->width = rp_smaller(width, height);
    facts->height = rp_larger(width, height);
    const int64_t if_tall = rp_media_count_tokens(r->intake->encoders, it->media);
    turn(facts);
    if (rp_media_count_tokens(r->intake->encoders, it->media) > if_tall) turn(facts);
    return RP_OK;
}

/* For an item that is the first with its file. */
static rp_status size_up(reading *r, item *it, rp_error *err) {
    const rp_media_facts *facts = &it->media->facts;
    RP_TRY(recall(r, it, err));
    if (facts->kind == RP_MEDIA_IMAGE && !it->is_known) RP_TRY(measure(r, it, err));
    r->n_pixels += (int64_t)facts->width * facts->height;
    return check_totals(r, err);
}

static rp_status read_items(reading *r, rp_error *err) {
    rp_buffer file = {0};
    rp_status status = RP_OK;
    for (size_t i = 0; i < r->count && status == RP_OK; i++) {
        status = read_item(r, &r->items[i], &file, err);
        if (status == RP_OK) status = name_item(r, i, err);
        if (status == RP_OK && r->items[i].original == i) status = size_up(r, &r->items[i], err);
    }
    rp_buffer_free(&file);
    return status;
}

/* Rendering, with what is known so far. */

static rp_status render(reading *r, rp_error *err) {
    for (size_t i = 0; i < r->count; i++) {
        const item *it = &r->items[i], *original = &r->items[it->original];
        if (it != original) it->media->facts = original->media->facts;
        r->attachments[i] = (rp_attachment){
            .message = it->part->message,
            .media = is_transcribed(r, it) ? NULL : it->media,
            .text = rp_buffer_string(&original->transcript.text),
            .text_size = original->transcript.text.size,
        };
    }
    const rp_intake *intake = r->intake;
    r->conversation.context_size = intake->must_fit ? intake->context_size : 0;
    r->conversation.may_be_pruned = intake->prune;
    rp_prompt_free(r->prompt);
    if (!intake->prune) return rp_chat_render(intake->chat, &r->conversation, r->prompt, err);
    return rp_chat_render_pruned(intake->chat, &r->conversation, intake->context_size,
                                 intake->max_tokens, r->prompt, err);
}

static rp_status check_draft(reading *r, rp_error *err) {
    const rp_intake *intake = r->intake;
    RP_TRY(render(r, err));
    r->most_added = 0;
    if (intake->must_fit && r->prompt->tokens.count > (size_t)intake->context_size) {
        return rp_refuse_long_prompt(intake->context_size, r->prompt->tokens.count, true, err);
    }
    if (r->has_warned || !intake->before_slow_work) return RP_OK;
    r->has_warned = true;
    return intake->before_slow_work(intake->asker.context, r->prompt, err);
}

/* If nothing can be pruned, what has been learnt so far may make the rest of the work vain. */
static rp_status check_growth(reading *r, rp_error *err) {
    const rp_intake *intake = r->intake;
    const size_t n_tokens = r->prompt->tokens.count + r->most_added;
    const bool may_overflow =
        intake->must_fit && !intake->prune && n_tokens > (size_t)intake->context_size;
    return may_overflow ? check_draft(r, err) : RP_OK;
}

/* Step 2. */

static rp_status inspect(reading *r, item *it, rp_error *err) {
    const rp_asker *asker = &r->intake->asker;
    rp_media_facts facts;
    RP_TRY(rp_check_wanted(asker, err));
    if (asker->tenant) rp_engine_expect_note(asker->engine, asker->tenant, &it->name);
    const rp_status status = rp_media_inspect(it->media->bytes, it->media->size, &facts, err);
    if (status != RP_OK) return rp_media_part_blame(it->part, "cannot be used:", status, err);
    if (asker->tenant)
        rp_engine_note(asker->engine, asker->tenant, &it->name, &facts, sizeof facts);
    return learn(r, it, &facts, err);
}

static size_t count_heard_tokens(const reading *r, const item *it) {
    if (it->media->facts.kind != RP_MEDIA_SOUND || is_transcribed(r, it)) return 0;
    return (size_t)rp_media_count_tokens(r->intake->encoders, it->media);
}

/* The newest first, since a chat's earlier files have been good before. */
static rp_status inspect_items(reading *r, rp_error *err) {
    bool has_draft = false;
    for (size_t i = r->count; i-- > 0;) {
        item *it = &r->items[i];
        if (it->original != i || it->is_known) continue;
        RP_TRY(has_draft ? check_growth(r, err) : check_draft(r, err));
        has_draft = true;
        RP_TRY(inspect(r, it, err));
        r->most_added += count_heard_tokens(r, it);
    }
    return RP_OK;
}

/* Step 3. */

static rp_status transcribe_items(reading *r, rp_error *err) {
    const rp_intake *intake = r->intake;
    bool has_draft = false;
    for (size_t i = 0; i < r->count; i++) {
        item *it = &r->items[i];
        if (it->original != i || !is_transcribed(r, it)) continue;
        RP_TRY(has_draft ? check_growth(r, err) : check_draft(r, err));
        has_draft = true;
        const rp_status status = rp_transcribe(intake->speech, &intake->asker, it->media,
                                               &(rp_speech_options){0}, &it->transcript, err);
        RP_TRY(rp_media_part_blame(it->part, "cannot be transcribed:", status, err));
        r->most_added += it->transcript.text.size;
    }
    return RP_OK;
}

static rp_status take_in(reading *r, rp_error *err) {
    const rp_message_list *messages = r->conversation.messages;
    if (messages->n_files > RP_MAX_MEDIA_PARTS) {
        return rp_fail_field(
            err, RP_INVALID, "messages",
            "hold more than the limit of %d pictures and recordings; leave the oldest out",
            RP_MAX_MEDIA_PARTS);
    }
    r->items = rp_alloc((size_t)messages->n_files, sizeof *r->items);
    r->attachments = rp_alloc((size_t)messages->n_files, sizeof *r->attachments);
    if (!r->items || !r->attachments) return rp_no_memory(err);
    r->count = (size_t)messages->n_files;
    for (size_t i = 0; i < r->count; i++) r->items[i].part = &messages->files[i];
    r->conversation.attachments = r->attachments;
    r->conversation.encoders = r->intake->encoders;
    RP_TRY(read_items(r, err));
    RP_TRY(inspect_items(r, err));
    RP_TRY(transcribe_items(r, err));
    RP_TRY(render(r, err));
    if (!r->prompt->is_only_counted) return RP_OK;
    return rp_refuse_long_prompt(r->intake->context_size, r->prompt->tokens.count, true, err);
}

rp_status rp_intake_render(const rp_intake *intake, const rp_conversation *conversation,
                           rp_prompt *out, rp_error *err) {
    reading r = {.intake = intake, .conversation = *conversation, .prompt = out};
    const rp_status status = take_in(&r, err);
    for (size_t i = 0; i < r.count; i++) {
        rp_media_free(&r.items[i].media);
        rp_transcript_free(&r.items[i].transcript);
    }
    rp_free(r.items);
    rp_free(r.attachments);
    return status;
}
