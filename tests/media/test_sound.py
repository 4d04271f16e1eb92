"""Recordings into samples and mel frames, against soundfile, pure tones and transformers."""

import hashlib
import io
import os
import struct
import subprocess
from itertools import pairwise

import numpy as np
import pytest
import soundfile

from support.ffmpeg import convert
from support.program import driver

ID3_TAG = b"ID3\x04\x00\x00\x00\x00\x01\x00" + bytes(128)


@pytest.fixture
def run(tmp_path):
    def run(data, *arguments, **env):
        (tmp_path / "sound").write_bytes(data)
        command = [driver("sound"), tmp_path / "sound", *map(str, arguments)]
        return subprocess.run(command, capture_output=True, env=os.environ | env, timeout=120)

    return run


@pytest.fixture
def decode(run):
    def decode(data, *arguments):
        result = run(data, *arguments)
        assert (result.returncode, result.stderr) == (0, b"")
        return np.frombuffer(result.stdout, np.float32)

    return decode


@pytest.fixture
def refusal(run):
    """The message, which must be all that is printed."""

    def refusal(data):
        result = run(data)
        assert (result.returncode, result.stdout, result.stderr.count(b"\n")) == (1, b"", 1)
        return result.stderr.decode()

    return refusal


def encode(samples, rate=16000, form="WAV", subtype=None, **options):
    file = io.BytesIO()
    soundfile.write(file, samples, rate, format=form, subtype=subtype, **options)
    return file.getvalue()


def noise(count, channels=1):
    """The same on every system."""
    raw = hashlib.shake_128(b"noise").digest(2 * count * channels)
    return np.frombuffer(raw, "<i2").reshape(count, channels) / 2**17


def tone(hertz, rate, count):
    return np.sin(2 * np.pi * hertz * np.arange(count) / rate)


def patch(data, at, form, value):
    return data[:at] + struct.pack(form, value) + data[at + struct.calcsize(form) :]


def without_length(mp3):
    """Drops the first frame, in which the encoder states the length."""
    return mp3[mp3.index(mp3[:2], mp3.index(b"LAME")) :]


