# A program links against the library, loads it and describes a tensor.
"$TREE/bin/amdclang++" -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/describe.cpp" -o describe \
    "-L$TREE/lib" -lMIOpen -Xlinker -rpath -Xlinker "$TREE/lib"
./describe
