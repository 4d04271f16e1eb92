"""Pictures decode to Pillow's pixels and are cut into the processor's tiles, byte for byte."""

import io
import struct
import subprocess
import zlib

import numpy as np
import pillow_heif
import pytest
from PIL import Image, ImageOps, JpegImagePlugin, TiffImagePlugin

from support.program import driver

ORIENTATION = 0x112

pillow_heif.register_heif_opener()


@pytest.fixture
def run(tmp_path):
    def run(file, *tiling):
        (tmp_path / "picture").write_bytes(file)
        command = [driver("image"), tmp_path / "picture", *map(str, tiling)]
        return subprocess.run(command, capture_output=True, timeout=120)

    return run


@pytest.fixture
def read(run):
    """The two numbers that the driver prints, and the bytes after them."""

    def read(file, *tiling):
        result = run(file, *tiling)
        assert (result.returncode, result.stderr) == (0, b"")
        line, pixels = result.stdout.split(b"\n", 1)
        return *map(int, line.split()), np.frombuffer(pixels, np.uint8)

    return read


@pytest.fixture
def decode(read):
    def decode(file):
        width, height, pixels = read(file)
        return pixels.reshape(height, width, 3)

    return decode


@pytest.fixture
def refusal(run):
    """The driver's message, which must be all that was printed."""

    def refusal(file):
        result = run(file)
        assert (result.returncode, result.stdout) == (1, b"")
        (message,) = result.stderr.decode().splitlines()
        return message

    return refusal


def noise(mode="RGB", width=37, height=21, seed=0):
    size = width * height * Image.getmodebands(mode)
    return Image.frombytes(mode, (width, height), np.random.default_rng(seed).bytes(size))


def saved(image, kind, **options):
    file = io.BytesIO()
    image.save(file, kind, **options)
    return file.getvalue()


def by_pillow(file):
    image = ImageOps.exif_transpose(Image.open(io.BytesIO(file))).convert("RGBA")
    return np.array(Image.alpha_composite(Image.new("RGBA", image.size, "white"), image))[..., :3]


def chunk(kind, data=b""):
    return struct.pack(">I", len(data)) + kind + data + struct.pack(">I", zlib.crc32(kind + data))


def png_file(width, height, rows, depth=8, colour=2, interlaced=False, before=b"", after=b""):
    header = chunk(b"IHDR", struct.pack(">IIBBBBB", width, height, depth, colour, 0, 0, interlaced))
    pixels = chunk(b"IDAT", zlib.compress(rows))
    return b"\x89PNG\r\n\x1a\n" + header + before + pixels + after + chunk(b"IEND")


def png_of(samples, depth, colour, interlaced=False, **chunks):
    """Pillow writes neither 16-bit colour nor interlaced files."""
    passes = [(0, 0, 1, 1)]
    if interlaced:
        passes = [(0, 0, 8, 8), (4, 0, 8, 8), (0, 4, 4, 8), (2, 0, 4, 4), (0, 2, 2, 4)]
        passes += [(1, 0, 2, 2), (0, 1, 1, 2)]
    rows = b""
    for left, top, across, down in passes:
        for row in samples[top::down, left::across]:
            bits = row.reshape(-1, 1) >> np.arange(depth - 1, -1, -1) & 1
            rows += b"\0" + np.packbits(bits).tobytes() if row.size else b""
    return png_file(samples.shape[1], samples.shape[0], rows, depth, colour, interlaced, **chunks)


