#include <thrust/execution_policy.h>
#include <thrust/reduce.h>

int sum_on_device(const int* values, int count) { return thrust::reduce(thrust::device, values, values + count); }

int main() {
    const int values[] = {1, 2, 3, 4};
    return thrust::reduce(thrust::host, values, values + 4) == 10 ? 0 : 1;
}
