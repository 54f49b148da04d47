#include <hipsparse/hipsparse.h>

int main() {
    hipsparseMatDescr_t matrix;
    if (hipsparseCreateMatDescr(&matrix) != HIPSPARSE_STATUS_SUCCESS) return 1;
    if (hipsparseSetMatType(matrix, HIPSPARSE_MATRIX_TYPE_SYMMETRIC) != HIPSPARSE_STATUS_SUCCESS) return 1;
    if (hipsparseGetMatType(matrix) != HIPSPARSE_MATRIX_TYPE_SYMMETRIC) return 1;
    return hipsparseDestroyMatDescr(matrix) == HIPSPARSE_STATUS_SUCCESS ? 0 : 1;
}
