/* Preloaded into a writer, this logs each change to, and sync of, the files under $WATCH to the file $TRACE. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REAL(name) ((__typeof__(&name))dlsym(RTLD_NEXT, #name))

static void note(const char *call, const char *path, long long offset, const void *data, size_t size) {
    const char *watch = getenv("WATCH");
    if (strncmp(path, watch, strlen(watch))) return;
    FILE *trace = fopen(getenv("TRACE"), "a");
    fprintf(trace, "%s\t%s\t%lld\t%zu\n", call, path + strlen(watch), offset, size);
    fwrite(data, 1, size, trace);
    fclose(trace);
}

static void note_open(const char *call, int fd, long long offset, const void *data, size_t size) {
    char link[40], path[4096] = {0};
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) > 0) note(call, path, offset, data, size);
}

ssize_t pwrite64(int fd, const void *data, size_t size, off64_t offset) {
    note_open("write", fd, offset, data, size);
    return REAL(pwrite64)(fd, data, size, offset);
}

int ftruncate64(int fd, off64_t size) {
    note_open("truncate", fd, size, "", 0);
    return REAL(ftruncate64)(fd, size);
}

int fsync(int fd) {
    note_open("sync", fd, 0, "", 0);
    return REAL(fsync)(fd);
}

int fdatasync(int fd) {
    note_open("sync", fd, 0, "", 0);
    return REAL(fdatasync)(fd);
}

int unlink(const char *path) {
    note("unlink", path, 0, "", 0);
    return REAL(unlink)(path);
}
