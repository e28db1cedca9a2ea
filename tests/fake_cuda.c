// As much of NVIDIA's driver as the probe calls. FAKE_CUDA_FAILS names the function that fails, or is `answer`.
#include <stdint.h>
#include <stdlib.h>
#include <string.h>

static uint32_t cell;
static int fails(const char *name) { return !strcmp(name, getenv("FAKE_CUDA_FAILS") ?: ""); }

int cuGetErrorName(int status, const char **name) {
    *name = status == 35 ? "CUDA_ERROR_INSUFFICIENT_DRIVER" : "CUDA_ERROR_OUT_OF_MEMORY";
    return 0;
}
int cuInit(unsigned flags) {
    if (fails("crash")) abort();
    return fails("cuInit") ? 35 : 0;
}
int cuDeviceGet(int *device, int number) { return *device = 0; }
int cuDeviceGetName(char *name, int size, int device) { return !strncpy(name, "Fake 100", size); }
int cuDeviceTotalMem_v2(size_t *bytes, int device) { return !(*bytes = 16ul << 30); }
int cuDevicePrimaryCtxRetain(void **context, int device) { return fails("context") ? 2 : !(*context = &cell); }
int cuCtxSetCurrent(void *context) { return context != &cell; }
int cuModuleLoadData(void **module, const char *text) { return !(*module = strdup(text)); }
int cuModuleGetFunction(void **kernel, char *module, const char *name) { return !(*kernel = strstr(module, name)); }
int cuMemAlloc_v2(uint64_t *place, size_t bytes) { return !(*place = (uint64_t)&cell); }
int cuLaunchKernel(void *kernel, unsigned x, unsigned y, unsigned z, unsigned block_x, unsigned block_y,
                   unsigned block_z, unsigned shared, void *stream, void **arguments, void **extra) {
    **(uint32_t **)arguments[0] = fails("answer") ? 41 : 42;
    return 0;
}
int cuMemcpyDtoH_v2(void *target, uint64_t source, size_t bytes) { return !memcpy(target, (void *)source, bytes); }
