# An algorithm compiles for every target, and gives the right answer on the host.
set --
for target in $TARGETS; do set -- "$@" "--offload-arch=$target"; done
"$TREE/bin/hipcc" -std=c++17 "$@" "$SMOKE/reduce.hip" -o reduce
./reduce
