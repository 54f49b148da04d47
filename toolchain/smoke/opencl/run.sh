# A program finds AMD's platform through the tree's loader.
g++ "-I$TREE/include" "$SMOKE/platform.cpp" -o platform "-L$TREE/lib" -lOpenCL -Xlinker -rpath -Xlinker "$TREE/lib"
OCL_ICD_VENDORS="$TREE/etc/OpenCL/vendors/" ./platform
