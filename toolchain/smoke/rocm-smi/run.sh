# A program links against the library, loads it and asks for its version.
# Its header includes libdrm's, which the tree leaves to the host, and which this call does not need.
mkdir libdrm && echo '#include <linux/types.h>' >libdrm/drm.h
g++ -I. "-I$TREE/include" "$SMOKE/version.cpp" -o version \
    "-L$TREE/lib" -lrocm_smi64 -Xlinker -rpath -Xlinker "$TREE/lib"
./version