def ogg_page(contents, flags=0, clock=0, number=0, sizes=None, serial=1):
    sizes = sizes or bytes([255] * (len(contents) // 255) + [len(contents) % 255])
    head = struct.pack("<4sxBqII4xB", b"OggS", flags, clock, serial, number, len(sizes))
    page, crc = head + sizes + contents, 0
    for byte in page:
        crc ^= byte << 24
        for _ in range(8):
            crc = crc << 1 ^ (0x104C11DB7 if crc >> 31 else 0)
    return patch(page, 22, "<I", crc)


def flac_frames(flac):
    """The head, and each frame of a file with few."""
    first = flac.index(b"\xff\xf8", 42)
    starts = [flac.find(flac[first : first + 4] + bytes([i]), first) for i in range(20)]
    starts = [0, *(start for start in starts if start > 0), len(flac)]
    return [flac[begin:end] for begin, end in pairwise(starts)]


WAV_SUBTYPES = "PCM_U8 PCM_16 PCM_24 PCM_32 FLOAT DOUBLE ULAW ALAW IMA_ADPCM MS_ADPCM"
CONTAINERS = [
    ("WAV", "PCM_16"),
    ("RF64", "PCM_16"),
    ("FLAC", "PCM_16"),
    ("MP3", None),
    ("OGG", "VORBIS"),
    ("OGG", "OPUS"),
]


@pytest.mark.parametrize(
    ("form", "subtype", "channels"),
    [
        *[("WAV", subtype, 1) for subtype in [*WAV_SUBTYPES.split(), "GSM610"]],
        *[(form, subtype, 2) for form, subtype in CONTAINERS],
        ("WAVEX", "PCM_24", 6),
        ("FLAC", "PCM_24", 3),
        ("MP3", None, 1),
    ],
)
def test_samples_are_the_mean_of_soundfiles_channels(decode, form, subtype, channels):
    data = encode(noise(9501, channels), 16000, form, subtype)
    want = soundfile.read(io.BytesIO(data), 20000, dtype="float32", always_2d=True)[0]
    tolerance = {"MP3": 1e-5, "OGG": 1e-3}.get(form, 0)
    want = want.mean(axis=1, dtype=np.float64).astype(np.float32)
    np.testing.assert_allclose(decode(data), want, rtol=0, atol=tolerance)


def test_wrappings_of_the_same_samples_change_nothing(decode):
    samples = (noise(3000) * 2**15).astype(np.int16)
    wav, flac = encode(samples), encode(samples, form="FLAC")
    odd_chunk = b"note" + struct.pack("<I", 3) + b"abc\0"
    wrappings = [
        encode(samples, endian="BIG"),
        wav[:12] + odd_chunk + wav[12:] + odd_chunk,
        wav[:12] + wav[36:] + wav[12:36],
        ID3_TAG + flac,
        flac + b"TAG" + bytes(125),
        patch(flac, 22, ">I", 0),  # no length
        *[  # as written to a pipe
            patch(patch(wav, 4, "<I", min(length + 36, 2**32 - 1)), 40, "<I", length)
            for length in (0, 0x7FFFF000, 0x7FFFFFFF, 0x80000000, 0xFFFFFFFF)
        ],
    ]
    for index, data in enumerate([wav, flac, *wrappings]):
        assert np.array_equal(decode(data), samples[:, 0] / 2**15), index


def test_an_mp3_is_read_to_its_end(decode):
    # From its loud start, a decoder would guess a far shorter length.
    samples = np.concatenate([noise(8000), np.zeros((40000, 1))])
    mp3 = encode(samples, form="MP3", bitrate_mode="VARIABLE", compression_level=0.1)
    whole = decode(mp3)
    assert len(whole) == len(samples)
    assert len(samples) <= len(decode(without_length(mp3))) < len(samples) + 3000
    assert np.array_equal(decode(ID3_TAG + mp3 + b"TAG" + bytes(125)), whole)
    assert np.array_equal(decode(mp3 + bytes(5000)), whole)
    assert len(decode(mp3 + mp3)) >= 2 * len(samples)
    header = patch(encode(noise(1))[:44], 20, "<H", 0x55)
    assert np.array_equal(decode(patch(header, 40, "<I", len(mp3)) + mp3), whole)


@pytest.mark.parametrize("rate", [8000, 22050, 44100])
def test_an_mp3_need_not_start_with_a_frame(decode, rate):
    mp3 = encode(noise(rate), rate, "MP3")
    whole = decode(mp3)
    for before in (bytes(9000), ID3_TAG + bytes(9000), ID3_TAG + noise(9000).tobytes()):
        assert np.array_equal(decode(before + mp3), whole)
    assert len(whole) / 2 < len(decode(without_length(mp3)[101:])) < len(whole) + 4000


def test_a_tag_does_not_make_another_format_an_mp3(refusal):
    other = (noise(200000) * 2**17).astype(np.int16).tobytes()
    assert "the file is not WAV" in refusal(ID3_TAG + other)
    assert "the file is an AU recording" in refusal(ID3_TAG + b".snd" + other)
    assert "WebM" in refusal(b"\x1a\x45\xdf\xa3" + encode(noise(9000), form="MP3"))


def test_the_parts_of_a_flac_file_keep_the_wholes_header(decode, refusal):
    flac = encode(noise(3 * 4096), form="FLAC")
    whole, (head, first, *rest) = decode(flac), flac_frames(flac)
    assert np.array_equal(decode(head + first), whole[:4096])
    two_hours = patch(head, 22, ">I", 7200 * 16000)
    assert np.array_equal(decode(two_hours + b"".join(rest)), whole[4096:])
    assert "truncated" in refusal(head + first + rest[0][:50])


def test_flac_in_ogg(decode):
    flac = encode(noise(2 * 4096), form="FLAC")
    head, *frames = flac_frames(flac)
    packets = [b"\x7fFLAC\1\0\0\1" + head[:42], head[42:], *frames]
    pages = [
        ogg_page(p, flags, number=i)
        for i, (p, flags) in enumerate(zip(packets, [2, 0, 0, 4], strict=True))
    ]
    assert np.array_equal(decode(b"".join(pages)), decode(flac))


@pytest.mark.parametrize("subtype", ["OPUS", "VORBIS"])
def test_an_ogg_file_whose_clock_ran_on_in_a_pause(decode, subtype):
    data = encode(noise(48000), 16000, "OGG", subtype)
    at = data.rindex(b"OggS")
    flags, clock, serial, number, count = struct.unpack_from("<5xBqII4xB", data, at)
    sizes, contents = data[at + 27 : at + 27 + count], data[at + 27 + count :]
    late = data[:at] + ogg_page(contents, flags, clock + 96000, number, sizes, serial)
    assert np.array_equal(decode(late)[:48000], decode(data))


def test_every_stream_of_an_ogg_file_is_read(decode, refusal):
    parts = [encode(noise(4000), 8000, "OGG", "VORBIS"), encode(noise(9600), 48000, "OGG", "OPUS")]
    assert np.array_equal(decode(b"".join(parts)), np.concatenate([decode(p) for p in parts]))
    assert "more than 64 streams" in refusal(encode(noise(100), 16000, "OGG") * 65)


@pytest.mark.parametrize("rate", [1000, 8000, 11025, 15999, 22050, 44100, 44101, 48000, 768000])
def test_resampling_keeps_what_fits_and_removes_the_rest(decode, rate):
    count, nyquist = rate // 4 + 1, min(rate, 16000) / 2
    kept = [0.05 * nyquist, 0.9 * nyquist]
    removed = [8001, 0.49 * rate] if rate > 16000 else []
    got = decode(encode(sum(tone(f, rate, count) for f in kept + removed), rate, subtype="FLOAT"))
    assert len(got) == -(-count * 16000 // rate)
    want = sum(tone(f, 16000, len(got)) for f in kept)
    assert np.abs(got - want)[1400:-1400].max() < 2e-5


@pytest.mark.parametrize(("form", "subtype"), CONTAINERS)
def test_a_truncated_file_is_refused(refusal, form, subtype):
    data = encode(noise(40000), 16000, form, subtype)
    for size in (14, 41, 300, len(data) // 2 + 1, len(data) - 3):
        assert "truncated" in refusal(data[:size]), size


def test_a_truncated_mp3_that_states_no_length_is_refused(refusal):
    assert "truncated" in refusal(without_length(encode(noise(9000), form="MP3"))[:-3])


@pytest.mark.parametrize(("form", "subtype"), [("FLAC", None), ("OGG", "VORBIS"), ("OGG", "OPUS")])
def test_a_damaged_file_is_refused(refusal, form, subtype):
    data = encode(noise(80000), 16000, form, subtype)
    assert "damaged" in refusal(patch(data, len(data) // 2, "<Q", 0))


def test_other_faults_are_named(refusal):
    wav, flac = encode(noise(100)), encode(noise(100), form="FLAC")
    mp3 = encode(noise(9000), form="MP3")
    faults = [
        (encode(noise(0)), "no samples"),
        (ID3_TAG, "no samples"),
        (encode(np.array([0, np.nan]), subtype="FLOAT"), "NaN"),
        (encode(np.array([[np.inf, 0]]), 8000, subtype="DOUBLE"), "infinite"),
        (encode(np.array([3e38] * 500), 8000, subtype="FLOAT"), "over 2^31"),
        (patch(wav, 24, "<I", 0), "sample rate is 0 Hz"),
        (patch(wav, 24, "<I", 2**32 - 1), "sample rate is 4294967295 Hz"),
        (patch(wav, 22, "<H", 0), "0 channels"),
        (patch(wav, 20, "<H", 0x1234), "unknown encoding"),
        (wav[:12] + wav[36:], "no fmt chunk"),
        (patch(flac, 22, ">I", 1800 * 16000 + 1), "longer than 30 minutes"),
        (patch(mp3, mp3.index(b"Xing") + 8, ">I", 10**6), "longer than 30 minutes"),
        (patch(encode(noise(9, 8), 96000, "FLAC"), 22, ">I", 10**8), "lower its rate"),
        (encode(noise(100), form="AIFF"), "an AIFF recording, and not WAV, FLAC, MP3, Ogg"),
        (b"\0\0\0\x20ftypM4A ", "M4A"),
        ("\ufeffA text".encode("utf-16-le"), "not WAV"),
    ]
    for data, words in faults:
        assert words in refusal(data)


@pytest.mark.long
def test_the_limit_holds_for_a_file_that_states_no_length(refusal):
    flac = encode(np.zeros(1800 * 16000 + 1, np.int16), form="FLAC", compression_level=0)
    assert "longer than 30 minutes" in refusal(patch(flac, 22, ">I", 0))


@pytest.mark.parametrize("form", ["WAV", "MP3", "OGG"])
def test_each_allocation_may_fail(run, decode, form):
    data = encode(noise(6000), 8000, form)
    result = run(data, 80, FAIL_ALLOCATIONS="1")
    assert result.stdout == decode(data, 80).tobytes()
    assert int(result.stderr.removesuffix(b" failed\n")) >= 6


def test_the_bits_are_the_same_on_every_system(decode):
    samples = (noise(20000) * 2**15).astype(np.int16)
    digest = hashlib.sha256()
    for rate in (8000, 44100, 44101):
        digest.update(decode(encode(samples, rate)).tobytes())
    digest.update(decode(encode(samples), 80).tobytes())
    assert digest.hexdigest()[:16] == "fc1118d6591ef91c"


@pytest.mark.parametrize("n_mels", [80, 128])
def test_mel_frames_match_transformers(transformers, decode, n_mels):
    extractor = transformers.WhisperFeatureExtractor(feature_size=n_mels)
    sweep = np.sin(np.arange(480000) ** 2 / 3e5) / 2 + noise(480000)[:, 0] / 50
    for samples in (sweep, sweep[:479990], sweep[:20001], sweep[9:10], sweep / 1e4, sweep * 0):
        samples = samples.astype(np.float32)
        want = extractor(samples, sampling_rate=16000).input_features[0].T
        got = decode(encode(samples, subtype="FLOAT"), n_mels).reshape(-1, n_mels)
        np.testing.assert_allclose(got, want, rtol=0, atol=2e-4)


def test_gemmas_mel_frames_match_transformers(transformers, decode):
    extractor = transformers.Gemma4AudioFeatureExtractor()
    sweep = np.sin(np.arange(480000) ** 2 / 3e5) / 2 + noise(480000)[:, 0] / 50
    for samples in (sweep, sweep[:1600], sweep[:1601], sweep[:20001] / 1e4, sweep[:4000] * 0):
        samples = samples.astype(np.float32)
        want = extractor([samples])
        got = decode(encode(samples, subtype="FLOAT"), 128, "gemma").reshape(-1, 128)
        real = want.input_features[0][want.input_features_mask[0]]
        np.testing.assert_allclose(got, real, rtol=0, atol=2e-4)


# MP4, WebM and AAC

# At 48 kHz. It rises, so it matches itself only where it is not shifted.
SWEEP = encode(np.sin(np.arange(72000) ** 2 / 5e5) / 2, 48000)
VIDEO = "-f lavfi -i testsrc=size=32x32:rate=5:duration=2"
FRAGMENTS = "-movflags empty_moov -frag_duration 500000"


@pytest.mark.parametrize(
    ("extension", "options", "before"),
    [
        ("m4a", "", ""),  # with its index at the end
        ("m4a", "-movflags +faststart -ar 44100", ""),
        ("mp4", "-c:v mpeg4", VIDEO),
        ("mp4", "-c:a libopus", ""),
        ("mp4", "-c:a libmp3lame", ""),
        ("mp4", "-c:a ac3", ""),
        ("webm", "", ""),
        ("webm", "-c:v libvpx", VIDEO),
        ("webm", "-c:a libvorbis", ""),
    ],
)
def test_a_lossy_track_starts_with_its_first_sample(decode, extension, options, before):
    want, got = decode(SWEEP), decode(convert(SWEEP, extension, options, before))
    assert abs(len(got) - len(want)) < 512  # an encoder writes whole packets
    assert np.std(got[:23000] - want[:23000]) < 0.02  # one sample's shift gives over 0.1


@pytest.mark.parametrize(
    ("extension", "codec"),
    [
        ("m4a", "alac"),
        ("m4a", "alac -sample_fmt s32p"),
        ("mov", "pcm_s16be"),
        ("mov", "pcm_s24le"),
        ("mkv", "flac"),
        ("mkv", "pcm_f32le"),
    ],
)
def test_a_lossless_track_has_the_samples_of_its_source(decode, extension, codec):
    wav = encode(noise(9501, 2), 44100)
    assert np.array_equal(decode(convert(wav, extension, f"-c:a {codec}")), decode(wav))


def test_aac_that_states_no_priming_keeps_it(decode):
    wav = convert(SWEEP, "wav", "-ar 16000")
    want, aac = decode(convert(wav, "m4a")), convert(wav, "aac")
    for file in [aac, ID3_TAG + aac + b"TAG" + bytes(125), convert(wav, "mp4", FRAGMENTS)]:
        np.testing.assert_allclose(decode(file)[1024:][: len(want)], want, atol=1e-4)


def test_what_an_edit_list_hides_is_left_out(decode):
    want = decode(SWEEP)[8000:]
    got = decode(convert(convert(SWEEP, "m4a"), "m4a", "-c copy", "-ss 0.5"))
    assert 0 <= len(got) - len(want) < 512
    assert np.std((got[: len(want)] - want)[512:]) < 0.02  # the first packet fades in


def test_a_live_webm_states_no_length(decode, refusal):
    want, live = decode(convert(SWEEP, "webm")), convert(SWEEP, "webm", live=True)
    cluster = live.index(b"\x1f\x43\xb6\x75") + 4
    live = patch(live, cluster, ">H", 0x7FFF)  # as a browser writes it: of unknown size
    # Chrome ends each slice of a recording with the first byte of the next block or cluster.
    for file in [live, live + b"\xa3", live + b"\x1f"]:
        assert np.array_equal(decode(file), want)
    assert "truncated" in refusal(live[:-3])


def test_the_default_one_of_several_tracks_is_read(decode):
    wav = encode(noise(9000))
    tracks = "-map 0 -map 1 -c:a:0 flac -c:a:1 flac -disposition:a:0 0 -disposition:a:1 default"
    assert np.array_equal(decode(convert(wav, "mkv", tracks, "-f lavfi -i sine=d=1")), decode(wav))
    tracks = "-map 0 -map 1 -c:a:0 mp2 -c:a:1 flac -disposition:a:0 default"
    assert np.array_equal(decode(convert(wav, "mkv", tracks, "-f lavfi -i sine=d=1")), decode(wav))


@pytest.mark.parametrize(
    ("extension", "options"),
    [
        ("m4a", ""),
        ("m4a", "-movflags +faststart"),
        ("mp4", f"{FRAGMENTS} -movflags empty_moov+skip_trailer"),
        ("webm", ""),
        ("aac", ""),
    ],
)
def test_a_truncated_track_is_refused(refusal, extension, options):
    data = convert(SWEEP, extension, options)
    for size in (14, 41, 300, len(data) // 2 + 1, len(data) - 3):
        assert "truncated" in refusal(data[:size]), size


def test_faults_of_containers_are_named(refusal):
    m4a, webm = convert(SWEEP, "m4a"), convert(SWEEP, "webm")
    sizes, header, length = m4a.index(b"stsz"), m4a.index(b"mdhd"), webm.index(b"\x44\x89\x88")
    faults = [
        (convert(SWEEP, "mp4", "-an -c:v mpeg4", VIDEO), "MP4 file: it has no sound track"),
        (convert(SWEEP, "mkv", "-c:a mp2"), "an encoding that cannot be read (mp2)"),
        (m4a[: m4a.index(b"moov") - 4], "M4A file: it is truncated"),
        (m4a + m4a, "joined from several files"),
        (m4a[:3000] + bytes(2000) + m4a[5000:], "damaged"),
        (webm[:3000] + bytes(2000) + webm[5000:], "damaged"),
        (patch(patch(m4a, sizes + 8, ">I", 1), sizes + 12, ">I", 10**8), "4 million packets"),
        (patch(m4a, header + 16, ">I", 1).replace(b"elst", b"free"), "longer than 30 minutes"),
        (patch(webm, length + 3, ">d", 1802e3), "longer than 30 minutes"),
    ]
    for data, words in faults:
        assert words in refusal(data)


def test_a_playlist_is_no_recording(refusal, tmp_path):
    (tmp_path / "other.wav").write_bytes(SWEEP)
    for playlist in [
        b"ffconcat version 1.0\nfile other.wav\n",
        b"#EXTM3U\n#EXTINF:1,\nother.wav\n",
    ]:
        assert "the file is not WAV" in refusal(playlist)


def test_ffmpeg_is_loaded_only_for_its_formats(run, tmp_path):
    m4a = convert(SWEEP, "m4a")
    for major in range(59, 80):
        (tmp_path / f"libavformat.so.{major}").write_text("no library")
    assert run(SWEEP, LD_LIBRARY_PATH=tmp_path).returncode == 0
    message = run(m4a, LD_LIBRARY_PATH=tmp_path).stderr
    assert b"M4A file: a library is missing" in message and b"install FFmpeg's" in message
