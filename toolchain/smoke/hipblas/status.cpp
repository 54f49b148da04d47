#include <hipblas/hipblas.h>

#include <cstring>

int main() {
    return std::strcmp(hipblasStatusToString(HIPBLAS_STATUS_SUCCESS), "HIPBLAS_STATUS_SUCCESS") == 0 ? 0 : 1;
}
