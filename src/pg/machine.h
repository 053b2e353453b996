/* What this process may have of its machine, under the limits of a container or a service. */
#pragma once

int machine_cpus(void);
double machine_memory(void); /* bytes */
