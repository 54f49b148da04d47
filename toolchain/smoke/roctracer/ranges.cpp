#include <roctracer/roctracer.h>
#include <roctracer/roctx.h>

int main() {
    if (roctxRangePush("outer") != 0 || roctxRangePush("inner") != 1) return 1;
    if (roctxRangePop() != 1 || roctxRangePop() != 0) return 1;
    return roctracer_version_major() == ROCTRACER_VERSION_MAJOR ? 0 : 1;
}
