# A program links against the library, loads it and describes a matrix, which takes no GPU.
"$TREE/bin/amdclang++" -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/describe.cpp" -o describe \
    "-L$TREE/lib" -lhipblaslt -Xlinker -rpath -Xlinker "$TREE/lib"
./describe
