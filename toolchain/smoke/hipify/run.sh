# hipify-clang converts a CUDA program, and hipcc compiles the result for every target.
"$TREE/bin/hipify-clang" "$SMOKE/matmul.cu" -o matmul.hip -- -nocudainc -nocudalib -isystem "$SMOKE/include"
set --
for target in $TARGETS; do set -- "$@" "--offload-arch=$target"; done
"$TREE/bin/hipcc" "$@" matmul.hip -o matmul
./matmul
