# A program links against the library, loads it and sets up a solver, which takes no GPU.
"$TREE/bin/amdclang++" -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/settings.cpp" -o settings \
    "-L$TREE/lib" -lhipsolver -Xlinker -rpath -Xlinker "$TREE/lib"
./settings
