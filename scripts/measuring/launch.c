/* launch SECONDS REPORT COMMAND...: runs the command, kills it after so long, and writes its exit status, wall time
 * and peak resident bytes to REPORT.
 *
 * A process inherits its peak resident size from the one that forks it, and keeps it across exec. Python's would hide
 * that of a small run; this program's is below that of any run. */
#include <errno.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

#ifdef __APPLE__
#define RSS_UNIT 1LL
#else
#define RSS_UNIT 1024LL
#endif

static volatile pid_t child;

static void kill_child(int number) {
    (void)number;
    kill(child, SIGKILL);
}

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return time.tv_sec + time.tv_nsec / 1e9;
}

static int fail(const char *what) {
    perror(what);
    return 127;
}

int main(int argc, char **argv) {
    if (argc < 4) return 2;
    double start = now();
    child = fork();
    if (child < 0) return fail("fork");
    if (child == 0) {
        execv(argv[3], argv + 3);
        _exit(fail(argv[3]));
    }
    signal(SIGALRM, kill_child);
    alarm(atoi(argv[1]));

    int status;
    struct rusage usage;
    while (wait4(child, &status, 0, &usage) < 0)
        if (errno != EINTR) return fail("wait4");
    alarm(0);
    double seconds = now() - start;

    FILE *report = fopen(argv[2], "w");
    if (!report) return fail(argv[2]);
    int code = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
    fprintf(report, "%d %.6f %lld\n", code, seconds, usage.ru_maxrss * RSS_UNIT);
    return fclose(report) ? fail(argv[2]) : 0;
}
