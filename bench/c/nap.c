/* nap MILLISECONDS CPUS LOG sleeps, and appends its start, its end and CPUS to LOG. So a system's utilisation is
 * measured without asking it. */
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

static double now(void) {
	struct timespec t;
	clock_gettime(CLOCK_MONOTONIC, &t);
	return t.tv_sec + t.tv_nsec / 1e9;
}

int main(int argc, char **argv) {
	if (argc != 4) {
		return 2;
	}
	double start = now();
	int log = open(argv[3], O_WRONLY | O_APPEND | O_CREAT, 0600);
	usleep(atoi(argv[1]) * 1000);
	return dprintf(log, "%f %f %s\n", start, now(), argv[2]) < 0;
}
