/* model/sources.h: reads a section's values from its tensors, in the order in which they are
 * packed. Any thread may call. */
#ifndef RP_MODEL_SOURCES_H
#define RP_MODEL_SOURCES_H

#include "model/binding.h"

/* One column of a matrix or a quantized table. Padding is not written. */
void rp_section_read_column(const rp_section *section, int32_t column, float *weights);

/* Whether a column can be packed from its file's codes, without going through floats. */
bool rp_section_has_codes(const rp_section *section, int32_t column, rp_coding coding);

/* Writes such a column into its strip. Returns false as rp_encode_block does. */
bool rp_section_encode_column(const rp_section *section, int32_t column, const rp_strips *form,
                              uint8_t *strip);

/* One value of a bias or of floats, padding included. A value that cannot be right is NaN. */
float rp_section_read_float(const rp_section *section, size_t index);

/* Takes the section's stored values out of resident memory. */
void rp_section_drop_sources(const rp_section *section);

#endif
