#include <hip/hip_runtime.h>

__global__ void fill(int* values) { values[threadIdx.x] = threadIdx.x; }

const void* fill_kernel() { return reinterpret_cast<const void*>(&fill); }
