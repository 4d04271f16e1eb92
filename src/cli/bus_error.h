/* cli/bus_error.h: says which file is to blame for a SIGBUS.
 *
 * The system raises that signal when a mapped file is read past its end, as after another program
 * has truncated it, or when the disk fails. Only the program handles it: the library leaves its
 * host's signals alone. */
#ifndef RP_CLI_BUS_ERROR_H
#define RP_CLI_BUS_ERROR_H

/* From now on, such a read prints an error that names the file, and ends the process with the exit
 * status of any other failure. */
void rp_explain_bus_errors(void);

#endif
