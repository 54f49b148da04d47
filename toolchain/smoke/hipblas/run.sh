# A program links against the library, loads it and asks for a status's name, which takes no GPU.
"$TREE/bin/amdclang++" -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/status.cpp" -o status \
    "-L$TREE/lib" -lhipblas -Xlinker -rpath -Xlinker "$TREE/lib"
./status
