#include <hip/hip_runtime.h>

#include <hipcub/block/block_scan.hpp>

__global__ void running_sum(int* values) {
    using Scan = hipcub::BlockScan<int, 256>;
    __shared__ Scan::TempStorage storage;
    Scan(storage).InclusiveSum(values[threadIdx.x], values[threadIdx.x]);
}

int main() {}