def exif_of(orientation, order="<"):
    entries = struct.pack(f"{order}HHI4s", 0x10F, 2, 4, b"Cam")
    entries += struct.pack(f"{order}HHIHH", ORIENTATION, 3, 1, orientation, 0)
    mark = b"II" if order == "<" else b"MM"
    return b"Exif\0\0" + mark + struct.pack(f"{order}HIH", 42, 8, 2) + entries + bytes(4)


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "JPEG", {"subsampling": 0}),
        ("RGB", "JPEG", {"subsampling": 1}),
        ("RGB", "JPEG", {"subsampling": 2, "restart_marker_blocks": 1}),
        ("RGB", "JPEG", {"progressive": True}),
        ("RGB", "JPEG", {"keep_rgb": True}),
        ("L", "JPEG", {}),
        ("CMYK", "JPEG", {}),
        ("CMYK", "JPEG", {"progressive": True}),
        ("RGB", "MPO", {"save_all": True, "append_images": [noise(seed=1)]}),
        ("RGBA", "PNG", {"save_all": True, "append_images": [noise("RGBA", seed=1)]}),
        ("L", "PNG", {"transparency": noise("L").getpixel((0, 0))}),
        ("RGB", "PNG", {"transparency": noise().getpixel((0, 0))}),
        ("RGB", "WEBP", {}),
        ("RGB", "WEBP", {"lossless": True}),
        ("RGBA", "WEBP", {}),
        ("RGBA", "WEBP", {"lossless": True}),
        ("RGB", "WEBP", {"save_all": True, "append_images": [noise(seed=1)]}),
        ("RGBA", "WEBP", {"save_all": True, "append_images": [noise("RGBA", seed=1)]}),
    ],
)
def test_pixels_equal_pillows(decode, mode, kind, options):
    file = saved(noise(mode), kind, **options)
    assert np.array_equal(decode(file), by_pillow(file))


def test_ycck(decode):
    plain = saved(noise("CMYK"), "JPEG")
    transform = plain.index(b"Adobe") + 11
    file = plain[:transform] + b"\2" + plain[transform + 1 :]
    assert np.array_equal(decode(file), by_pillow(file))
    assert not np.array_equal(by_pillow(file), by_pillow(plain))


def test_every_level_at_every_opacity(decode):
    level, alpha = np.indices((256, 256))
    file = png_of(np.dstack([level, alpha]), 8, 4)
    assert np.array_equal(decode(file), by_pillow(file))


@pytest.mark.parametrize("interlaced", [False, True])
@pytest.mark.parametrize(
    ("colour", "channels", "depths"),
    [(0, 1, [1, 2, 4, 8]), (2, 3, [8, 16]), (3, 1, [1, 2, 4, 8]), (4, 2, [8, 16]), (6, 4, [8, 16])],
)
def test_every_kind_of_png(decode, colour, channels, depths, interlaced):
    random = np.random.default_rng(0)
    for depth in depths:
        before = chunk(b"gAMA", struct.pack(">I", 100000))  # which changes no pixel
        if colour == 3:
            before += chunk(b"PLTE", random.bytes(3 << depth))
            before += chunk(b"tRNS", random.bytes(1 << depth - 1))
        for shape in [(11, 13), (1, 2)]:
            samples = random.integers(1 << depth, size=(*shape, channels))
            file = png_of(samples, depth, colour, interlaced, before=before)
            assert np.array_equal(decode(file), by_pillow(file))


def test_grey_of_16_bits_is_scaled_where_pillow_clips_it(decode):
    samples = np.array([[0, 0x00FF, 0x4000, 0x4001, 0x80FF, 0xFFFF]])
    file = png_of(samples, 16, 0, before=chunk(b"tRNS", b"\x40\x01"))
    assert decode(file).tolist() == [[[level] * 3 for level in [0, 0, 0x40, 255, 0x80, 255]]]


def test_a_first_frame_that_is_smaller_than_the_animation(decode):
    frame = Image.new("RGBA", (64, 48))
    frame.paste(noise(), (10, 6))
    file = saved(frame, "WEBP", save_all=True, append_images=[noise("RGBA", 64, 48)])
    assert file[file.index(b"ANMF") + 8] == 10 // 2
    assert np.array_equal(decode(file), by_pillow(file))


@pytest.mark.parametrize("order", "<>")
@pytest.mark.parametrize("kind", ["JPEG", "PNG", "WEBP"])
def test_exif_orientation(decode, kind, order):
    seen = set()
    for orientation in range(10):
        file = saved(noise("RGB", 70, 67), kind, exif=exif_of(orientation, order))
        pixels = decode(file)
        assert np.array_equal(pixels, by_pillow(file))
        seen.add(pixels.tobytes())
    assert len(seen) == 8


