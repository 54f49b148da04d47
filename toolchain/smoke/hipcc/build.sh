# hipcc compiles for every target, and links a program.
set --
for target in $TARGETS; do set -- "$@" "--offload-arch=$target"; done
"$TREE/bin/hipcc" "$@" "$SMOKE/saxpy.hip" -o saxpy
