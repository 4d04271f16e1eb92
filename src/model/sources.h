/* model/sources.h: reads a section's values from its tensors, in the order in which they are
 * packed. Any thread may call. */
#ifndef RP_MODEL_SOURCES_H
#define RP_MODEL_SOURCES_H

#include "model/binding.h"

/* The two functions of an rp_column_source, whose context is a matrix's rp_section. */
void rp_section_read_column(const void *context, int32_t column, float *weights);
bool rp_section_read_groups(const void *context, int32_t column, rp_int4_group *groups);

/* One value of a bias or of floats, padding included. A value that cannot be right is NaN. */
float rp_section_read_float(const rp_section *section, size_t index);

/* Takes the section's stored values out of resident memory. */
void rp_section_drop_sources(const rp_section *section);

#endif
