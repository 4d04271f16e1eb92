#include "cli/document_format.h"

#include "base/encoding.h"
#include "media/foreign.h"
#include "media/image.h"
#include "media/sound.h"

#define ZIP RP_SIGNATURE(0, "PK\3\4")
#define OPEN_DOCUMENT "application/vnd.oasis.opendocument."
#define PANDOC "get its text with `pandoc -t plain FILE`"
#define AS_CSV "convert it with `soffice --convert-to csv FILE`"
#define AS_PDF "export it as a PDF, and get the text of that with `pdftotext`"

typedef struct {
    rp_signature signature;
    const char *inside; /* NULL, or what the file must also hold: many formats are ZIP archives */
    const char *name, *remedy;
} format;

/* The first match counts. */
static const format formats[] = {
    {RP_SIGNATURE(0, "%PDF-"), NULL, "a PDF document",
     "get its text with `pdftotext -layout FILE -`"},
    {RP_SIGNATURE(0, "{\\rtf"), NULL, "an RTF document", PANDOC},
    {ZIP, "word/document.xml", "a Word document (DOCX)", PANDOC},
    {ZIP, "xl/workbook.", "an Excel workbook (XLSX)", AS_CSV},
    {ZIP, "ppt/presentation.xml", "a PowerPoint presentation (PPTX)", AS_PDF},
    {ZIP, OPEN_DOCUMENT "text", "an OpenDocument text (ODT)", PANDOC},
    {ZIP, OPEN_DOCUMENT "spreadsheet", "an OpenDocument spreadsheet (ODS)", AS_CSV},
    {ZIP, OPEN_DOCUMENT "presentation", "an OpenDocument presentation (ODP)", AS_PDF},
    {ZIP, "application/epub+zip", "an EPUB book", PANDOC},
    {ZIP, NULL, "a ZIP archive", "unpack it, and give the text files in it"},
    {RP_SIGNATURE(0, "\xD0\xCF\x11\xE0\xA1\xB1"), NULL, "an Office file (DOC, XLS or PPT)",
     "save it as text or CSV, as with `soffice --convert-to txt FILE`"},
    {RP_SIGNATURE(0, "\x1F\x8B"), NULL, "a gzip archive", "unpack it with `gzip -dc FILE`"},
};

static const format *find_document_format(rp_bytes file) {
    for (const format *f = formats; f < formats + RP_COUNT(formats); f++) {
        if (!rp_bytes_have(file, f->signature)) continue;
        if (!f->inside || memmem(file.data, file.size, f->inside, strlen(f->inside))) return f;
    }
    return NULL;
}

/* Their signatures are so short that text may start with one, as in "BMW". So only a file with a
 * NUL byte, which no text has, is taken for a picture or a recording. */
static format find_media_format(rp_bytes file) {
    const bool is_binary = memchr(file.data, '\0', file.size) &&
                           !rp_marked_encoding((const char *)file.data, file.size);
    if (!is_binary) return (format){0};
    if (rp_is_image(file.data, file.size)) {
        return (format){.name = "a picture",
                        .remedy = "send it with --image (in a chat, /image), or get its text with "
                                  "`tesseract FILE -`"};
    }
    if (rp_is_sound(file.data, file.size)) {
        return (format){.name = "a recording",
                        .remedy = "send it with --audio (in a chat, /audio), and add "
                                  "--speech-model openai/whisper-base to have it transcribed"};
    }
    return (format){.name = rp_media_name_foreign(file),
                    .remedy = "convert it to a format that --image or --audio takes"};
}

rp_status rp_document_check_format(const rp_buffer *bytes, const char *name, rp_error *err) {
    const rp_bytes file = {(const uint8_t *)rp_buffer_string(bytes), bytes->size};
    const format *document = find_document_format(file);
    const format found = document ? *document : find_media_format(file);
    if (!found.name) return RP_OK;
    return rp_fail(err, RP_UNSUPPORTED, "%s is %s, not plain text; %s", name, found.name,
                   found.remedy);
}
