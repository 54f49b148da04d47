# A program links against the library, loads it and asks for its version.
"$TREE/bin/amdclang++" -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/version.cpp" -o version \
    "-L$TREE/lib" -lhiprand -Xlinker -rpath -Xlinker "$TREE/lib"
./version
