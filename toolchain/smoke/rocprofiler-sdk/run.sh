# A program links against the library, loads it and asks for its state.
g++ -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/state.cpp" -o state \
    "-L$TREE/lib" -lrocprofiler-sdk -Xlinker -rpath -Xlinker "$TREE/lib"
./state
