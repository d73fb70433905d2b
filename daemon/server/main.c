/* heapd's command line, signals and duties to the service manager. */
#include "daemon/base/config_value.h"
#include "daemon/base/log.h"
#include "daemon/server/listener.h"
#include "daemon/server/service.h"
#include "daemon/server/supervisor.h"

#include <getopt.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sysexits.h>
#include <systemd/sd-daemon.h>
#include <unistd.h>
#include <uv.h>

enum {
    EXIT_USAGE = 2,
    BARRIER_US = 1000000
};

static const char usage[] =
    "Usage: heapd [OPTION]...\n"
    "Serves shared-memory heaps and guest address spaces. Stays in the foreground.\n"
    "\n"
    "  --socket PATH        where to listen; by default $HEAPD_SOCKET, else\n"
    "                       $XDG_RUNTIME_DIR/heapd.sock, or /run/heapd/heapd.sock for root\n"
    "  --config FILE        read the settings from FILE, and again on SIGHUP\n"
    "  --client-quota SIZE  each client's quota, such as 64M, whatever FILE's default is\n"
    "  --user-quota SIZE    each user's cap, such as 4G, whatever FILE's default is\n"
    "  --supervise          serve from a child, and restart it with nothing lost when it dies\n"
    "  --check-config       check FILE, or /etc/heapd/heapd.conf, and exit\n"
    "  --help, --version\n";

static struct options {
    const char *socket, *config;
    uint64_t client_quota, user_quota;
    bool check_config, supervise;
} options;

static _Noreturn void exit_with(FILE *stream, const char *text, int status)
{
    fputs(text, stream);
    exit(status);
}

static uint64_t quota_parse(const char *option, const char *text)
{
    uint64_t size = 0;

    if (!value_memory.parse(text, &size)) {
        log_line(LOG_ERR, "%s needs %s", option, value_memory.expected);
        exit(EXIT_USAGE);
    }
    return size;
}

static void options_parse(int argc, char **argv)
{
    static const struct option known[] = {
        {"socket", required_argument, NULL, 's'},
        {"config", required_argument, NULL, 'c'},
        {"client-quota", required_argument, NULL, 'q'},
        {"user-quota", required_argument, NULL, 'u'},
        {"check-config", no_argument, NULL, 'k'},
        {"supervise", no_argument, NULL, 'p'},
        {"help", no_argument, NULL, 'h'},
        {"version", no_argument, NULL, 'v'},
        {0},
    };

    for (int option; (option = getopt_long(argc, argv, "h", known, NULL)) != -1;) {
        if (option == 's')
            options.socket = optarg;
        else if (option == 'c')
            options.config = optarg;
        else if (option == 'q')
            options.client_quota = quota_parse("--client-quota", optarg);
        else if (option == 'u')
            options.user_quota = quota_parse("--user-quota", optarg);
        else if (option == 'k')
            options.check_config = true;
        else if (option == 'p')
            options.supervise = true;
        else if (option == 'h')
            exit_with(stdout, usage, EXIT_SUCCESS);
        else if (option == 'v')
            exit_with(stdout, "heapd " HEAPD_VERSION "\n", EXIT_SUCCESS);
        else
            exit_with(stderr, usage, EXIT_USAGE);
    }
    if (options.check_config && !options.config)
        options.config = optind < argc ? argv[optind++] : "/etc/heapd/heapd.conf";
    if (optind < argc)
        exit_with(stderr, usage, EXIT_USAGE);
}

/* Where clients look first, even if nothing is there yet. */
static const char *socket_path(void)
{
    static char path[PATH_MAX];
    const char *named = options.socket ? options.socket : getenv("HEAPD_SOCKET");
    const char *runtime = getenv("XDG_RUNTIME_DIR");

    if (named)
        return named;
    if (!runtime || geteuid() == 0) {
        /* Where there is no systemd, nobody else makes it. If this fails, binding says why. */
        mode_t mask = umask(0);
        mkdir("/run/heapd", 0755);
        umask(mask);
        return "/run/heapd/heapd.sock";
    }
    snprintf(path, sizeof(path), "%s/heapd.sock", runtime);
    return path;
}

/* NULL, with the reason logged, if the file is bad. */
static const struct config *config_read(void)
{
    static struct config config;
    char error[512];

    config_init(&config);
    if (options.config && !config_load(&config, options.config, error, sizeof(error))) {
        log_line(LOG_ERR, "%s", error);
        return NULL;
    }
    if (options.client_quota)
        config.quotas.client = options.client_quota;
    if (options.user_quota)
        config.quotas.user = options.user_quota;
    return &config;
}

static void on_reload(uv_signal_t *handle, int signal)
{
    const struct config *config = config_read();

    (void)handle;
    (void)signal;
    service_configure(config);
    log_line(config ? LOG_INFO : LOG_WARNING,
             config ? "reloaded the settings" : "the last good settings stay");
}

/* There is nothing to save: the state is whole between any two requests. */
static void on_stop(uv_signal_t *handle, int signal)
{
    (void)signal;
    uv_stop(handle->loop);
}

static void on_watchdog(uv_timer_t *timer)
{
    (void)timer;
    sd_notify(false, "WATCHDOG=1");
}

static void signals_start(uv_loop_t *loop)
{
    static uv_signal_t handles[3];
    static const int signals[] = {SIGHUP, SIGTERM, SIGINT};
    static uv_timer_t watchdog;
    uint64_t watchdog_us = 0;

    signal(SIGPIPE, SIG_IGN);
    signal(SIGXFSZ, SIG_IGN);
    for (size_t i = 0; i < sizeof(signals) / sizeof(*signals); i++) {
        uv_signal_init(loop, &handles[i]);
        uv_signal_start(&handles[i], signals[i] == SIGHUP ? on_reload : on_stop, signals[i]);
    }
    if (sd_watchdog_enabled(true, &watchdog_us) > 0) {
        uv_timer_init(loop, &watchdog);
        uv_timer_start(&watchdog, on_watchdog, 0, watchdog_us / 2000 + 1);
    }
}

static void descriptor_limit_raise(void)
{
    struct rlimit limit;

    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    options_parse(argc, argv);
    descriptor_limit_raise();
    if (options.supervise && !options.check_config)
        supervise(socket_path());

    const struct config *config = config_read();
    if (options.check_config) {
        if (config)
            printf("%s is good\n", options.config);
        return config ? EXIT_SUCCESS : EXIT_FAILURE;
    }

    signals_start(uv_default_loop());
    if (!service_init(config) || !listener_open(socket_path())) {
        log_line(LOG_CRIT, "%s", refusal.message);
        /* The service manager does not try again after this one. */
        return refusal.error == HEAPD__ERROR__FORMAT ? EX_CONFIG : EXIT_FAILURE;
    }
    service_start();
    sd_notify(false, "READY=1");
    uv_run(uv_default_loop(), UV_RUN_DEFAULT);
    sd_notify(false, "STOPPING=1");
    listener_close();
    service_stop();
    sd_notify_barrier(false, BARRIER_US);
    return EXIT_SUCCESS;
}
