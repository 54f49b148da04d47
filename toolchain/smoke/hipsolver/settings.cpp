#include <hipsolver/hipsolver.h>

int main() {
    hipsolverSyevjInfo_t settings;
    if (hipsolverCreateSyevjInfo(&settings) != HIPSOLVER_STATUS_SUCCESS) return 1;
    if (hipsolverXsyevjSetMaxSweeps(settings, 20) != HIPSOLVER_STATUS_SUCCESS) return 1;
    if (hipsolverXsyevjSetMaxSweeps(settings, -1) != HIPSOLVER_STATUS_INVALID_VALUE) return 1;
    return hipsolverDestroySyevjInfo(settings) == HIPSOLVER_STATUS_SUCCESS ? 0 : 1;
}
