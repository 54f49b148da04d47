#include <rocsparse/rocsparse.h>

#include <cstdio>

int main() {
    rocsparse_mat_descr matrix;
    if (rocsparse_create_mat_descr(&matrix) != rocsparse_status_success) return 1;
    if (rocsparse_set_mat_index_base(matrix, rocsparse_index_base_one) != rocsparse_status_success) return 1;
    if (rocsparse_get_mat_index_base(matrix) != rocsparse_index_base_one) return 1;
    std::printf("rocSPARSE %d.%d\n", ROCSPARSE_VERSION_MAJOR, ROCSPARSE_VERSION_MINOR);
    return rocsparse_destroy_mat_descr(matrix) == rocsparse_status_success ? 0 : 1;
}
