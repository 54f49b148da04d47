#include <cuda_runtime.h>
#include <stdio.h>

const int TILE = 16, SIZE = 64;

__global__ void multiply(const float* a, const float* b, float* product) {
    __shared__ float left[TILE][TILE], right[TILE][TILE];
    const int x = threadIdx.x, y = threadIdx.y;
    const int row = blockIdx.y * TILE + y, column = blockIdx.x * TILE + x;
    float sum = 0;
    for (int start = 0; start < SIZE; start += TILE) {
        left[y][x] = a[row * SIZE + start + x];
        right[y][x] = b[(start + y) * SIZE + column];
        __syncthreads();
        for (int k = 0; k < TILE; k++) sum += left[y][k] * right[k][x];
        __syncthreads();
    }
    product[row * SIZE + column] = sum;
}

int main() {
    int devices = 0;
    if (cudaGetDeviceCount(&devices) != cudaSuccess || devices == 0) {
        puts("no GPU, so nothing was multiplied");
        return 0;
    }
    static float values[SIZE * SIZE];
    for (float& value : values) value = 1;
    float *ones, *product;
    if (cudaMalloc((void**)&ones, sizeof values) != cudaSuccess) return 1;
    if (cudaMalloc((void**)&product, sizeof values) != cudaSuccess) return 1;
    if (cudaMemcpy(ones, values, sizeof values, cudaMemcpyHostToDevice) != cudaSuccess) return 1;
    multiply<<<dim3(SIZE / TILE, SIZE / TILE), dim3(TILE, TILE)>>>(ones, ones, product);
    if (cudaMemcpy(values, product, sizeof values, cudaMemcpyDeviceToHost) != cudaSuccess) return 1;
    return cudaFree(ones) == cudaSuccess && cudaFree(product) == cudaSuccess && values[0] == SIZE ? 0 : 1;
}