@pytest.mark.parametrize("xmp", [b'<a tiff:Orientation="6"/>', b"<tiff:Orientation>6</"])
def test_xmp_counts_where_exif_is_silent(decode, xmp):
    def files(exif):
        yield from (saved(noise(), kind, xmp=xmp, exif=exif) for kind in ["JPEG", "WEBP"])
        after = chunk(b"iTXt", b"XML:com.adobe.xmp" + bytes(5) + xmp)
        yield png_of(np.array(noise()), 8, 2, after=after + chunk(b"eXIf", exif[6:]))

    for exif, shape in [(Image.Exif().tobytes(), (37, 21, 3)), (exif_of(1), (21, 37, 3))]:
        for file in files(exif):
            assert by_pillow(file).shape == shape
            assert np.array_equal(decode(file), by_pillow(file))


def test_a_pngs_orientation_may_stand_in_any_text_chunk(decode):
    digits = exif_of(6).hex().encode()
    profile = b"\nexif\n%8d\n%s\n%s\n" % (len(digits) // 2, digits[:72], digits[72:])
    texts = [(b"Raw profile type exif", profile), (b"XML:com.adobe.xmp", b'tiff:Orientation="6"')]
    for keyword, text in texts:
        for before in [
            chunk(b"tEXt", keyword + b"\0" + text),
            chunk(b"zTXt", keyword + b"\0\0" + zlib.compress(text)),
            chunk(b"iTXt", keyword + b"\0\1\0en\0\0" + zlib.compress(text)),
        ]:
            file = png_of(np.array(noise()), 8, 2, before=before)
            assert by_pillow(file).shape == (37, 21, 3)
            assert np.array_equal(decode(file), by_pillow(file))


def test_flaws_that_leave_the_pixels_whole_are_passed_over(decode):
    plain = saved(noise(), "JPEG")
    exif = exif_of(6)
    for file in [
        plain + b"a video that a phone appends",
        plain.replace(b"\xff\xda", b"junk\xff\xda"),
        saved(noise(), "JPEG", exif=exif[:-12]),
        saved(noise(), "JPEG", exif=exif[:10] + b"\xff" * 4 + exif[14:]),
    ]:
        assert np.array_equal(decode(file), by_pillow(plain))
    flawed = chunk(b"iCCP", b"no profile") + chunk(b"tEXt", b"a\0b")[:-1] + b"?"
    assert np.array_equal(decode(png_of(np.array(noise()), 8, 2, before=flawed)), noise())


def test_damage_is_refused(refusal):
    jpeg, png, webp = (saved(noise(), kind) for kind in ["JPEG", "PNG", "WEBP"])
    assert "JPEG file is corrupt" in refusal(jpeg[:-200] + b"\xff\xd9")
    assert "PNG file is corrupt" in refusal(png[:100] + bytes([png[100] ^ 1]) + png[101:])
    assert "PNG file is corrupt" in refusal(png_file(4, 4, bytes(13 * 3)))
    assert "as if it were text" in refusal(png.replace(b"\r\n", b"\n"))
    assert "WebP file is corrupt" in refusal(webp[:20] + bytes(10) + webp[30:])
    twelve_bits = jpeg.replace(b"\xff\xc0\0\x11\x08", b"\xff\xc1\0\x11\x0c")
    assert "this kind of JPEG cannot be read" in refusal(twelve_bits)


def test_the_size_is_judged_from_the_header(refusal):
    jpeg = saved(noise(), "JPEG", progressive=True)
    webp = saved(noise(), "WEBP")
    for file in [
        webp.replace(struct.pack("<HH", 37, 21), struct.pack("<HH", 10000, 6501), 1),
        png_file(10000, 6501, b""),
    ]:
        assert "too large: it has 10000 x 6501 pixels" in refusal(file)
    for side, words in [(16125, "the most is 260 million"), (15000, "as a baseline JPEG")]:
        sides = struct.pack(">HH", 21, 37), struct.pack(">HH", side, side)
        assert words in refusal(jpeg.replace(*sides, 1))
    assert "too large" in refusal(png_file(2**31 - 1, 2**31 - 1, b""))
    assert "1 million a side" in refusal(png_file(1, 1000001, b""))


def test_needless_work_is_refused(refusal):
    jpeg = saved(noise(), "JPEG", progressive=True)
    start = jpeg.index(b"\xff\xda")
    scan = jpeg[start : jpeg.index(b"\xff\xc4", start)]
    scan = scan[:13] + b"\0" + scan[14:]  # to full precision, so that it may come again
    assert "more than 100 scans" in refusal(jpeg[:start] + scan * 101 + b"\xff\xd9")
    surplus = np.random.default_rng(0).bytes(100000)
    assert "more data than its pixels need" in refusal(png_file(1, 1, bytes(4) + surplus))


def check_tiles(read, transformers, image, longest_edge, tile_size):
    processor = transformers.Idefics3ImageProcessorPil(
        size={"longest_edge": longest_edge},
        max_image_size={"longest_edge": tile_size},
        do_rescale=False,
        do_normalize=False,
        do_pad=False,
    )
    file = saved(image, "PNG", compress_level=0)
    for splits in [0, 1]:
        want = processor([image], do_image_splitting=bool(splits), return_row_col_info=True)
        rows, columns, tiles = read(file, longest_edge, tile_size, splits)
        assert ([[rows]], [[columns]]) == (want["rows"], want["cols"]), image.size
        pixels = np.array(want["pixel_values"][0]).transpose(0, 2, 3, 1)
        assert np.array_equal(tiles, pixels.ravel()), image.size


@pytest.mark.parametrize("size", [(640, 480), (1, 1), (1, 5000), (5000, 1), (1237, 2900)], ids=str)
def test_smolvlms_tiles_equal_the_processors(read, transformers, size):
    check_tiles(read, transformers, noise("RGB", *size), 2048, 512)


def test_tiles_of_many_shapes_and_settings(read, transformers):
    random = np.random.default_rng(0)
    for seed in range(60):
        width, height = map(int, 2 ** random.uniform(0, 9, 2))
        tile_size = int(random.integers(1, 50))
        edge = tile_size * int(random.integers(1, 6)) + seed % 2 * int(random.integers(tile_size))
        mode = ["RGB", "RGBA", "L"][seed % 3]
        check_tiles(read, transformers, noise(mode, width, height, seed), edge, tile_size)
    check_tiles(read, transformers, noise("RGB", 300, 1), 4200, 700)  # past the processor's limit


@pytest.mark.long
def test_the_largest_picture(read, transformers):
    """A phone's 64 megapixels are up to 9280 x 6944."""
    rows = np.array(noise("L", 10000, 65))
    check_tiles(read, transformers, Image.fromarray(np.tile(rows, (100, 1))), 256, 64)


@pytest.mark.long
@pytest.mark.parametrize(
    ("size", "options", "scale"),
    [((12000, 9000), {}, 2), ((16320, 12240), {}, 2), ((16320, 12240), {"progressive": True}, 4)],
)
def test_a_phones_largest_jpeg_is_scaled_down_within_the_bound(tmp_path, size, options, scale):
    file = tmp_path / "picture"
    noise().resize(size, Image.NEAREST).save(file, "JPEG", exif=exif_of(6), **options)
    limited = ["prlimit", f"--data={660 * 10**6}", driver("image"), file]
    line, pixels = subprocess.check_output(limited).split(b"\n", 1)
    want = JpegImagePlugin.JpegImageFile(file)  # Image.open refuses so many pixels
    want.draft("RGB", (size[0] // scale, size[1] // scale))
    assert line == b"%d %d" % (size[1] // scale, size[0] // scale)
    assert pixels == ImageOps.exif_transpose(want).tobytes()


# GIF, BMP, TIFF, HEIC and AVIF


def smooth(mode="RGB", width=100, height=66):
    """For lossy formats, whose decoders spread colour over the pixels in different ways."""
    return noise(mode, 3, 2).resize((width, height), Image.BILINEAR)


def distance(pixels, file):
    return np.abs(pixels.astype(int) - by_pillow(file)).max()


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        ("RGB", "GIF", {}),
        ("L", "GIF", {"interlace": False, "transparency": 3, "comment": b"words"}),
        ("RGB", "GIF", {"save_all": True, "append_images": [noise(seed=1)], "loop": 0}),
        *[(mode, "BMP", {}) for mode in ["1", "L", "P", "RGB", "RGBA"]],
        *[(mode, "TIFF", {}) for mode in ["1", "L", "LA", "P", "RGB", "RGBA", "RGBX"]],
        *[
            ("RGB", "TIFF", {"compression": compression})
            for compression in ["tiff_lzw", "packbits", "tiff_adobe_deflate", "jpeg"]
        ],
        ("1", "TIFF", {"compression": "group4"}),
        ("RGB", "TIFF", {"big_tiff": True}),
    ],
)
def test_gif_bmp_and_tiff_equal_pillows(decode, mode, kind, options):
    file = saved(noise().convert(mode) if mode in "1P" else noise(mode), kind, **options)
    assert np.array_equal(decode(file), by_pillow(file))


def tiff_of(*page_types):
    """A page's type is 0 or 2 for a page, 1 for a smaller copy of one, and 4 for a mask."""
    file = io.BytesIO()
    with TiffImagePlugin.AppendingTiffWriter(file, True) as writer:
        for seed, page_type in enumerate(page_types):
            noise(seed=seed).save(writer, "TIFF", tiffinfo={254: page_type})
            writer.newFrame()
    return file.getvalue()


def test_no_page_of_a_tiff_is_left_out(decode, refusal):
    for page_types in [(0, 0), (2, 2, 2), (0, 1, 0)]:
        assert "several pages; split it" in refusal(tiff_of(*page_types))
    assert "truncated" in refusal(tiff_of(0, 0)[: len(tiff_of(0))])
    assert (decode(tiff_of(0, 1, 4)) == decode(tiff_of(0))).all()


def test_libtiff_rounds_cmyk_down(decode):
    file = saved(noise("CMYK"), "TIFF")
    assert distance(decode(file), file) <= 1


def bmp_file(width, height, depth, rows, compression=0, masks=(0, 0, 0, 0), palette=b""):
    header = struct.pack("<IiiHHII8xI4x", 56, width, height, 1, depth, compression, len(rows), 0)
    header += struct.pack("<4I", *masks) + palette
    return b"BM" + struct.pack("<I4xI", 0, 14 + len(header)) + header + rows  # of a wrong size


def test_kinds_of_bmp_that_pillow_cannot_write(decode):
    random = np.random.default_rng(0).bytes
    for file in [
        bmp_file(4, -3, 24, random(36)),
        bmp_file(4, 3, 16, random(24)),
        bmp_file(4, 3, 16, random(24), 3, (0xF800, 0x7E0, 0x1F, 0)),
        bmp_file(4, 3, 32, random(48), 3, (0xFF0000, 0xFF00, 0xFF, 0xFF000000)),
        bmp_file(4, 3, 32, random(48), 3, (0xFF0000, 0xFF00, 0xFF, 0)),
        bmp_file(8, 3, 4, random(12), palette=random(64)),
        bmp_file(4, 2, 8, b"\3\7\1\5\0\0\4\2\0\0\0\1", 1, palette=random(1024)),  # runs
    ]:
        assert np.array_equal(decode(file), by_pillow(file))


@pytest.mark.parametrize(
    ("mode", "kind", "options"),
    [
        *[(mode, "HEIF", {}) for mode in ["L", "RGB", "RGBA"]],
        ("RGB", "HEIF", {"tile_size": 64}),
        ("RGB", "HEIF", {"save_all": True, "append_images": [noise()], "thumbnails": [32]}),
        *[(mode, "AVIF", {}) for mode in ["L", "RGB", "RGBA"]],
        ("RGB", "AVIF", {"range": "limited"}),
        ("RGBA", "AVIF", {"alpha_premultiplied": True}),
        ("RGB", "AVIF", {"save_all": True, "append_images": [noise("RGB", 100, 66)]}),
    ],
)
def test_heic_and_avif_are_close_to_pillows(decode, mode, kind, options):
    options = options | ({"subsampling": "4:4:4"} if kind == "AVIF" else {})
    file = saved(smooth(mode), kind, **options)
    assert distance(decode(file), file) <= 3


def test_heic_of_10_bits_in_tiles(decode):
    image, file = smooth(), io.BytesIO()
    samples = (np.array(image).astype("<u2") * 257).tobytes()
    pillow_heif.from_bytes("RGB;16", image.size, samples).save(file, tile_size=64)
    assert pillow_heif.open_heif(file).info["bit_depth"] == 10 and b"grid" in file.getvalue()
    assert distance(decode(file.getvalue()), file.getvalue()) <= 3


@pytest.mark.parametrize("kind", ["TIFF", "HEIF", "AVIF"])
def test_each_orientation_is_applied_once(decode, kind):
    image = smooth()
    for orientation in range(1, 9):
        image.getexif()[ORIENTATION] = orientation
        pixels = decode(saved(image, kind, exif=image.getexif().tobytes(), quality=90))
        assert np.abs(pixels.astype(int) - ImageOps.exif_transpose(image)).mean() < 3


def test_heic_whose_metadata_and_gain_map_belong_to_two_pictures(decode):
    """As an iPhone's do since iOS 18. The gain map here is an alpha channel under another name."""
    others = {"save_all": True, "append_images": [smooth()], "exif": exif_of(1), "xmp": b"<a/>"}
    file = saved(smooth("RGBA"), "HEIF", **others).replace(b"auxid:1", b"auxid:9")
    start = file.index(b"iref") + 8
    end = start - 12 + int.from_bytes(file[start - 12 : start - 8])
    references = b""
    for kind in [b"auxl", b"cdsc"]:
        source = file[file.index(kind, start) + 4 :][:2]
        references += struct.pack(">I4s2sHHH", 16, kind, source, 2, 1, 5)
    head = struct.pack(">I4s4x", 12 + len(references), b"iref")
    unused = end - start - len(references)
    free = struct.pack(">I4s", unused, b"free").ljust(unused, b"\0")
    assert distance(decode(file[: start - 12] + head + references + free + file[end:]), file) <= 1


def test_zeros_in_a_heic_are_damage_only_within_its_pictures(decode, refusal):
    for options in [{}, {"tile_size": 64}]:
        file = saved(noise(width=200, height=150), "HEIF", exif=exif_of(1) + bytes(600), **options)
        assert bytes(600) in file and decode(file).shape == (150, 200, 3)
        middle = len(file) // 2
        for damaged in [file[:middle] + bytes(512) + file[middle + 512 :], file[:middle]]:
            assert "is only zero bytes" in refusal(damaged.ljust(len(file), b"\0"))


def test_faults_of_these_formats_are_named(refusal):
    gif, bmp = saved(noise(), "GIF"), saved(noise(), "BMP")
    tiff = saved(noise(), "TIFF", compression="tiff_adobe_deflate")
    heic, avif = saved(smooth(), "HEIF"), saved(smooth(), "AVIF")
    sides = struct.pack(">II", 100, 66), struct.pack(">II", 10000, 6501)
    large = "too large: it has 10000 x 6501 pixels"
    for file, words in [
        (gif[:6] + struct.pack("<HH", 10000, 6501) + gif[10:], large),
        (bmp_file(10000, 6501, 8, b"", 1), large),
        (saved(Image.new("1", (10000, 6501)), "TIFF", compression="group4"), large),
        (heic.replace(*sides), large),
        (avif.replace(*sides), large),
        (gif[:900] + b"\xff" * 20 + gif[920:], "GIF file is corrupt"),
        (bmp[:28] + b"\7" + bmp[29:], "BMP file is corrupt"),
        (tiff[:900] + bytes(20) + tiff[920:], "TIFF file is corrupt"),
        (heic.replace(b"hvcC", b"none"), "HEIC file is corrupt"),
        (avif.replace(b"mdat\x12\0\x0a", b"mdat\x12\0\x4a"), "AVIF file is corrupt"),
        (avif[:-40] + b"\xff" * 40, "AVIF file is corrupt"),
        (saved(noise(), "TIFF", tiffinfo={254: 1}), "as a camera's raw file does"),
        (saved(noise().convert("F"), "TIFF"), "this kind of TIFF cannot be read"),
        (b"BMW is a maker of cars.", "the file is no JPEG"),
    ]:
        assert words in refusal(file)
