/* The least that starting processes can cost: spawn COUNT WIDTH PROGRAM keeps WIDTH copies running until COUNT
 * have exited, and prints how many succeeded. */
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>

extern char **environ;

int main(int argc, char **argv) {
	if (argc < 4) {
		fprintf(stderr, "usage: %s COUNT WIDTH PROGRAM [ARGUMENT...]\n", argv[0]);
		return 2;
	}
	long count = atol(argv[1]), width = atol(argv[2]);
	long started = 0, ended = 0, succeeded = 0;
	while (ended < count) {
		for (; started < count && started - ended < width; started++) {
			pid_t pid;
			int error = posix_spawn(&pid, argv[3], NULL, NULL, argv + 3, environ);
			if (error != 0) {
				fprintf(stderr, "%s: %s\n", argv[3], strerror(error));
				return 1;
			}
		}
		int status;
		if (wait(&status) < 0) {
			perror("wait");
			return 1;
		}
		ended++;
		succeeded += status == 0;
	}
	printf("%ld\n", succeeded);
	return 0;
}
