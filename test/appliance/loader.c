/* An /init that gives the guest a watchdog, and then becomes the firmware. It leaves a process
 * behind, which waits for a line on the console: "stall" suspends all ranks, and any other stops
 * the run as Ctrl-Alt-Del would. */
#include <fcntl.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/syscall.h>
#include <termios.h>
#include <unistd.h>

static bool load_module(const char *path, const char *settings)
{
    int file = open(path, O_RDONLY | O_CLOEXEC);
    return file >= 0 && syscall(SYS_finit_module, file, settings, 0) == 0;
}

int main(void)
{
    if (getpid() != 1) {
        (void)fputs("this program is only for the emulated machine\n", stderr);
        return 2;
    }
    /* An hour, so that only the firmware's own setting can reset the machine within a test. */
    if (!load_module("/watchdog.ko", "") || !load_module("/softdog.ko", "soft_margin=3600")) {
        perror("cannot load the watchdog's modules");
        return 1;
    }
    /* An echo would land within the firmware's lines. */
    struct termios console;
    if (tcgetattr(STDIN_FILENO, &console) == 0) {
        console.c_lflag &= ~(tcflag_t)ECHO;
        (void)tcsetattr(STDIN_FILENO, TCSANOW, &console);
    }
    if (fork() == 0) {
        char line[16];
        bool stalls = fgets(line, sizeof line, stdin) && strcmp(line, "stall\n") == 0;
        return stalls ? kill(-1, SIGSTOP) : kill(1, SIGINT);
    }
    execl("/firmware", "/firmware", (char *)NULL);
    perror("cannot start the firmware");
    return 1;
}
