# hipRTC compiles a kernel to a code object for every target.
AMD_COMGR_CACHE=0 ./compile $TARGETS
