#include <rocprim/block/block_reduce.hpp>

__global__ void sum(int* values) {
    using Reduce = rocprim::block_reduce<int, 256>;
    __shared__ Reduce::storage_type storage;
    int total;
    Reduce().reduce(values[threadIdx.x], total, storage);
    if (threadIdx.x == 0) values[0] = total;
}

int main() {}
