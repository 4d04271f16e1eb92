#include "server/audio/formats.h"

#include <zlib.h>

#include "base/alloc.h"
#include "media/sound.h"
#include "server/render.h"

static double seconds(int32_t samples) {
    return (double)samples / RP_SAMPLE_RATE;
}

static rp_slice text_of(const rp_transcript *transcript, const rp_segment *segment) {
    return (rp_slice){transcript->text.data + segment->text_begin, (size_t)segment->text_size};
}

static void write_whole_text(rp_writer *writer, const rp_transcript *transcript) {
    rp_write_string(writer, "text", rp_buffer_string(&transcript->text), transcript->text.size);
}

/* Clients take a high one for a model that repeats itself. */
static void write_compression_ratio(rp_writer *writer, rp_slice text) {
    uLongf size = compressBound(text.size);
    Bytef *room = rp_alloc(size, 1);
    if (!room || compress(room, &size, (const Bytef *)text.data, text.size) != Z_OK) {
        writer->out->failed = true;
    }
    rp_free(room);
    rp_write_float(writer, "compression_ratio", (float)text.size / (float)size);
}

static void write_segment(rp_writer *writer, const rp_audio_reply *reply, size_t index) {
    const rp_transcript *transcript = reply->transcript;
    const rp_segment *segment = &transcript->segments[index];
    const rp_slice text = text_of(transcript, segment);
    rp_write_object(writer, NULL);
    rp_write_uint(writer, "id", index);
    rp_write_int(writer, "seek", segment->window_begin / (RP_SAMPLE_RATE / 100));
    rp_write_double(writer, "start", seconds(segment->begin));
    rp_write_double(writer, "end", seconds(segment->end));
    rp_write_string(writer, "text", text.data, text.size);
    rp_write_array(writer, "tokens");
    for (int32_t i = 0; i < segment->n_tokens; i++) {
        rp_write_int(writer, NULL, transcript->tokens.ids[segment->first_token + i]);
    }
    rp_write_array_end(writer);
    rp_write_float(writer, "temperature", reply->temperature);
    rp_write_float(writer, "avg_logprob", segment->mean_logprob);
    write_compression_ratio(writer, text);
    rp_write_float(writer, "no_speech_prob", segment->no_speech_chance);
    rp_write_object_end(writer);
}

static void write_json(const rp_audio_reply *reply, rp_writer *writer) {
    const rp_transcript *transcript = reply->transcript;
    rp_write_object(writer, NULL);
    write_whole_text(writer, transcript);
    if (reply->format == RP_AUDIO_VERBOSE_JSON) {
        rp_write_text(writer, "task", reply->translates ? "translate" : "transcribe");
        rp_write_text(writer, "language", reply->translates ? "en" : transcript->language);
        rp_write_double(writer, "duration", seconds(reply->n_samples));
        rp_write_array(writer, "segments");
        for (size_t i = 0; i < transcript->n_segments; i++) write_segment(writer, reply, i);
        rp_write_array_end(writer);
    }
    rp_write_object(writer, "usage");
    rp_write_text(writer, "type", "duration");
    rp_write_int(writer, "seconds", (reply->n_samples + RP_SAMPLE_RATE - 1) / RP_SAMPLE_RATE);
    rp_write_object_end(writer);
    rp_write_object_end(writer);
}

static void write_time(rp_buffer *out, int32_t samples, char point) {
    const int32_t ms = samples / (RP_SAMPLE_RATE / 1000);
    rp_buffer_printf(out, "%02d:%02d:%02d%c%03d", ms / 3600000, ms / 60000 % 60, ms / 1000 % 60,
                     point, ms % 1000);
}

/* On one line, since an empty one would end the cue. WebVTT's text is markup. */
static void write_cue_text(rp_buffer *out, rp_slice text, bool is_vtt) {
    for (size_t i = text.data[0] == ' '; i < text.size; i++) {
        const char byte = text.data[i];
        if (is_vtt && (byte == '&' || byte == '<' || byte == '>')) {
            rp_buffer_text(out, byte == '&' ? "&amp;" : byte == '<' ? "&lt;" : "&gt;");
        } else {
            rp_buffer_byte(out, (char)((unsigned char)byte < ' ' ? ' ' : byte));
        }
    }
}

static void write_subtitles(const rp_transcript *transcript, bool is_vtt, rp_buffer *out) {
    if (is_vtt) rp_buffer_text(out, "WEBVTT\n\n");
    for (size_t i = 0; i < transcript->n_segments; i++) {
        const rp_segment *segment = &transcript->segments[i];
        if (!is_vtt) rp_buffer_printf(out, "%zu\n", i + 1);
        write_time(out, segment->begin, is_vtt ? '.' : ',');
        rp_buffer_text(out, " --> ");
        write_time(out, segment->end, is_vtt ? '.' : ',');
        rp_buffer_byte(out, '\n');
        write_cue_text(out, text_of(transcript, segment), is_vtt);
        rp_buffer_text(out, "\n\n");
    }
}

const char *rp_audio_content_type(rp_audio_format format) {
    if (format == RP_AUDIO_JSON || format == RP_AUDIO_VERBOSE_JSON) return "application/json";
    return format == RP_AUDIO_VTT ? "text/vtt; charset=utf-8" : "text/plain; charset=utf-8";
}

void rp_audio_write(const rp_audio_reply *reply, rp_buffer *out) {
    const rp_buffer *text = &reply->transcript->text;
    if (reply->format == RP_AUDIO_TEXT) {
        rp_buffer_append(out, rp_buffer_string(text), text->size);
        rp_buffer_byte(out, '\n');
    } else if (reply->format == RP_AUDIO_SRT || reply->format == RP_AUDIO_VTT) {
        write_subtitles(reply->transcript, reply->format == RP_AUDIO_VTT, out);
    } else {
        write_json(reply, &(rp_writer){.out = out});
    }
}

static rp_writer begin_event(rp_buffer *out, const char *type) {
    rp_writer writer = rp_sse_begin(out);
    rp_write_object(&writer, NULL);
    rp_write_text(&writer, "type", type);
    return writer;
}

void rp_audio_write_deltas(const rp_transcript *transcript, size_t first, rp_buffer *out) {
    for (size_t i = first; i < transcript->n_segments; i++) {
        const rp_slice text = text_of(transcript, &transcript->segments[i]);
        rp_writer writer = begin_event(out, "transcript.text.delta");
        rp_write_string(&writer, "delta", text.data, text.size);
        rp_event_end(&writer);
    }
}

void rp_audio_write_done(const rp_transcript *transcript, rp_buffer *out) {
    rp_writer writer = begin_event(out, "transcript.text.done");
    write_whole_text(&writer, transcript);
    rp_event_end(&writer);
    rp_buffer_text(out, "data: [DONE]\n\n");
}
