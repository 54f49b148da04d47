#include <hipblas-common/hipblas-common.h>

int main() { return HIPBLAS_STATUS_SUCCESS == 0 && HIPBLAS_OP_N == 111 ? 0 : 1; }
