# A program links against hipRTC.
"$TREE/bin/amdclang++" -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/compile.cpp" -o compile \
    "-L$TREE/lib" -lhiprtc -Xlinker -rpath -Xlinker "$TREE/lib"
