# hipRTC compiles a kernel to a code object for every target.
"$TREE/bin/amdclang++" -D__HIP_PLATFORM_AMD__ "-I$TREE/include" "$SMOKE/compile.cpp" -o compile \
    "-L$TREE/lib" -lhiprtc -Xlinker -rpath -Xlinker "$TREE/lib"
AMD_COMGR_CACHE=0 ./compile $TARGETS
