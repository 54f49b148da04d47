#include <hipblaslt/hipblaslt.h>

int main() {
    hipblasLtMatrixLayout_t layout;
    if (hipblasLtMatrixLayoutCreate(&layout, HIP_R_32F, 16, 8, 16) != HIPBLAS_STATUS_SUCCESS) return 1;
    return hipblasLtMatrixLayoutDestroy(layout) == HIPBLAS_STATUS_SUCCESS ? 0 : 1;
}
