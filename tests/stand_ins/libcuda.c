/* A stand-in for the NVIDIA driver: one GPU, whose memory is the host's.

   Like the real one, it needs a current context in each thread, and a copy is only sure to be done once its stream has
   been waited for. STAND_IN_STATUS is what cuInit returns, and STAND_IN_FREE_MB the free memory. */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { SUCCESS = 0, INVALID_VALUE = 1, OUT_OF_MEMORY = 2, INVALID_DEVICE = 101, INVALID_CONTEXT = 201 };
typedef struct { void *to, *from; size_t size; } Stream;

static int primary;
static __thread void *current, *pushed;

static long setting(const char *name, long otherwise) { return getenv(name) ? atol(getenv(name)) : otherwise; }
static size_t free_bytes(void) { return (size_t)setting("STAND_IN_FREE_MB", 6000) << 20; }

int cuInit(unsigned flags) { return setting("STAND_IN_STATUS", SUCCESS); }
int cuDriverGetVersion(int *version) { *version = 12060; return SUCCESS; }
int cuDeviceGetCount(int *count) { *count = 1; return SUCCESS; }
int cuDeviceGet(int *device, int index) { *device = index; return index ? INVALID_DEVICE : SUCCESS; }
int cuDeviceGetName(char *name, int size, int device) { snprintf(name, size, "Stand-in"); return SUCCESS; }

int cuGetErrorName(int status, const char **name) {
    *name = status == 801 ? "CUDA_ERROR_NOT_SUPPORTED" : NULL;
    return *name ? SUCCESS : INVALID_VALUE;
}

int cuDeviceGetAttribute(int *value, int attribute, int device) {
    switch (attribute) {
    case 16: *value = 4; break; /* multiprocessors */
    case 18: *value = setting("STAND_IN_INTEGRATED", 0); break;
    case 75: *value = 8; break; /* compute capability */
    case 76: *value = 7; break;
    default: return INVALID_VALUE;
    }
    return SUCCESS;
}

int cuDevicePrimaryCtxRetain(void **context, int device) { *context = &primary; return SUCCESS; }
int cuCtxGetCurrent(void **context) { *context = current; return SUCCESS; }
int cuCtxSetCurrent(void *context) { current = context; return SUCCESS; }
int cuCtxPushCurrent_v2(void *context) { pushed = current; current = context; return SUCCESS; }
int cuCtxPopCurrent_v2(void **context) { *context = current; current = pushed; return SUCCESS; }

#define NEEDS_CONTEXT if (current != &primary) return INVALID_CONTEXT

int cuMemGetInfo_v2(size_t *free, size_t *total) {
    NEEDS_CONTEXT;
    *free = free_bytes();
    *total = 8000000000;
    return SUCCESS;
}

int cuMemAllocHost(void **memory, size_t size) { NEEDS_CONTEXT; *memory = calloc(size, 1); return SUCCESS; }
int cuMemAlloc(void **memory, size_t size) { return size > free_bytes() ? OUT_OF_MEMORY : cuMemAllocHost(memory, size); }
int cuMemFreeHost(void *memory) { free(memory); return SUCCESS; }
int cuMemFree(void *memory) { free(memory); return SUCCESS; }

int cuStreamCreate(void **stream, unsigned flags) { return cuMemAllocHost(stream, sizeof(Stream)); }
int cuStreamDestroy(Stream *stream) { free(stream); return SUCCESS; }

int cuStreamSynchronize(Stream *stream) {
    NEEDS_CONTEXT;
    if (stream->size) memcpy(stream->to, stream->from, stream->size);
    stream->size = 0;
    return SUCCESS;
}

static int copy_later(void *to, void *from, size_t size, Stream *stream) {
    int status = cuStreamSynchronize(stream);
    *stream = (Stream){to, from, size};
    return status;
}

int cuMemcpyHtoDAsync(void *to, void *from, size_t size, Stream *stream) { return copy_later(to, from, size, stream); }
int cuMemcpyDtoHAsync(void *to, void *from, size_t size, Stream *stream) { return copy_later(to, from, size, stream); }

/* How cuda-bindings finds every other function. */
int cuGetProcAddress_v2(const char *name, void **function, int version, unsigned long flags, int *result) {
    *function = dlsym(dlopen("libcuda.so.1", RTLD_NOW), name);
    if (result) *result = !*function;
    return SUCCESS;
}
