#define CL_TARGET_OPENCL_VERSION 200
#include <CL/cl.h>

#include <cstdio>
#include <cstring>

int main() {
    cl_platform_id platform;
    char version[256];
    if (clGetPlatformIDs(1, &platform, nullptr) != CL_SUCCESS) return 1;
    if (clGetPlatformInfo(platform, CL_PLATFORM_VERSION, sizeof version, version, nullptr) != CL_SUCCESS) return 1;
    std::puts(version);
    return std::strstr(version, "AMD") ? 0 : 1;
}
