#include <miopen/miopen.h>

int main() {
    miopenTensorDescriptor_t tensor;
    size_t bytes = 0;
    if (miopenCreateTensorDescriptor(&tensor) != miopenStatusSuccess) return 1;
    if (miopenSet4dTensorDescriptor(tensor, miopenFloat, 2, 3, 4, 5) != miopenStatusSuccess) return 1;
    if (miopenGetTensorNumBytes(tensor, &bytes) != miopenStatusSuccess) return 1;
    miopenDestroyTensorDescriptor(tensor);
    return bytes == 2 * 3 * 4 * 5 * sizeof(float) ? 0 : 1;
}
